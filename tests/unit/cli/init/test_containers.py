"""Compose files, Dockerfiles and their scripts, read as a description."""

import pytest

from previewer.cli.init import draft_for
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


CASES = {
    "an app, a reverse proxy and a database": (
        SHOP
        | {
            "compose.yaml": APP + "  nginx: {image: nginx, ports: [80:80]}\n  db: {image: postgres}"
        },
        {SERVICES: ["postgres"], "processes": ["web"], RUN: Has("flask run")},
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
        {RUN: "bash bin/go.sh", "steps": ["install"]},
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
            "RUN npm install --legacy-peer-deps && MODE=x npm run build:prod\n"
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


def test_a_stack_that_is_asked_for_lists_what_it_lacks(init):
    project = init(beside("rabbitmq", "    depends_on: [other]\n"), "python")
    assert project.machine.services == ("postgres",)
    assert init.gaps[0] == Has("rabbitmq")
