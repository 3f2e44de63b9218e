"""No machine goes on using a secret that stays outside once it has lost the right to it."""

import pytest

from previewer.server.model import SecretTarget
from previewer.server.views.catalog import Views
from tests.simulation.github import ORIGIN
from tests.simulation.invariants import is_view
from tests.simulation.source import Config

TARGET = SecretTarget(hosts=("pay.example",))


@pytest.fixture
def change(world):
    def change(value):
        def request(server):
            with world.secrets.changing(ORIGIN, "KEY", *((value, TARGET) if value else ())):
                if value:
                    server.secrets.set(ORIGIN, {"KEY": value}, TARGET)
                else:
                    server.secrets.remove(ORIGIN, "KEY")

        world.call(request)

    return change


def test_an_orphan_that_could_reach_nothing_loses_its_secrets_too(world, change):
    id = world.open()
    change("a long value")
    world.settle()
    world.invariants.overrides[ORIGIN].add(())
    world.call(lambda server: server.service.set_egress(world.store.previews.get(id), ()))
    assert world.backend.machine(id).egress.secrets
    world.use_database(None)
    world.start()
    world.until(lambda: not world.backend.machine(id).egress.secrets)


def test_a_removal_reaches_a_view_in_the_middle_of_a_step(world, change):
    def views():
        return [each for each in world.backend.machines() if is_view(each.id)]

    world.configure(bases=2)
    # A step with no `watch` runs again in a view of the base.
    config = Config(text='steps.build = "build"\nprocesses.web = { run = "serve", port = 8000 }')
    world.github.default = world.commits.add(None, config=config, step_seconds=20)
    id = world.open()
    change("a long value")
    world.until(world.store.bases.count, 600)
    world.settle()
    world.visit_view(id, Views.of_base)
    world.until(lambda: any(each.egress.secrets for each in views()))
    change(None)
    (view,) = views()
    assert view.egress.allow and not view.egress.secrets


def test_a_log_confirms_no_guess_at_a_value_that_stays_outside(world):
    preview = world.store.previews.get(world.open())
    vault = world.server.vault
    vault.put(ORIGIN, {"KEY": "an ordinary value"})
    vault.put(ORIGIN, {"KEY": "a long value"}, TARGET)
    redact = world.server.deploy_inputs.redactor(preview)
    guesses = "a long value, YSBsb25nIHZh"
    assert redact(f"{guesses}, an ordinary value") == f"{guesses}, ***"
