import shutil

import pytest

from previewer.cli.init.stacks.compose import FORWARDED_PORT
from tests.support.projects import COMPOSE_TO_RESOLVE, DJANGO, PUBLISHED, SITE, Has, picked

DATABASE = '  db: {image: postgres, ports: ["15432:5432"]}\n'
MAIL = "  mail: {image: mail, ports: [25:25, {target: 8025, published: 8025}]}\n"

CASES = {
    "web ports alone get URLs": (
        {"compose.yaml": SITE + PUBLISHED + DATABASE + MAIL},
        {
            "processes": ["site", "mail"],
            "processes.site.port": 8080,
            "processes.mail.run": None,
            "machine.services": ["docker"],
        },
    ),
    "one app and its database run natively": (
        DJANGO | {"compose.yaml": SITE + PUBLISHED + DATABASE},
        {"processes.web.run": Has("runserver")},
    ),
    "its example is its .env": (
        {"compose.yaml": SITE + PUBLISHED, ".env.example": "DB_HOST=db\nSECRET_KEY="},
        {"steps": ["settings", "build"], "env": {"SECRET_KEY": "${PREVIEW_RANDOM}"}},
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_compose(init, files, expected):
    assert picked(init(files), expected) == expected


@pytest.mark.parametrize("files", COMPOSE_TO_RESOLVE.values(), ids=COMPOSE_TO_RESOLVE)
def test_without_compose_here_the_machine_finds_the_port(init, files, tmp_path, monkeypatch):
    (programs := tmp_path / ".programs").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(programs))
    web, compose = init(files).processes.values()
    assert (web.port, web.run) == (FORWARDED_PORT, Has("compose config"))
    assert (compose.port, compose.run) == (None, Has("compose up"))


def test_compose_can_be_asked_for(init):
    assert "site" in init(DJANGO | {"compose.yaml": SITE + PUBLISHED}, "compose").processes
