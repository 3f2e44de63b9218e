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
