import sys
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from previewer.cli import app
from previewer.node import service


@pytest.mark.parametrize("gentle", ["--check", "--park", "--unmount"])
def test_an_option_that_keeps_data_is_never_outvoted_by_purge(gentle, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "release", release := Mock())
    (config := tmp_path / "config.toml").write_text('state_dir = "state"')
    result = CliRunner().invoke(app, ["node", "--purge", gentle, "--config", str(config)])
    assert result.exit_code == 2 and "only one of" in result.output
    release.assert_not_called()


@pytest.mark.parametrize(
    ("terminal", "options", "answer", "purges"),
    [
        (True, [], "\n", False),
        (True, [], "y\n", True),
        (True, ["--yes"], "", True),
        (False, [], "", True),
    ],
)
def test_purge_asks_on_a_terminal(terminal, options, answer, purges, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "release", release := Mock())
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr("previewer.cli.logging.log_to_stderr", Mock())
    (config := tmp_path / "config.toml").write_text('state_dir = "state"')
    with CliRunner().isolation():
        monkeypatch.setattr(type(sys.stdin), "isatty", lambda self: terminal)
    line = ["node", "--purge", "--config", str(config), *options]
    result = CliRunner().invoke(app, line, input=answer)
    assert (release.called, result.exit_code == 0) == (purges, purges)
    assert (str(tmp_path / "state") in result.output) == bool(answer)
