"""An app's first rows, and a way for a person to log in."""

import pytest

from tests.support.projects import DJANGO, EXPRESS, FLASK, Has, package, picked

SEED, FLASK_RUN = "steps.seed.run", "FLASK_APP=app .venv/bin/flask"
NODE = package("express", scripts={"start": "x", "migrate": "y", "db:seed": "z"})
MAKE_ADMIN = """
@app.cli.command()
@click.argument("email")
@click.option("-p", "--password", prompt=True)
@click.option("--quiet", is_flag=True)
def create_admin(email, password, quiet): ...
"""


def command(body):
    return {"shop/management/commands/seed.py": body, "README.md": "`python manage.py seed`"}


CASES = {
    "a script that the README shows": (
        NODE | {"README.md": "    npm run db:seed  # first rows\n"},
        {SEED: "npm run db:seed", "steps": ["install", "migrate", "seed"]},
    ),
    "a README in lower case": (NODE | {"readme.md": "`npm run db:seed`"}, {SEED: Has("db:seed")}),
    "a script that makes the admin": (
        NODE | {"db/seeds/a.js": "process.env.ADMIN_EMAIL, process.env.ADMIN_PASSWORD"},
        {SEED: "npm run db:seed", "preview.note": Has("admin@example.com")},
    ),
    "a script that nothing speaks for": (NODE, {SEED: None}),
    "Django's initial fixture": (
        DJANGO
        | {"shop/fixtures/initial_data.json": ""}
        | {"README": "./manage.py loaddata initial_data\n./manage.py loaddata init\n"},
        {SEED: ".venv/bin/python manage.py loaddata initial_data"}
        | {"steps.seed.watch": ["/shop/fixtures/initial_data.json"]},
    ),
    "a command that may read any file": (DJANGO | command(""), {"steps.seed.watch": None}),
    "Django's own command": (DJANGO | command(""), {SEED: ".venv/bin/python manage.py seed"}),
    "a command that asks": (DJANGO | command("input('Sure?')"), {SEED: None}),
    "Flask's own command": (
        FLASK | {"cli.py": "@app.cli.command('setup')\ndef a(): ...", "README": "flask setup"},
        {SEED: f"{FLASK_RUN} setup"},
    ),
    "Flask's manage.py": (
        FLASK | {"manage.py": "def create_db(): ...", "README": "$ python manage.py create_db"},
        {SEED: ".venv/bin/python manage.py create_db"},
    ),
    "an admin that needs more than is known": (
        FLASK | {"cli.py": MAKE_ADMIN.replace("is_flag", "required")},
        {SEED: None, "preview.note": None},
    ),
    "code that does not parse": (FLASK | {"cli.py": f"print 1{MAKE_ADMIN}"}, {SEED: None}),
    "a password and no user": (
        EXPRESS | {".env.example": "PASSWORD=change_me"},
        {"env.PASSWORD": Has("Pv1-"), "preview.note": Has("Log in with the password Pv1-")},
    ),
    "a closed sign-up page": (
        EXPRESS | {".env.example": "DISABLE_SIGNUP=1\nALLOW_REGISTER=False\nSSO_ALLOW_SIGNUP=no"},
        {"env": {"DISABLE_SIGNUP": "0", "ALLOW_REGISTER": "True", "SSO_ALLOW_SIGNUP": "no"}},
    ),
    "a closed sign-up page and a first account": (
        EXPRESS | {".env.example": "DISABLE_SIGNUP=1\nADMIN_USER=\nADMIN_PASSWORD="},
        {"env.DISABLE_SIGNUP": "1"},
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_a_way_in(init, files, expected):
    assert picked(init(files), expected) == expected


def test_flasks_command_for_an_admin_gets_the_password_in_the_note(init):
    project = init(FLASK | {"cli.py": MAKE_ADMIN})
    run, _, password = project.steps["seed"].run.rpartition(" ")
    assert run == f"{FLASK_RUN} create-admin admin@example.com --password"
    assert project.preview.note == f"Log in as admin@example.com with the password {password}"
