"""Compose files, Dockerfiles and their scripts, read as a description."""

import subprocess

import pytest

from previewer.cli.init import draft_for
from previewer.common.errors import Invalid
from tests.support.projects import DJANGO, EXPRESS, FLASK, Has, package, picked

SERVICES, RUN = "machine.services", "processes.web.run"
APP = "services:\n  app:\n    build: .\n"
PYTHON = {"Dockerfile": "FROM python:3.13\nWORKDIR /code\nCOPY . .\nEXPOSE 5000\n"}
SHOP = FLASK | PYTHON | {"requirements.txt": "flask\npsycopg2\n"}
NODE = "FROM node:20\nWORKDIR /srv/shop\nCOPY . .\n"
BUILD = {"build": "x", "build:prod": "y", "start": "nodemon"}


def beside(image, app=""):
    return SHOP | {"compose.yaml": f"{APP}{app}  other:\n    image: {image}\n"}


def setting(line, image):
    return beside(image, f"    environment: ['{line}']\n")


def starting(script):
    files = {"Dockerfile": NODE + "CMD sh go.sh", "go.sh": script}
    return package("express", scripts={"start": "x", "migrate": "y"}) | files


CASES = {
    "an app, a reverse proxy and a database": (
        SHOP
        | {
            "compose.yaml": APP + "  nginx: {image: nginx, ports: [80:80]}\n  db: {image: postgres}"
        },
        {SERVICES: ["postgres"], "processes": ["web"], RUN: Has("flask run")},
    ),
    "the scheme of a database's URL": (
        setting("DATABASE_URL=postgres://a:b@other/c", "postgres"),
        {"env.DATABASE_URL": Has("postgres://${PREVIEW_DB_USER}:")},
    ),
    "an older PostgreSQL": (beside("postgres:16.2-alpine"), {SERVICES: ["postgres=16"]}),
    "the image's PostgreSQL": (beside("postgres:17"), {SERVICES: ["postgres"]}),
    "a version in a variable": (beside("postgres:${V:-15}"), {SERVICES: ["postgres=15"]}),
    "PostGIS": (
        beside("postgis/postgis:16-3.4"),
        {SERVICES: ["postgres"], "machine.packages": ["postgresql-17-postgis-3"]},
    ),
    "a tool that the app does not use": (beside("a/dashboard"), {SERVICES: ["postgres"]}),
    "a database's URL": (
        setting("DB_URI=postgresql+psycopg2://a:b@other/c", "postgres"),
        {"env.DB_URI": Has("postgresql+psycopg2://${PREVIEW_DB_USER}:")},
    ),
    "a cache": (
        setting("BROKER=redis://other:6379/2", "valkey/valkey:8"),
        {SERVICES: ["postgres", "redis"], "env.BROKER": "redis://127.0.0.1:6379/2"},
    ),
    "a mail catcher": (
        setting("MAIL_SERVER=other", "axllent/mailpit"),
        {SERVICES: ["postgres", "mail"], "env.MAIL_SERVER": "self.previewer.internal"},
    ),
    "a bucket": (
        setting("S3_ENDPOINT=http://other:9000", "minio/minio"),
        {SERVICES: ["postgres", "s3"], "env.S3_ENDPOINT": "${PREVIEW_URL_S3}"},
    ),
    "a database that the app has no driver for": (
        DJANGO
        | {"shop/settings.py": "ENGINE = 'sqlite3'"}
        | {"compose.yaml": APP + "    environment: {DB_HOST: db}\n  db: {image: mysql}"},
        {SERVICES: [], "env.DB_HOST": None},
    ),
    "a worker, by an anchor, and a job that runs once": (
        SHOP
        | {
            "compose.yaml": "x-a: &a {build: .}\nservices:\n  app: {<<: *a, ports: [80:5000]}\n"
            "  jobs: {<<: *a, command: [celery, -A, app, worker]}\n"
            "  setup: {<<: *a, command: flask db upgrade && flask seed, restart: 'no'}\n"
        },
        {
            "processes": ["web", "jobs"],
            "processes.jobs.run": ". .venv/bin/activate; celery -A app worker",
            "steps": ["install", "migrate", "seed"],
        },
    ),
    "a service for tests": (
        SHOP | {"compose.yaml": APP + "  e2e: {build: ., ports: [1:1], environment: [A=b]}"},
        {"env": {}, "processes": ["web"]},
    ),
    "an override, an include and a profile": (
        SHOP
        | {"compose.yaml": f"include: [more/c.yaml]\n{APP}    environment: [A=1, B=1]"}
        | {"compose.override.yaml": "services: {app: {environment: {B: '2'}}}"}
        | {"more/c.yaml": "services: {a: {image: redis}, b: {image: minio, profiles: [x]}}"},
        {"env": {"A": "1", "B": "2"}, SERVICES: ["postgres", "redis"]},
    ),
    "the published image of the app, with its data": (
        SHOP
        | {
            "compose.yaml": "services:\n  x:\n    image: acme/x\n    ports: [80:5000]\n"
            "    environment: [FILES=/code/var/files, PUID=1]\n"
            "    volumes: [./files:/code/var/files, data:/data, ./a.conf:/etc/a.conf]"
        },
        {
            "env": {"FILES": "/app/var/files"},
            "steps.volumes.run": "mkdir -p -- var/files && sudo install -d -o $USER /data",
        },
    ),
    "supervisord's workers": (
        FLASK
        | {"Dockerfile": PYTHON["Dockerfile"] + "COPY supervisord.conf /etc/"}
        | {"supervisord.conf": "[program:a]\ncommand=gunicorn a\n[program:b]\ncommand=rq worker"},
        {"processes": ["web", "b"]},
    ),
    "a command that migrates first": (
        EXPRESS
        | {"Dockerfile": NODE + "ENV NODE_ENV=production\nEXPOSE 4000\nCMD node migrate && node a"},
        {
            "steps.migrate.run": "node migrate",
            RUN: "node a",
            "processes.web.port": 4000,
            "processes.web.env": {"NODE_ENV": "production"},
            "env": {},
        },
    ),
    "a development command": (
        EXPRESS | {"Dockerfile": NODE + 'CMD ["npm", "run", "dev"]'},
        {RUN: "npm run start"},
    ),
    "an entrypoint that needs root, and a script that does not": (
        package("express", scripts={"start": "x", "migrate": "y"})
        | {"Dockerfile": NODE + 'ENTRYPOINT ["/srv/shop/root.sh"]\nCMD ["bin/go.sh"]'}
        | {
            "root.sh": 'chown -R node .\nexec gosu node "$@"',
            "bin/go.sh": "npm run migrate\nnode a",
        },
        {RUN: "bash bin/go.sh", "steps.migrate.run": "npm run migrate"},
    ),
    "a script that reports a failed migration": (
        starting("echo migrating\nif ! npx knex migrate:latest; then exit 1; fi\nnode a"),
        {RUN: "bash go.sh", "steps.migrate.run": "npx knex migrate:latest"},
    ),
    "a script that makes the database before it migrates": (
        starting("if [ ! -f a.db ]; then node init-db.js; fi\nnpm run migrate\nnode a"),
        {"steps": ["install"]},
    ),
    "a script that sets a variable before it migrates": (
        starting("export DB=a.db\nnpm run migrate\nnode a"),
        {"steps": ["install"]},
    ),
    "a script that only speaks of migrations": (
        starting("# Migrate first.\necho not migrating\nnode a"),
        {"steps.migrate.run": "npm run migrate"},
    ),
    "a script that calls itself": (
        starting("chown a b\n" + "sh go.sh\n" * 199),
        {RUN: "npm run start"},
    ),
    "a Flask command that is retried, beside a Procfile": (
        FLASK
        | {"Dockerfile": PYTHON["Dockerfile"] + "CMD ./go.sh", "Procfile": "web: flask run"}
        | {"go.sh": "while true; do\nflask deploy && break\ndone"},
        {"steps.seed.run": Has("FLASK_APP=app flask deploy")},
    ),
    "a script that starts a program in the background": (
        starting("chown a b\nnode jobs &\nnode a"),
        {RUN: Has("{ node jobs & } && node a")},
    ),
    "a chain of extends": (
        SHOP
        | {"compose.yaml": APP + "    extends: {file: a.yaml, service: a}"}
        | {"a.yaml": "services: {a: {extends: b}, b: {environment: [A=1]}}"},
        {"env": {"A": "1"}},
    ),
    "a folder that only a variable names": (
        EXPRESS | {"Dockerfile": NODE + "ENV CONFIG_PATH=/config BASE_PATH=/shop"},
        {"steps.volumes.run": "sudo install -d -o $USER /config"},
    ),
    "a builder's folders, in a hidden folder's Dockerfile": (
        EXPRESS
        | {".docker/Dockerfile": f"{NODE}RUN mkdir data\n{NODE}COPY --from=0 /srv/shop /srv/shop"},
        {"steps.volumes.run": "mkdir -p -- data"},
    ),
    "a folder's Dockerfile that is built from the top": (
        package("express", scripts={"start": "x"}, at="api/")
        | {"api/Dockerfile": "FROM node\nWORKDIR /a\nCOPY api/package.json .\nCMD node b"},
        {"processes.api.dir": "api", "processes.api.run": "node b"},
    ),
    "assets that are built before they are copied": (
        FLASK
        | package(scripts={"build": "x"})
        | {
            "Dockerfile": f"{NODE}ENV VITE_MODE=a OTHER=b\n{PYTHON['Dockerfile']}"
            "COPY --from=0 /srv/shop/dist static"
        },
        {"steps": ["install", "install-2", "build", "copy"], "env": {"VITE_MODE": "a"}},
    ),
    "a site that a framework generates for the server": (
        EXPRESS
        | package("nuxt", scripts={"build": "nuxt build", "generate": "x"}, at="pages/")
        | {
            "Dockerfile": "FROM node\nWORKDIR /p\nCOPY pages .\nRUN npm run generate\n"
            f"{NODE}COPY --from=0 /p/dist pages/dist"
        },
        {"steps.build.run": "npm run generate", "processes": ["web"]},
    ),
    "a script with the image's paths": (
        EXPRESS | {"Dockerfile": NODE + "CMD sh go.sh", "go.sh": "exec node /srv/shop/a.js"},
        {RUN: "node /app/a.js"},
    ),
    "a stage that builds": (
        package("express", scripts=BUILD)
        | {
            "package-lock.json": "",
            "Dockerfile": "FROM node:20 AS b\nWORKDIR /b\nCOPY . .\n"
            "RUN npm install\xa0--legacy-peer-deps && MODE=x npm run build:prod\n"
            f"{NODE}COPY --from=b /b/out public\nCOPY --from=b /b/node_modules node_modules",
        },
        {
            "steps.install.run": "npm install --no-audit --legacy-peer-deps",
            "steps.build.run": "MODE=x npm run build:prod",
            "steps.copy.run": "mkdir -p ./public && cp -R out/. ./public",
        },
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_a_description(init, files, expected):
    assert picked(init(files), expected) == expected


def test_an_app_that_runs_from_its_build_has_its_packages_and_keeps_its_volume(init, tmp_path):
    dockerfile = (
        "FROM node:20 AS b\nWORKDIR /b\nCOPY . .\nRUN npm run build\n"
        "FROM node:20\nWORKDIR /srv\nCOPY --from=b /b/node_modules node_modules\n"
        "COPY --from=b /b/dist .\nRUN mv a.sample a.txt\nVOLUME /srv/data\nCMD node app.js"
    )
    steps = init(package("express", scripts=BUILD) | {"Dockerfile": dockerfile}).steps
    build = "rm -rf dist; mkdir -p node_modules/x dist/data; touch dist/a.sample dist/data/built"
    lay_out = f"{steps['copy'].run}; {steps['volumes'].run}"
    script = f"{build}; {lay_out}; echo kept >dist/data/upload; {build}; {lay_out}; {lay_out}"
    (checkout := tmp_path / "checkout").mkdir()
    subprocess.run(["bash", "-ec", script], cwd=checkout, env={"HOME": tmp_path}, check=True)
    assert (checkout / "dist/data/upload").read_text() == "kept\n"
    for name in ("data/built", "a.txt", "node_modules/x"):
        assert (checkout / "dist" / name).exists(), name


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (beside("rabbitmq:4", "    depends_on: [other]\n"), "runs other from rabbitmq:4"),
        (setting("SEARCH=http://other:9200", "opensearch"), "runs other from opensearch"),
        (
            SHOP | {"compose.yaml": APP + "  fast: {build: fast}", "fast/Dockerfile": "FROM rust"},
            "builds fast, which is of no stack",
        ),
        (package("vite", at="ui/") | {"Dockerfile": "FROM rust"}, "the Dockerfile builds app"),
    ],
)
def test_docker_stays_for_what_cannot_be_said_and_the_file_says_why(init, tmp_path, files, reason):
    assert "docker" in init(files).machine.services
    assert draft_for(tmp_path).render().splitlines()[1] == Has(reason)


def test_a_circle_of_extends_is_refused(init):
    with pytest.raises(Invalid, match="has `extends` in a circle"):
        init(SHOP | {"compose.yaml": APP + "    extends: b\n  b: {extends: app}"})


def test_aliases_of_aliases_are_not_multiplied_out(init):
    levels = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    keys = "".join(f"    {key}: *a30\n" for key in ("command", "environment", "volumes", "<<"))
    assert init(SHOP | {"compose.yaml": f"x-0: &a0 [a]\n{levels}{APP}{keys}"}).env == {}


def test_a_stack_that_is_asked_for_lists_what_it_lacks(init):
    project = init(beside("rabbitmq", "    depends_on: [other]\n"), "python")
    assert project.machine.services == ("postgres",)
    assert init.gaps[0] == Has("rabbitmq")
