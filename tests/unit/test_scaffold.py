import json

import pytest

from previewer.config.project import parse_project
from previewer.errors import Invalid
from previewer.scaffold import draft_for


def package(scripts=(), *dependencies):
    return json.dumps(
        {"scripts": dict.fromkeys(scripts, "x"), "dependencies": dict.fromkeys(dependencies, "1")}
    )


DJANGO = {"manage.py": "import django", "requirements.txt": "Django\npsycopg[binary]\n# redis\n"}
COMPOSE = """
x-app: &app
  build: .
services:
  db: {image: postgres, ports: ["15432:5432"]}
  mail: {image: mail, ports: [25:25, {target: 8025, published: 8025}]}
  site:
    <<: *app
    ports: ["127.0.0.1:${SITE_PORT:-8080}:80"]
"""


@pytest.fixture(params=["clean", "windows"])
def init(request, tmp_path):
    saved = {"encoding": "utf-8-sig", "newline": "\r\n"} if request.param == "windows" else {}

    def init(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, **saved)
        draft = draft_for(tmp_path)
        init.gaps = draft.gaps
        return parse_project(draft.render().encode())

    return init


@pytest.mark.parametrize(
    ("files", "steps", "command"),
    [
        (DJANGO | {"Dockerfile": ""}, ["install", "migrate"], "manage.py runserver"),
        ({"uv.lock": "", "app.py": "app = Flask(__name__)"}, ["install"], "flask --app app run"),
        (
            {"requirements.txt": "fastapi", "api/main.py": "api = FastAPI()", "alembic.ini": ""},
            ["install", "server", "migrate"],
            "uvicorn api.main:api",
        ),
        ({"package.json": package(["build"], "next")}, ["install", "build"], "next start"),
        ({"package.json": package(["build"], "vite")}, ["install", "build"], "vite preview"),
        ({"package.json": package([], "express"), "app.js": ""}, ["install"], "node app.js"),
        ({"Dockerfile": "FROM x", "requirements.txt": ""}, ["build"], "docker run"),
        ({"public/index.html": ""}, [], "--directory public"),
        ({}, [], "Fill in"),
    ],
)
def test_each_kind_of_project_gets_its_steps_and_server(init, files, steps, command):
    project = init(files)
    assert list(project.steps) == steps and command in project.processes["web"].run


def test_services_and_versions_come_from_the_projects_own_files(init):
    project = init(DJANGO | {".python-version": "3.11.4\n"})
    assert (project.machine.services, project.machine.python) == (("postgres",), "3.11")
    assert project.processes["web"].host_header == "localhost"
    assert "DATABASE_URL" in init.gaps[0]


def test_a_procfile_gives_the_processes_and_the_migration(init):
    lines = 'Release: ./migrate "all" \n# old: x\nworker : rq\nweb: gunicorn shop.wsgi\n'
    project = init(DJANGO | {"Procfile": lines})
    assert project.steps["migrate"].run.endswith('; ./migrate "all"')
    assert {name: each.port for name, each in project.processes.items()} == {
        "web": 8000,
        "worker": None,
    }


def test_compose_gives_urls_to_web_ports_alone(init):
    project = init(DJANGO | {"compose.yaml": COMPOSE})
    found = [(name, each.port, bool(each.run)) for name, each in project.processes.items()]
    assert found == [("site", 8080, True), ("mail", 8025, False)]
    assert project.machine.services == ("docker",)


def test_a_monorepos_front_end_gets_the_main_url(init):
    files = {f"backend/{name}": text for name, text in DJANGO.items()}
    project = init(files | {"ui/package.json": package(["build"], "vite"), "ui/.nvmrc": "v22.1"})
    assert [each.dir for each in project.processes.values()] == ["ui", "backend"]
    assert project.steps["install"].watch == ("/ui/package.json",)
    assert (project.steps["migrate"].dir, project.machine.node) == ("backend", "22")


@pytest.mark.parametrize("name", ["package.json", "compose.yaml"])
def test_a_broken_file_is_named_with_its_line(init, name):
    with pytest.raises(Invalid, match=rf"{name}.*line \d"):
        init({name: '{\n"a": [}'})
