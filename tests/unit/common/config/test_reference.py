"""The examples, and the JSON Schema, against the models."""

import re
import tomllib

import pytest
from jsonschema import Draft202012Validator

from previewer.common.config import project, settings
from previewer.common.config.schema import project_schema
from previewer.common.config.services import SERVICES
from previewer.server.deploy.plan import preview_variables
from scripts.reference import DOCS
from tests.support import records

MANUAL = DOCS / "reference/configuration.md"


@pytest.mark.parametrize(
    "path",
    sorted(DOCS.parent.glob("examples/*/previewer.toml")),
    ids=lambda path: path.parent.name,
)
def test_the_schema_accepts_an_example_and_refuses_a_typo(path):
    validator = Draft202012Validator(project_schema())
    validator.validate(tomllib.loads(path.read_text()))
    assert not validator.is_valid(tomllib.loads(path.read_text().replace("port =", "prot =")))


def test_the_manuals_examples_are_valid(tmp_path):
    repository, server = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert project.parse_project(repository.encode()).main_process == "web"
    (tmp_path / "config.toml").write_text(server)
    for name in ("github-token", "webhook-secret"):
        (tmp_path / name).write_text("secret\n")
    assert settings.load_settings(tmp_path / "config.toml").github.allows("acme/shop")


def test_the_manual_names_every_variable_that_an_app_gets():
    app = project.Project(machine={"services": [*SERVICES]}, processes={"web": {"port": 8000}})
    given = preview_variables(settings.Settings(), records.preview(), "", app, {}, trusted=True)
    named = re.findall(r"`([A-Z\d_]+)`", MANUAL.read_text())
    assert set(given) - set(named) == {"PREVIEW_URL_WEB"}
