"""docs/configuration.md against the models. A failure prints the table to paste in."""

import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from previewer.config import project, settings
from previewer.config.faults import keys_of
from previewer.config.units import format_duration, format_size
from previewer.protocol import MIB

MANUAL = Path(__file__).parents[3] / "docs" / "configuration.md"


def shown(field):
    value = field.default
    if field.is_required():
        return "required"
    if field.default_factory or value in (None, (), {}):
        return ""
    if isinstance(value, timedelta):
        value = format_duration(value)
    elif isinstance(value, int) and value >= MIB:
        value = format_size(value)
    return f"`{json.dumps(value, default=str)}`"


def tables(model):
    rows = {}
    for key, field in keys_of(model):
        assert field.description, key
        if not any(keys_of(field.annotation)) and key != ("env",):
            row = f"| `{key[-1]}` | {shown(field)} | {field.description} |\n"
            rows.setdefault(key[:-1], ["| Key | Default | Meaning |\n|---|---|---|\n"]).append(row)
    return {key: "".join(lines) for key, lines in rows.items()}


@pytest.mark.parametrize("model", [project.Project, settings.Settings])
def test_the_manual_describes_every_key(model):
    for table in tables(model).values():
        assert f"\n{table}\n" in MANUAL.read_text(), table


def test_the_manual_names_every_unsupported_key():
    for key in project.UNSUPPORTED | settings.UNSUPPORTED:
        assert f"`{key}`" in MANUAL.read_text()


def test_the_manuals_examples_are_valid(tmp_path):
    repository, server = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert project.parse_project(repository.encode()).main_process == "web"
    (tmp_path / "config.toml").write_text(server)
    for name in ("github-token", "webhook-secret"):
        (tmp_path / name).write_text("secret\n")
    assert settings.load_settings(tmp_path / "config.toml").github.allows("acme/shop")
