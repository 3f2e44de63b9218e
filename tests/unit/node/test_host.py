"""What a node needs of the host's Python."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

from previewer.cli import app
from previewer.common.errors import Unsupported
from previewer.node import host
from tests.support.packaging import ROOT


def test_a_python_that_lacks_system_calls_is_refused_at_the_start(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "memfd_create")
    with pytest.raises(Unsupported, match=r"os\.memfd_create, as conda's"):
        host.require_support()
    (config := tmp_path / "config.toml").write_text(f'state_dir = "{tmp_path}/state"')
    assert "conda" in str(CliRunner().invoke(app, ["serve", "--config", str(config)]).exception)
    assert not (tmp_path / "state").exists()


def test_the_scripts_pass_over_such_a_python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.memfd_create")
    (conda := tmp_path / "python3").write_text(
        f'#!/bin/sh\nPYTHONPATH={tmp_path} exec /usr/bin/python3 "$@"'
    )
    conda.chmod(0o755)
    script = f"source {ROOT}/scripts/bootstrap; find_python"
    found = subprocess.check_output(["bash", "-c", script], env={"PATH": f"{tmp_path}:/usr/bin"})
    assert found.startswith(b"/usr/bin/python3")
