"""A node's error may quote a guest's console, and so a secret."""

import pytest

from previewer.common.errors import PreviewerError
from previewer.server.previews.summary import summarize
from tests.simulation.source import Config
from tests.simulation.world import SECRET


@pytest.fixture
def id(world):
    world.set_secret()
    return world.serving()


def quote_console(world, call):
    def fail(*_):
        raise PreviewerError(f"The guest does not come up. Its console ends: key={SECRET}")

    setattr(world.node, call, fail)


def is_redacted(error):
    return "Its console ends: key=" in error and SECRET not in error


def test_a_secret_is_masked_when_a_machine_does_not_start(world, id):
    world.command(id, "sleep")
    quote_console(world, "start")
    assert not world.answers(id)
    assert is_redacted(summarize(world.preview(id)).error)


def test_a_secret_is_masked_when_a_rollback_fails(world, id):
    quote_console(world, "restore")
    world.push(id, fails=True)
    world.settle()
    assert is_redacted(summarize(world.preview(id)).error)
    assert is_redacted(world.store.deploys.last(owner_id=id).error)


def test_a_secret_is_masked_when_a_command_fails(world, id):
    world.command(id, "checkpoint", "saved")
    quote_console(world, "restore")
    assert is_redacted(world.command(id, "restore", "saved").error)
    assert is_redacted(summarize(world.preview(id)).error)


def test_the_keys_that_previewer_makes_up_are_masked_too(world):
    world.configure(Config(services=("s3",)))
    preview, inputs = world.preview(world.serving()), world.server.deploy_inputs
    release = preview.status.release
    given = inputs.variables(preview, release.sha, release.project).values
    printed = f"{given['PREVIEW_RANDOM']} {given['AWS_SECRET_ACCESS_KEY']} {given['S3_BUCKET']}"
    assert inputs.redactor(preview)(printed) == f"*** *** {given['S3_BUCKET']}"
    assert inputs.redactor(preview)(given["PREVIEW_RANDOM"][:32]) == "***"
