import threading

import pytest

from previewer.cli import waiting

STEPS = [{"name": "install", "status": "passed"}, {"name": "build", "status": "running"}]


def test_a_silent_wait_is_named_with_its_length_until_it_ends(monkeypatch):
    said, spoke = [], threading.Event()
    monkeypatch.setattr(waiting, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "say", lambda line: (said.append(line), spoke.set()))
    with waiting.waiting(lambda: "the \x1b[31mmachine"):
        assert spoke.wait(10)
    assert said[0].startswith("Waiting for the machine (") and said[0].endswith(" s so far).")


@pytest.mark.parametrize(
    ("deploy", "settled", "expected"),
    [
        (
            {"status": "running", "steps": STEPS},
            False,
            'the deploy of shop, which is at the step "build"',
        ),
        ({"status": "succeeded"}, False, "the turn of shop to deploy"),
        (None, True, "the command"),
    ],
)
def test_a_deploy_that_is_in_the_way_is_named(deploy, settled, expected):
    preview = {"name": "shop", "deploy": deploy, "settled": settled, "masking": None}
    assert waiting.awaited(preview, "the command") == expected
