import json

import pytest

from previewer.common.guest import SELF_HOST
from tests.support.projects import EXPRESS, FLASK, package

RANDOM, URL = "${PREVIEW_RANDOM}", "${PREVIEW_URL}"
DATABASE = (
    "${PREVIEW_DB_USER}:${PREVIEW_DB_PASSWORD}@"
    "${PREVIEW_DB_HOST}:${PREVIEW_DB_PORT}/${PREVIEW_DB_NAME}"
)


@pytest.mark.parametrize(
    ("example", "env", "listed"),
    [
        (
            "JWT_SECRET=\nDOMAIN=localhost:3000",
            {"JWT_SECRET": RANDOM, "DOMAIN": "${PREVIEW_HOST}"},
            [],
        ),
        ("export APP_URL = 'http://x.test' # ours", {"APP_URL": URL}, []),
        ("CALLBACK=http://localhost:3000/back", {"CALLBACK": f"{URL}/back"}, []),
        ("A=1\N{NO-BREAK SPACE}kg\nB='\x7f'", {"A": "1\N{NO-BREAK SPACE}kg"}, ["B"]),
        (
            "SHOP_SESSION_SECRET=\nTRUST_PROXY=false",
            {"SHOP_SESSION_SECRET": RANDOM, "TRUST_PROXY": "true"},
            [],
        ),
        ("DB_USER=a\nDB_USER_PASSWORD=b", {"DB_USER": "a", "DB_USER_PASSWORD": "b"}, []),
        ("UTILS_SECRET=generate_one", {"UTILS_SECRET": RANDOM}, []),
        ("FORCE_HTTPS=true", {"FORCE_HTTPS": "false"}, []),
        ("MAIL_SERVER=smtp://a:b@mx.shop.net", {"MAIL_SERVER": f"smtp://{SELF_HOST}:1025"}, []),
        ("BASE_URL=/", {"BASE_URL": "/"}, []),
        ("A=one\nB=${A} two\nPORT=1\nNODE_ENV=production", {"A": "one", "B": "one two"}, []),
        ("STRIPE_SECRET_KEY= # from the dashboard", {}, ["STRIPE_SECRET_KEY"]),
        ("MAPS=<your key>", {"MAPS": "<your key>"}, ["MAPS"]),
        ("# Optional\nA=\nB=\n\nC=", {}, ["C"]),
        ("MAIL_ENABLED=false\nMAIL_USER=", {"MAIL_ENABLED": "false"}, []),
        ("DATABASE_URL=postgres://me@localhost/x\nPGUSER=me", {"PGUSER": "${PREVIEW_DB_USER}"}, []),
        ("DB_URI=mysql+pymysql://x", {"DB_URI": f"mysql+pymysql://{DATABASE}"}, []),
        ("MOTTO='a \"b\" \\ \N{SNOWMAN}'", {"MOTTO": 'a "b" \\ \N{SNOWMAN}'}, []),
    ],
)
def test_an_example_is_filled_in_and_the_rest_listed(init, example, env, listed):
    assert init(EXPRESS | {".env.example": example}).env == env
    assert [gap.partition(",")[0] for gap in init.gaps] == listed


def test_a_first_account_gets_a_password_of_its_own_and_a_note(init):
    files = EXPRESS | {".env.example": "FIRST_ADMIN_EMAIL=\nFIRST_ADMIN_PASSWORD=admin"}
    project = init(files)
    password = project.env["FIRST_ADMIN_PASSWORD"]
    assert project.env["FIRST_ADMIN_EMAIL"] == "admin@example.com" and not init.gaps
    assert project.preview.note == f"Log in as admin@example.com with the password {password}"
    assert password not in ("admin", init(files).env["FIRST_ADMIN_PASSWORD"])


def test_only_a_password_in_the_file_makes_the_previews_private(init):
    files = EXPRESS | {".env.example": "ADMIN_EMAIL=\nADMIN_PASSWORD="}
    assert init(files).preview.access == "collaborators"
    assert init(EXPRESS | {".env.example": "A=1"}).preview.access is None


def test_an_abbreviation_before_most_variables_is_the_projects_name(init):
    files = package("express", scripts={"start": "x"}, name="notebook")
    assert init(files | {".env.example": "NB_BASE_URL=\nNB_A=1\nNB_B=1"}).env["NB_BASE_URL"] == URL


def test_the_variables_of_tests_are_not_the_apps(init):
    code = "env.ADMIN_EMAIL; env.ADMIN_PASSWORD"
    assert init(EXPRESS | {"cypress/a.ts": code, "src/a.spec.ts": code}).env == {}


REAL = {
    "MONGO_URI": "mongodb+srv://shop:pw@db.shop.net/live",
    "REDIS_HOST": "10.1.2.3",
    "SENTRY_DSN": "https://abc@errors.shop.net/1",
    "MAPS_API_KEY": "a1b2c3d4e5f6a7b8c9d0",
    "PAYMENTS": "sk_live_" + "a" * 24,
}
LINES = "".join(f"{name}={value}\n" for name, value in REAL.items())
COMPOSE = {
    "compose.yaml": "services: {app: {build: ., env_file: live.env}}",
    "Dockerfile": "FROM node",
}


@pytest.mark.parametrize(
    ("files", "env"),
    [
        ({".env": LINES}, dict.fromkeys(REAL, "")),
        ({".env.production": LINES}, dict.fromkeys(REAL, "")),
        (COMPOSE | {"live.env": LINES}, {}),
    ],
)
def test_real_credentials_and_servers_stay_out_of_a_preview(init, files, env):
    assert init(EXPRESS | files).env == env
    assert [gap.partition(",")[0] for gap in init.gaps] == list(REAL)


def test_a_real_database_and_key_are_replaced_and_a_link_is_kept(init):
    lines = "DATABASE_URL=postgres://a:b@db.shop.net/live\nLINK_SECRET=a1b2c3d4e5f6a7b8c9d0\n"
    files = {".env": lines, "live.env": "HELP=https://shop.net/help"}
    project = init(package("pg", scripts={"start": "x"}) | COMPOSE | files)
    assert project.env == {"LINK_SECRET": RANDOM, "HELP": "https://shop.net/help"}
    assert project.machine.services == ("postgres",)


def test_app_json_says_what_is_random_and_what_is_required(init):
    env = {"PEPPER": {"generator": "secret"}, "A": "1", "B": {}, "C": {"required": False}}
    assert init(FLASK | {"app.json": json.dumps({"env": env})}).env == {"PEPPER": RANDOM, "A": "1"}
    assert init.gaps == ["B, which app.json names."]


def test_half_of_a_surrogate_pair_in_app_json_is_replaced_as_bad_bytes_are(init):
    env = {"A": {"value": "a\ud800"}, "B\ud800": {}}
    project = init(FLASK | {"app.json": json.dumps({"env": env})})
    assert project.env == {"A": "a\N{REPLACEMENT CHARACTER}"}


def test_code_is_given_only_what_its_names_leave_no_doubt_about(init):
    code = "process.env.SESSION_SECRET; process.env.BASE_URL; process.env.DB_HOST"
    files = package("pg", scripts={"start": "x"}) | {"lib/config.ts": code}
    assert init(files).env == {"SESSION_SECRET": RANDOM, "DB_HOST": "${PREVIEW_DB_HOST}"}
    assert not init.gaps


def test_the_example_chooses_among_the_drivers(init):
    files = package("sqlite3", "pg", "mysql2", "ioredis", scripts={"start": "x"})
    project = init(files | {".env.sample": "DB_CLIENT=mysql2\nREDIS_ENABLED=false"})
    assert project.machine.services == ("mariadb",)
    assert init.gaps == ["Have the app find mariadb at $DATABASE_URL."]


def test_a_front_end_is_told_where_its_api_is(init):
    files = {f"backend/{name}": text for name, text in FLASK.items()}
    files |= package("vite", at="ui/") | {
        "ui/.env.example": "VITE_API_URL=http://localhost:5000/v1"
    }
    assert init(files).env == {"VITE_API_URL": "${PREVIEW_URL_BACKEND}/v1"}


def test_an_address_on_localhost_that_the_code_falls_back_to_is_replaced(init):
    files = {f"backend/{name}": text for name, text in FLASK.items()} | package("vite", at="ui/")
    code = "import.meta.env.VITE_API_URL || 'http://localhost:5000/v1'"
    assert init(files | {"ui/a.js": code}).env == {"VITE_API_URL": "${PREVIEW_URL_BACKEND}/v1"}


def test_an_example_with_a_databases_host_chooses_the_server(init):
    files = package("sqlite3", "pg", scripts={"start": "x"}) | {"TEMPLATE.env": "DB_HOST=db"}
    assert init(files).machine.services == ("postgres",)


def test_nothing_is_copied_from_an_ignored_file_or_from_outside(init, tmp_path, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("home") / "keys").write_text("OUTSIDE=value")
    (tmp_path / ".env.example").symlink_to(outside)
    assert init(EXPRESS | {".env": "MINE=\nJWT_SECRET=mine", ".gitignore": ".env"}).env == {}
    assert not init.gaps
