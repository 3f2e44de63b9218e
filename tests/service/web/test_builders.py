"""The builders' routes, and the commands that take a builder's name."""

import asyncio

import pytest
from typer.testing import CliRunner

from previewer.cli import app
from previewer.cli.client import Client
from previewer.cli.mcp.tools import Tools
from previewer.common.errors import Invalid
from previewer.common.names import builder_name
from previewer.server.deploy.logs import DeployLogs
from previewer.server.deploy.redaction import Redactor
from previewer.server.model import Builder, Deploy
from tests.support.records import KEYS, A

NAME = builder_name("upload-x", isolated=False)
PATH = f"/bases/{NAME}"


@pytest.fixture
def builder(store):
    fields = {"origin": "upload-x", "keys": KEYS, "provenance": "default_branch", "isolated": False}
    return store.builders.add(Builder(name=NAME, sha=A, tried=1, error="seed failed", **fields))


@pytest.fixture
def ask(site, builder):
    headers = site.log_in()[1]
    return lambda method, path, json=None: site.ask(method, path, headers, json=json)


async def test_it_is_listed_among_bases_and_shown_with_its_last_build(site, builder, ask, tmp_path):
    deploy = site.store.deploys.add(Deploy(owner_id=builder.id, sha=A, status="failed"))
    with DeployLogs(tmp_path / "logs").writing(deploy, 1000, Redactor()) as log:
        log.output(b"no such table\n")
    assert await ask("GET", "/previews") == (200, [])
    assert [each["builder"] for each in (await ask("GET", "/bases"))[1]] == [NAME]
    _, shown = await ask("GET", PATH)
    expected = {"builder": NAME, "shas": [], "wanted_sha": A, "error": "seed failed"}
    assert expected.items() <= shown.items()
    path = f"/api/v1/deploys/{shown['deploy']['id']}/log"
    assert "no such table" in await (await site.client.get(path, headers=site.log_in()[1])).text()


async def test_it_takes_a_reset(ask):
    status, command = await ask("POST", f"{PATH}/reset")
    assert (status, command["preview"], command["builder"]) == (202, None, NAME)
    assert await ask("GET", f"/commands/{command['id']}") == (200, command)


async def test_a_previews_routes_say_where_it_is(ask):
    for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/egress"), ("POST", "/commands")):
        status, refusal = await ask(method, f"/previews/{NAME}{path}")
        assert status == 404 and "/bases/" in refusal["hint"]


async def test_a_reader_may_see_it_and_a_stranger_may_not(site, store, builder):
    preview = site.add_preview()
    store.builders.update(builder.id, origin=preview.origin)
    (repo,) = site.github.repos
    repo.readers = {"reader"}
    changes = [("POST", f"{PATH}/reset"), ("PUT", f"{PATH}/egress"), ("DELETE", PATH)]
    for login, statuses in (("reader", [200, 403, 403, 403]), ("stranger", [404] * 4)):
        headers = site.log_in(login)[1]
        answers = [await site.ask(*each, headers) for each in [("GET", PATH), *changes]]
        assert [status for status, _ in answers] == statuses


async def test_the_command_line_takes_its_name(site, store, builder, tmp_path):
    token = site.log_in()[1]["Authorization"].split()[1]
    env = {"PREVIEWER_URL": str(site.client.make_url("")), "PREVIEWER_TOKEN": token}

    async def cli(*words):
        result = await asyncio.to_thread(CliRunner().invoke, app, words, env=env)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.output

    async def once(row, running):
        while not (row() or running.done()):
            await asyncio.sleep(0.01)
        return row()

    deploy = store.deploys.add(Deploy(owner_id=builder.id, sha=A, status="failed"))
    with DeployLogs(tmp_path / "logs").writing(deploy, 1000, Redactor()) as log:
        log.output(b"no such table\n")
    assert "no such table" in await cli("logs", NAME)
    assert "seed failed" in await cli("show", NAME) and NAME in await cli("bases")
    assert "a.test" in await cli("egress", NAME, "a.test")
    assert "from nothing" in await cli("reset", NAME, "--dry-run") and not store.commands.count()

    resetting = asyncio.create_task(cli("reset", NAME, "--yes"))
    store.commands.update((await once(store.commands.last, resetting)).id, status="succeeded")
    assert NAME in await resetting

    removing = asyncio.create_task(cli("rm", NAME, "--yes"))
    await once(lambda: store.builders.get(builder.id).removed_at, removing)
    store.builders.update(builder.id, gone=True)
    assert f"Removed {NAME}" in await removing


async def test_its_egress_can_be_read_and_overridden(site, builder, ask):
    status, changed = await ask("PUT", f"{PATH}/egress", {"allow": ["a.test"]})
    assert (status, changed["allow"], changed["overridden"]) == (200, ["a.test"], True)
    assert site.node.allowed == {builder.id: ("a.test",)}
    assert await ask("GET", f"{PATH}/egress") == (200, changed)
    assert not (await ask("PUT", f"{PATH}/egress", {"allow": None}))[1]["overridden"]


async def test_its_refused_hosts_are_shown_with_no_machine_until_its_egress_changes(
    store, builder, ask
):
    async def blocked():
        return [(await ask("GET", path))[1]["blocked"] for path in (PATH, f"{PATH}/egress")]

    store.builders.update(builder.id, blocked=("a.test",))
    assert await blocked() == [["a.test"], ["a.test"]]
    await ask("PUT", f"{PATH}/egress", {"allow": ["a.test"]})
    assert await blocked() == [[], []]


async def test_it_can_be_removed(store, builder, ask):
    removal = asyncio.create_task(ask("DELETE", PATH))
    while not (store.builders.get(builder.id).removed_at or removal.done()):
        await asyncio.sleep(0.01)
    store.builders.update(builder.id, gone=True)
    assert (await removal)[0] == 204
    assert (await ask("GET", PATH))[0] == 404


async def test_mcps_show_and_logs_take_its_name(site, builder, tmp_path):
    deploy = site.store.deploys.add(Deploy(owner_id=builder.id, sha=A, status="failed"))
    with DeployLogs(tmp_path / "logs").writing(deploy, 1000, Redactor()) as log:
        log.output(b"no such table\n")
    token = site.log_in()[1]["Authorization"].split()[1]
    tools = Tools(Client(str(site.client.make_url("")), token))
    assert (await asyncio.to_thread(tools.show, NAME))["error"] == "seed failed"
    assert "no such table" in await asyncio.to_thread(tools.logs, NAME)
    with pytest.raises(Invalid, match="runs no processes"):
        tools.logs(NAME, "web")
