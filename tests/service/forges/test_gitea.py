"""Where a real Gitea differs from GitHub in ways that decide trust."""

import itertools

import pytest

from previewer.admin.demo.gitea import ACCOUNT
from previewer.common.config.settings import Settings
from previewer.common.errors import NotFound
from previewer.server.forges.drivers import connect_forge
from previewer.server.forges.gitea.permissions import permission_of
from previewer.server.forges.gitea.schemas import Repo
from previewer.server.forges.markdown import block, code, prose
from tests.support.gitea import FullGitea

pytestmark = pytest.mark.long

_numbers = itertools.count()


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with FullGitea(tmp_path_factory.mktemp("gitea"), ui={"REACTIONS": "+1, eyes"}) as gitea:
        yield gitea


@pytest.fixture
def forge(gitea):
    return connect_forge(Settings(gitea=gitea.config("*")))


@pytest.fixture
def organisation(gitea):
    gitea.add_organisation(name := f"org.{next(_numbers)}")
    return name


@pytest.fixture
def repo(gitea, organisation):
    return gitea.create_repository(f"{organisation}/shop", {"a": "1"})


@pytest.fixture
def repository(forge, repo):
    return forge.reader.repository(repo.full_name)


def failures(forge):
    return " ".join(each.detail for each in forge.examine() if each.status == "fail")


def test_a_strangers_push_to_refs_for_is_a_forks_code(forge, repo, repository):
    pull = repo.open_pull_request_by_push({"a": "2"})
    assert forge.reader.pull_request(repository, pull.number).provenance == "fork"
    assert [each.provenance for each in forge.reader.open_pull_requests(repository)] == ["fork"]


def test_a_pull_request_outlives_its_fork(forge, repo, repository):
    sha = (pull := repo.open_fork_pull_request({"a": "2"})).head_sha
    pull.fork.ask("DELETE", "")
    live = forge.reader.pull_request(repository, pull.number)
    assert (live.provenance, live.head_sha) == ("fork", sha)


def test_a_team_grants_what_it_may_do_to_the_code(gitea, forge, organisation, repo, repository):
    def levels():
        people = ("colleague", "reader", "stranger")
        return [forge.reader.permission(repository, each) for each in people]

    team = gitea.add_team(
        organisation, "developers", ["colleague"], units_map={"repo.code": "write"}
    )
    gitea.add_team(
        organisation, "triage", ["reader"], units_map={"repo.code": "read", "repo.pulls": "write"}
    )
    gitea.add_team(organisation, "wiki", ["stranger"], units_map={"repo.wiki": "write"})
    assert levels() == ["write", "read", "read"]
    repo.set_private(True)
    assert levels() == ["write", "read", "none"]
    gitea.api().write("DELETE", f"/teams/{team}/members/colleague", object)
    assert levels() == ["none", "read", "none"]


def test_a_team_from_an_older_gitea_that_writes_only_the_wiki_grants_nothing():
    class Answers:
        """1.25 still reads such teams, and no longer makes them."""

        def get(self, path, shape):
            if path.endswith("/permission"):
                return shape(permission="write", user={"id": 1, "login": "ann"})
            units = {"repo.wiki": "write"}
            return [shape.__args__[0](id=1, name="wiki", permission="write", units_map=units)]

        def exists(self, path):
            return path.startswith("/teams/")

    repo = Repo(id=1, full_name="a/b", default_branch="main", private=True, created_at=1)
    assert permission_of(Answers(), repo, "ann") == "none"


def test_what_gitea_will_not_tell_is_denied_and_doctor_says_why(gitea, organisation, repo):
    forge = connect_forge(Settings(gitea=gitea.config(repo.full_name)))
    repository = forge.reader.repository(repo.full_name)
    gitea.add_team(organisation, "developers", ["colleague"], units_map={"repo.code": "write"})
    repo.grant("reader", "write")
    assert forge.reader.can_write(repository, "colleague") and not failures(forge)

    teams = gitea.api().get(f"/orgs/{organisation}/teams", list[dict])
    (owners,) = (each["id"] for each in teams if each["name"] == "Owners")
    gitea.api().write("PUT", f"/teams/{owners}/members/maintainer", object)
    gitea.api().write("DELETE", f"/teams/{owners}/members/{ACCOUNT}", object)
    repo.grant(ACCOUNT, "admin")
    assert not forge.reader.can_write(repository, "colleague")
    assert forge.reader.can_write(repository, "reader")
    assert "hides who is in developers" in failures(forge)

    repo.grant(ACCOUNT, "write")
    assert forge.reader.permission(repository, "reader") == "none"
    assert "is no admin of" in failures(forge)


def test_doctor_names_the_scopes_that_a_token_lacks(gitea, repo):
    body = {"name": "narrow", "scopes": ["read:repository", "read:user"]}
    token = gitea.api(ACCOUNT).write("POST", f"/users/{ACCOUNT}/tokens", dict, body)["sha1"]
    forge = connect_forge(Settings(gitea=gitea.config(repo.full_name) | {"token": token}))
    assert "lacks write:repository, write:issue, read:organization" in failures(forge)


@pytest.mark.parametrize("visibility", ["limited", "private"])
def test_a_repository_that_needs_a_login_is_private_without_trusting_its_readers(
    gitea, forge, organisation, repository, visibility
):
    gitea.api().write("PATCH", f"/orgs/{organisation}", object, {"visibility": visibility})
    again = forge.reader.reread(repository)
    assert (again.private, again.surely_private) == (True, False)


def test_so_is_every_repository_of_a_site_that_needs_a_login(tmp_path):
    with FullGitea(tmp_path, service={"REQUIRE_SIGNIN_VIEW": "true"}) as gitea:
        gitea.create_repository("acme/shop", {"a": "1"})
        found = connect_forge(Settings(gitea=gitea.config())).reader.repository("acme/shop")
    assert (found.private, found.surely_private) == (True, False)


def test_a_transfer_is_followed(gitea, forge, repo, repository):
    gitea.add_organisation("buyer")
    repo.rename("buyer/store")
    again = forge.reader.reread(repository)
    assert (again.id, again.clone_url) == (repository.id, repo.clone_url)


def test_an_id_from_an_earlier_installation_names_no_repository(forge, repository):
    earlier = repository.model_copy(update={"id": f"{repository.id.partition('.')[0]}.1"})
    with pytest.raises(NotFound, match="different repository"):
        forge.reader.permission(earlier, "maintainer")


def test_a_repository_without_pull_requests_has_none(forge, repo, repository):
    repo.ask("PATCH", "", {"has_pull_requests": False})
    assert forge.reader.open_pull_requests(repository) == []
    assert not forge.reader.reread(repository).private


def test_a_reaction_that_the_site_has_turned_off_is_left_out(forge, repo, repository):
    repo.push("topic", {"a": "2"})
    said = (pull := repo.open_pull_request("topic")).say("Hello")
    for reaction in ("rocket", "eyes"):
        forge.writer(repository).react(said["id"], reaction)
    assert pull.reactions(said) == ["eyes"]


@pytest.mark.parametrize("quote", [code, prose, block])
def test_strangers_text_stays_text_in_giteas_markdown(gitea, repo, quote):
    text = "@colleague #1 [[a]] $x$ :smile: <b>b</b> ![i](http://a.test/i) http://a.test ``` `"
    body = {"Text": f"Said:\n\n{quote(text)}", "Mode": "comment", "Context": repo.full_name}
    page = gitea.api()._send("POST", "/markdown", {}, body).text
    assert "colleague" in page
    assert not any(each in page for each in ("<a ", "<b>", "<img", "emoji", "math")), page
