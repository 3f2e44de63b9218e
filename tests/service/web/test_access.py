"""Who may see and do what. No node runs, so a visitor who gets in sees the waiting page."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from scripts.reference.routes import all_routes
from tests.support.actions import claims_of
from tests.support.cli import NOTES_TOML
from tests.support.visitor import logged_in_cli, visitor
from tests.support.world import running_world

WAITING = "being deployed"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    settings = {"node.socket": str(folder / "none"), "log_format": "json"}
    with running_world(folder, settings, app=True) as world:
        yield world


def open_private(world, options=""):
    repo = world.repository()
    repo.private, repo.readers = True, {"reader"}
    repo.push("main", {"previewer.toml": f"{NOTES_TOML}[preview]\n{options}"})
    pull = world.open({"previewer.toml": f'{NOTES_TOML}[preview]\naccess = "public"'}, repo)
    return pull, world.until(pull, state="waiting")


@pytest.fixture
def private(world):
    return open_private(world)[1]


def press(client, world, name, origin=None, **form):
    return client.post(
        f"/previews/{name}", data=form, headers={"Origin": origin or world.server.url}
    )


def with_token(world, url, token):
    return world.server.request("GET", url, {"X-Previewer-Token": token, "Accept": "text/html"})


def test_without_a_login_every_page_leads_to_the_login(world, private):
    client, origin = visitor(world), {"Origin": world.server.url}
    answered = set()
    for route in (*all_routes().open_pages, *all_routes().pages):
        path = re.sub("{.*?}", "guess", route.path.replace("{preview}", private["name"]))
        response = client.request(route.method, path, headers=origin, follow_redirects=False)
        assert private["name"] not in response.text
        if response.status_code < 400 and "/login?" not in response.headers.get("Location", ""):
            answered.add(route.path)
    assert answered == {"/login", "/login/github", "/login/gitea", "/dashboard.js"}
    assert client.get("/metrics").status_code == 401
    assert client.get(private["url"]).url.path == "/login"


def test_read_permission_views_and_write_permission_acts(world, private):
    name = private["name"]
    stranger, reader, writer = (
        visitor(world, each) for each in ("stranger", "reader", "maintainer")
    )
    assert name not in stranger.get("/").text and name in reader.get("/").text
    assert [each.get(f"/previews/{name}").status_code for each in (stranger, reader)] == [404, 200]
    assert stranger.get(private["url"]).status_code == 403
    assert WAITING in reader.get(private["url"]).text
    assert "Destroy" not in reader.get(f"/previews/{name}").text
    assert [press(c, world, name, kind="destroy").status_code for c in (stranger, reader)] == [
        404,
        403,
    ]
    assert press(writer, world, name, private["url"], kind="destroy").status_code == 403
    assert writer.get("/api/v1/previews").status_code == 401
    assert press(writer, world, name, kind="destroy").url.path == "/" and not world.preview(name)
    last = world.cli.json("audit")[-1]
    assert (last["actor"], last["action"], last["subject"]) == ("maintainer", "destroy", name)


def test_logging_out_also_closes_the_previews(world, private):
    reader = visitor(world, "reader")
    assert WAITING in reader.get(private["url"]).text
    reader.post("/logout", headers={"Origin": world.server.url})
    assert reader.get(private["url"]).url.path == "/login"


def test_logging_out_ends_every_login_of_that_browser_and_no_other(world, private):
    reader, elsewhere = visitor(world, "reader"), visitor(world, "reader")
    assert WAITING in reader.get(private["url"]).text
    assert reader.get("/login/github").url.path == "/"
    assert WAITING in reader.get(private["url"]).text
    reader.post("/logout", headers={"Origin": world.server.url})
    assert reader.get(private["url"]).url.path == "/login"
    assert WAITING in elsewhere.get(private["url"]).text


def test_tabs_that_log_in_at_once_are_logged_out_together(world, private):
    client, origin = visitor(world), {"Origin": world.server.url}
    form = {"token": world.server.environment["PREVIEWER_TOKEN"]}
    client.get("/login")
    # Both leave with the cookies from before either login.
    first, second = (
        client.build_request("POST", "/login", data=form, headers=origin) for _ in "12"
    )
    client.send(first)
    assert WAITING in client.get(private["url"]).text
    client.send(second)
    client.post("/logout", headers=origin)
    assert client.get(private["url"]).url.path == "/login"


def test_a_login_that_began_in_another_browser_is_refused(world):
    attacker, victim = visitor(world), visitor(world)
    at_github = attacker.get("/login/github", follow_redirects=False).headers["Location"]
    callback = attacker.get(at_github, follow_redirects=False).headers["Location"]
    victim.get("/login/github", follow_redirects=False)
    assert victim.get(callback).status_code == 401


@pytest.mark.parametrize("onward", ["//elsewhere.invalid", "@elsewhere.invalid", "/\r\nX: y"])
def test_a_login_leads_nowhere_else(world, onward):
    form = {"token": world.server.environment["PREVIEWER_TOKEN"], "next": onward}
    response = visitor(world).post(
        "/login", data=form, headers={"Origin": world.server.url}, follow_redirects=False
    )
    assert response.status_code == 400 or response.next_request.url.host == "localhost"


def test_a_share_link_opens_one_preview_until_it_is_revoked_or_expires(world, private):
    other = open_private(world)[1]
    link, guest = world.cli.json("share", private["name"]), visitor(world)
    assert WAITING in guest.get(link["url"]).text
    assert guest.get(other["url"]).url.path == guest.get("/").url.path == "/login"
    assert WAITING in with_token(world, private["url"], link["token"]).text
    assert with_token(world, other["url"], link["token"]).status_code == 403
    assert (
        guest.get("/api/v1/previews", headers={"Authorization": f"Bearer {link['token']}"}).json()
        == []
    )
    world.cli("token", "rm", link["id"])
    ended = guest.get(private["url"])
    assert ended.status_code == 401 and "link to this preview has ended" in ended.text

    brief = world.cli.json("share", private["name"], "--expires", "1s")
    world.wait_for("its end", lambda: guest.get(brief["url"]).status_code == 404, 30)
    assert "90 days" in world.cli("share", private["name"], "--expires", "91d", status=1).stderr


def test_a_jobs_token_opens_its_own_repositorys_previews(world, private):
    pull, own = open_private(world)
    token = world.actions.token(claims_of(pull, "pull_request") | {"aud": world.server.url})
    assert WAITING in with_token(world, own["url"], token).text
    assert with_token(world, private["url"], token).status_code == 403


def test_public_paths_stay_open_and_lead_nowhere_else(world):
    url = open_private(world, 'public_paths = ["/hooks/"]')[1]["url"]
    client = visitor(world)
    world.wait_for("the policy", lambda: WAITING in client.get(f"{url}/hooks/pay?x=1").text, 30)
    for path in ("/hooksy", "/hooks/%2e%2e/admin", "/hooks/..;/admin", "/hooks/%252e%252e/"):
        assert client.get(url + path).url.path == "/login"


def test_on_a_public_repository_collaborators_are_those_who_can_write(world):
    repo = world.repository()
    repo.push("main", {"previewer.toml": f'{NOTES_TOML}[preview]\naccess = "collaborators"'})
    url = world.until(world.open({"a": "1"}, repo), state="waiting")["url"]
    assert visitor(world, "stranger").get(url).status_code == 403
    assert WAITING in visitor(world, "maintainer").get(url).text


def test_the_command_line_gets_its_persons_rights_until_revoked(world, private, tmp_path):
    cli = logged_in_cli(world, "reader", tmp_path)
    assert (tmp_path / "previewer/login.json").stat().st_mode & 0o077 == 0
    assert cli.json("show", private["name"])["url"] == private["url"]
    assert "write permission" in cli("sleep", private["name"], status=1).stderr
    assert "admin" in cli("audit", status=1).stderr
    (own,) = [each for each in cli.json("token", "ls") if each["kind"] == "cli"]
    cli("token", "rm", own["id"])
    assert "previewer login" in cli("ls", status=1).stderr


def test_metrics_and_logs_are_for_machines(world, private):
    token = (world.server.state_dir / "metrics-token").read_text().strip()
    response = visitor(world).get("/metrics", headers={"Authorization": f"Bearer {token}"})
    for line in (
        'previewer_previews{state="waiting"}',
        "previewer_node_up 0",
        "previewer_webhooks_total",
    ):
        assert line in response.text
    assert json.loads(world.server.log.read_text().splitlines()[0])["process"] == "server"


def test_only_an_existing_preview_may_have_a_certificate(world, private):
    names = (private["name"], f"{private['name']}--made-up", "nothing")
    asked = [visitor(world).get(f"/internal/certificate?domain={name}.localhost") for name in names]
    assert [each.status_code for each in asked] == [200, 404, 404]


def test_the_openapi_description_has_every_route_and_fits_the_answers(world, private):
    document = visitor(world).get("/api/openapi.json").json()
    assert sum(map(len, document["paths"].values())) == len(all_routes().api)
    assert all(each["summary"] for path in document["paths"].values() for each in path.values())
    for path in ("/previews", "/previews/{preview}", "/bases", "/tokens", "/audit", "/me"):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]
        answer = world.server.api(path.format(preview=private["name"])).json()
        Draft202012Validator(schema["schema"] | {"components": document["components"]}).validate(
            answer
        )
