"""Branches on each code host, as a server with no node follows them."""

import pytest

from tests.support.cli import NOTES_TOML
from tests.support.gitea import running_gitea_world
from tests.support.visitor import local_client
from tests.support.world import running_world

pytestmark = pytest.mark.long

RULES = '[preview]\nbranches = ["main", "release/*", "Release/*", "release-*", "pr-1", "é*"]\n'


@pytest.fixture(scope="module", params=["github app", "gitea", "gitea, polled"])
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    settings = {"node.socket": str(folder / "none"), "sweep_interval": "1h"}
    settings["limits.branch_previews"] = 6
    if request.param == "gitea, polled":
        settings |= {
            "gitea.webhook_secret": None,
            "gitea.repositories": ["acme/life", "acme/names", "acme/text"],
        }
        settings |= {"gitea.poll_interval": "1s", "sweep_interval": "1s"}
    if request.param == "github app":
        running = running_world(folder, settings, app=True)
    else:
        running = running_gitea_world(folder, settings)
    with running as world:
        yield world


def repository(world, name, rules=RULES):
    repo = world.host.create_repository(name, {"README": "1"})
    repo.push("main", {"previewer.toml": NOTES_TOML + rules})
    return repo


def dashboard(world, path):
    url, token = world.server.url, (world.server.state_dir / "admin-token").read_text().strip()
    with local_client() as client:
        client.post(f"{url}/login", data={"token": token}, headers={"Origin": url})
        return client.get(url + path).text


def shows(world, repo, sha, name, *outcomes):
    world.wait_for(f"{outcomes}", lambda: repo.outcome(sha, f"previewer/{name}") in outcomes, 60)


def test_a_branch_is_followed_from_its_first_push_to_its_deletion_and_back(world):
    repo = repository(world, "acme/life", '[preview]\nbranches = ["release/*"]\n')
    first = repo.push("release/1", {"a": "1"})
    preview = world.of_branch(repo, "release/1")
    name = preview["name"]
    assert name.startswith("life-release-1-br-") and not preview["isolated"]
    assert (preview["pull_request"], preview["expires_at"]) == (None, None)
    shows(world, repo, first, name, "pending", "in_progress")
    assert repo.outcome(first) is None
    assert "acme/life:release/1" in world.cli("ls").stdout
    assert "never" in world.cli("show", name).stdout

    forced = repo.push("release/1", {"a": "2"}, force=True)
    world.until(name, wanted_sha=forced)
    shows(world, repo, first, name, "success", "skipped")

    broken = repo.push("release/1", {"previewer.toml": "["})
    shows(world, repo, broken, name, "failure")
    assert "previewer.toml" in world.until(name, wanted_sha=forced)["error"]

    repo.delete_branch("release/1")
    world.wait_for("the close", lambda: world.preview(name)["closed_at"], 60)
    said = (
        world.server.request("GET", preview["url"]).text + world.cli("wake", name, status=1).stderr
    )
    assert "branch was deleted" in said and "pull request" not in said

    for page in ("/?state=closed", f"/previews/{name}"):
        shown = dashboard(world, page)
        assert "release/1" in shown and "pull request" not in shown

    again = repo.push("release/1", {"a": "3"})
    assert (
        world.until(name, wanted_sha=again, closed_at=None)["created_at"] == preview["created_at"]
    )

    repo.rename("acme/renamed")
    world.until(name, wanted_sha=repo.push("release/1", {"a": "4"}), url=preview["url"])


def test_a_branchs_name_stays_text_and_a_private_repositorys_preview_is_private(world):
    repo = repository(world, "acme/text", '[preview]\nbranches = ["release/*"]\n')
    repo.set_private(True)
    branch = "release/<b>$(id)`id`\"'&\x9b"
    sha = repo.push(branch, {"a": "1"})
    preview = world.of_branch(repo, branch)
    shows(world, repo, sha, preview["name"], "pending", "in_progress")
    assert preview["private"] and "\x9b" not in world.cli("ls").stdout
    for page in ("/", f"/previews/{preview['name']}"):
        shown = dashboard(world, page)
        assert "release/&lt;b&gt;$(id)" in shown and "release/<b>" not in shown


def test_names_never_collide(world):
    repo = repository(world, "acme/names")
    branches = ["pr-1", "release/1.0", "release-1-0", "Release/1.0", "é" + "x" * 90]
    heads = [repo.push(each, {"a": each}) for each in branches]
    names = [world.of_branch(repo, each)["name"] for each in [*branches, "main"]]
    assert len(set(names)) == 6
    repo.open_pull_request("pr-1")
    world.until("names-pr-1", wanted_sha=heads[0])
    shows(world, repo, heads[0], names[0], "pending", "in_progress")
    world.wait_for("its own check", lambda: repo.outcome(heads[0]), 60)
    assert "a branch's preview" in world.server.api("/previews", "POST", {"name": names[0]}).text
