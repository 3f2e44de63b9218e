"""A private repository on a real Gitea: from the pull request's page to the preview and back."""

from playwright.sync_api import expect

from previewer.admin.demo.github_state import MAINTAINER
from tests.support.gitea import running_gitea_world


def sign_in(page, login, password):
    page.locator("#user_name").fill(login)
    page.locator("#password").fill(password)
    page.get_by_role("button", name="Sign In", exact=True).click()


def test_a_reviewer_logs_in_through_gitea_and_gives_a_command_there(internet, page, tmp_path):
    with running_gitea_world(tmp_path, {"node.runtime": "gvisor"}) as world:
        gitea, repo = world.host, world.repository()
        repo.set_private(True)
        pull = world.open({"version.txt": "on Gitea"}, repo)
        preview = world.deployed(pull)
        world.wait_for("the status", lambda: repo.outcome(pull.head_sha) == "success", 60)
        assert preview["private"] and world.server.request("GET", preview["url"]).is_client_error

        page.goto(f"{gitea.url}/user/login")
        sign_in(page, MAINTAINER, gitea.password)
        page.goto(pull.url)
        page.locator(".markup").get_by_role("link", name=preview["url"]).click()
        page.get_by_role("link", name="Continue with Gitea").click()
        page.get_by_role("button", name="Authorize Application").click()
        expect(page.locator("body")).to_contain_text("on Gitea")

        page.goto(pull.url)
        page.locator("#comment-form textarea").fill("/preview checkpoint seen")
        page.locator("#comment-button").click()
        world.comment(pull, "/preview restore seen")
        pull.close()
        world.comment(pull, "waits until")
        assert world.server.request("GET", preview["url"]).status_code != 200
