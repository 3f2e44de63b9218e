"""What a rollout does in the guest around a step snapshot."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from previewer.common.guest import GUEST_HELPER
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import plan_deploy
from previewer.server.deploy.progress import Progress
from previewer.server.deploy.redaction import Redactor
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline
from previewer.server.source.commit import Commit
from tests.support.records import A, preview, project

SNAPSHOT = ["note_step_daemons", "disconnect", "snapshot", "connect"]


@pytest.mark.parametrize(
    ("step", "edited", "expected"),
    [
        ('{ run = "make", watch = [] }', True, SNAPSHOT),
        ('"make"', False, ["as_user", *SNAPSHOT]),
        ('"make"', True, ["as_user", "no snapshots"]),
    ],
)
def test_a_snapshot_holds_no_connection_and_no_edit_that_is_needed(
    monkeypatch, step, edited, expected
):
    events = []

    def run(command, output, deadline):
        events.append(command.removeprefix(f"exec {GUEST_HELPER} ").split()[0])
        return int(edited and " diff " in command)

    @contextmanager
    def within(begin, end, value=None):
        events.append(begin)
        yield value
        events.append(end)

    guest = SimpleNamespace(run=run)
    snapshots = SimpleNamespace(
        is_due=lambda seconds: True,
        take=lambda *_: events.append("snapshot"),
        stop=lambda reason: events.append("no snapshots"),
    )
    monkeypatch.setattr(
        "previewer.server.deploy.rollout.connect", lambda *_: within("connect", "disconnect", guest)
    )
    for name in ("Rollout._pack", "Rollout._send_pack", "Startup.run"):
        monkeypatch.setattr(f"previewer.server.deploy.rollout.{name}", lambda *_: 0)
    plan = plan_deploy(Commit.of(A, project(f"steps.build = {step}"), {}), {}, None)
    progress = Progress(Log(len, 1000, Redactor(())), len)

    def network(step):
        return within("open", "close")

    Guests(None, None).roll_out(
        Instance.of(preview()),
        plan,
        progress,
        Deadline(),
        step_network=network,
        snapshots=snapshots,
    )
    assert events == ["connect", "open", "step", "close", *expected, "disconnect"]
