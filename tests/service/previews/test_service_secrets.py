"""Secrets that would lead an app away from its services, or to a database outside its machine."""

import pytest

from previewer.server.merge_checks.worker import machine_id_of
from previewer.server.model import SecretTarget, own_origin
from previewer.server.runloop.deadline import DeployFailed
from tests.service.previews.reach import reach_of_steps
from tests.service.previews.test_merge_checks import HARMLESS, land, opened, result
from tests.simulation import node
from tests.simulation.github import ORIGIN
from tests.simulation.source import Config

OUTSIDE = "postgresql://shop:hush@db.example.com/shop"
ALLOW = ("*", "db.example.com")
LISTED = Config(allow=ALLOW)


def set_secret(world, origin=ORIGIN, name="DATABASE_URL", value=OUTSIDE, target=None):
    def request(server):
        with world.secrets.changing(origin, name, value, target):
            server.secrets.set(origin, {name: value}, target)

    world.call(request)


def log_of(world, id):
    return world.logs.tail(world.store.deploys.last(owner_id=id), 10_000)


def variables_of(world, id):
    preview = world.preview(id)
    release = preview.status.release
    return world.server.deploy_inputs.variables(preview, release.sha, release.project).values


def test_only_a_previews_own_secret_replaces_a_services_variable(world):
    world.configure(Config(services=("postgres",)))
    set_secret(world)
    id = world.serving()
    assert "127.0.0.1" in variables_of(world, id)["DATABASE_URL"]
    assert "secret DATABASE_URL was not used" in log_of(world, id)
    assert "machine.services" in log_of(world, id)
    set_secret(world, own_origin(id), value=f"{OUTSIDE}2")
    assert variables_of(world, id)["DATABASE_URL"] == f"{OUTSIDE}2"


def test_a_placeholder_does_not_replace_the_buckets_key(world, monkeypatch):
    world.configure(Config(services=("s3",)))
    id, added = world.serving(), {}
    monkeypatch.setattr(world.guests, "add_variables", lambda _, new, deadline: added.update(new))
    for name in ("AWS_ACCESS_KEY_ID", "KEY"):
        set_secret(
            world,
            name=name,
            value=f"the-value-of-{name}",
            target=SecretTarget(hosts=("a.example",)),
        )
    world.until(lambda: "KEY" in added)
    assert list(added) == ["KEY"] and variables_of(world, id)["AWS_ACCESS_KEY_ID"].startswith("GK")


@pytest.mark.parametrize("allow", [None, ("*",), ("*.example.com",), ("*", "a.example.com")])
def test_a_database_that_nobody_has_listed_reaches_no_preview_and_no_base(world, allow):
    set_secret(world)
    set_secret(world, name="KEY", value="another secret")
    world.configure(Config(allow=allow), bases=2)
    id = world.serving()
    world.settle()
    assert {"KEY", "DATABASE_URL"} & set(variables_of(world, id)) == {"KEY"}
    assert "list its host" in log_of(world, id)
    project, inputs = world.preview(id).status.release.project, world.server.deploy_inputs
    builders = world.store.builders.all(isolated=False)
    given = [inputs.variables(each, "0" * 40, project).values for each in builders]
    assert "list its host" in log_of(world, builders[0].id)
    assert given and all("KEY" in each and "DATABASE_URL" not in each for each in given)
    world.push(id, fails=True)
    world.settle()
    error = world.preview(id).status.error
    assert "DATABASE_URL was not used" in error and "hush" not in error


def test_a_restart_that_fails_names_the_withheld_address(world, monkeypatch):
    def fail(*_):
        raise DeployFailed("The process web exited.")

    id = world.serving()
    set_secret(world)
    monkeypatch.setattr(world.guests, "restart", fail)
    assert "DATABASE_URL was not used" in world.command(id, "restart").error


@pytest.mark.parametrize("entry", ["db.example.com", "db.example.com:5432"])
def test_a_listed_one_is_used(world, entry):
    world.configure(Config(allow=("*", entry)))
    set_secret(world, value=OUTSIDE.replace("db.example", "DB.Example"))
    assert "DB.Example.com" in variables_of(world, world.serving())["DATABASE_URL"]


def test_the_push_that_lists_one_is_not_said_to_be_rolled_back(world):
    set_secret(world)
    id = world.serving()
    world.push(id, config=LISTED, migrations=("init", "one more"), fails=True)
    world.settle()
    assert "outside the machine, which was not rolled back" in world.preview(id).status.error


def test_an_outside_database_is_not_said_to_be_measured_or_rolled_back(world):
    world.configure(LISTED)
    set_secret(world)
    id = world.serving()
    assert variables_of(world, id)["DATABASE_URL"] == OUTSIDE
    assert "DATABASE_URL names a database outside" in log_of(world, id)
    world.push(id, migrations=("init", "one more"))
    world.until(lambda: world.store.comparisons.count(finished=True))
    assert world.store.comparisons.last().skipped == ("the database in DATABASE_URL",)
    world.push(id, migrations=("init", "one more", "another"), fails=True)
    world.settle()
    assert "outside the machine, which was not rolled back" in world.preview(id).status.error


def test_nor_is_one_that_the_project_names(world):
    text = f'env.DATABASE_URL = "{OUTSIDE}"\nprocesses.web = {{ run = "serve", port = 8000 }}'
    world.configure(Config(text=text))
    assert "DATABASE_URL names a database outside" in log_of(world, world.serving())


def test_a_migration_that_changed_only_an_outside_database_is_not_measured(world, monkeypatch):
    world.configure(LISTED)
    set_secret(world)
    id = world.serving()
    table = node._table
    monkeypatch.setattr(node, "_table", lambda name, _, rows: table(name, ["name"], rows=rows))
    world.push(id, migrations=("init", "one more"))
    world.until(lambda: world.store.comparisons.count(finished=True))
    assert world.store.comparisons.last().outcome == "not measured"


@pytest.mark.parametrize(("value", "allowed"), [(OUTSIDE, ()), ("sqlite:///db.sqlite3", ALLOW)])
def test_a_merge_check_cannot_migrate_an_outside_database(world, monkeypatch, value, allowed):
    world.configure(LISTED)
    id = opened(world)
    reach = reach_of_steps(world, monkeypatch, machine_id_of(id))
    set_secret(world, value=value)
    land(world, migrations=HARMLESS)
    result(world, id)
    assert "*" in reach["install"]
    assert set(reach["migrate"]) & {*ALLOW} == set(reach["seed"]) & {*ALLOW} == {*allowed}
