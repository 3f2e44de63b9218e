import subprocess

import pytest
from typer.testing import CliRunner

from previewer.cli import app
from previewer.common.errors import Invalid
from tests.support.projects import DJANGO, EXPRESS, FLASK, Has, package


def previewer(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_procfile_gives_the_processes_and_the_migration(init):
    lines = 'Release: yes | ./migrate "all" \n# old: x\nworker : rq\nweb: python serve.py\n'
    project = init(DJANGO | {"Procfile": lines})
    assert project.steps["migrate"].run.endswith('set +eo pipefail; yes | ./migrate "all"')
    assert {name: (each.port, each.run) for name, each in project.processes.items()} == {
        "web": (8000, ". .venv/bin/activate; python serve.py"),
        "worker": (None, ". .venv/bin/activate; rq"),
    }
    assert project.processes["web"].host_header == "localhost"


@pytest.mark.parametrize(
    ("files", "run"),
    [
        (FLASK, "flask run"),
        (FLASK | {"requirements.txt": "flask\ngunicorn"}, "gunicorn a"),
        (DJANGO | {"requirements.txt": "django\ngunicorn"}, "runserver"),
    ],
)
def test_a_procfiles_server_must_be_installed_and_serve_static_files(init, files, run):
    assert run in init(files | {"Procfile": "web: gunicorn a"}).processes["web"].run


def test_a_procfiles_no_break_spaces_are_spaces_outside_quotes(init):
    project = init({"Procfile": "web: a\n\xa0release\xa0:\xa0b\xa0'1\xa0kg'\xa0"})
    assert project.steps["migrate"].run == "b '1\xa0kg'"


def test_a_procfiles_line_that_names_no_process_is_refused(init):
    with pytest.raises(Invalid, match="Procfile cannot be read at line 3"):
        init({"Procfile": "web: a\n\nrelease ./migrate"})


@pytest.mark.parametrize("files", [{}, DJANGO, EXPRESS, FLASK])
def test_no_app_is_served_from_a_throwaway_copy_unless_its_author_asks(init, files):
    assert not init(files).preview.serve_during_deploy


def test_a_procfile_of_no_known_language_asks_for_its_steps(init):
    assert init({"Procfile": "web: ./serve"}).processes["web"].run == "./serve"
    assert init.gaps == [Has("steps that build")]


def test_an_unknown_kind_says_what_to_write(init):
    assert "Fill in" in init({}).processes["web"].run and len(init.gaps) == 2


def test_a_monorepos_front_end_gets_the_main_url(init):
    files = {f"backend/{name}": text for name, text in DJANGO.items()}
    project = init(files | package("vite", at="ui/", scripts={"build": "x"}) | {"ui/.nvmrc": "v22"})
    assert [each.dir for each in project.processes.values()] == ["ui", "backend"]
    assert project.steps["install"].watch == ("/ui/package.json",)
    assert (project.steps["migrate"].dir, project.machine.node) == ("backend", "22")


def test_a_package_that_only_lints_is_not_installed(init):
    assert list(init(FLASK | package("eslint")).steps) == ["install"]


@pytest.mark.parametrize("name", ["package.json", "compose.yaml", "pyproject.toml", ".env.example"])
def test_a_broken_file_is_named_with_its_line(init, name):
    with pytest.raises(Invalid, match=rf"{name}.*line \d"):
        init(FLASK | {name: '{\n"a": [}'})


@pytest.mark.parametrize("name", ["requirements.txt", ".python-version", "Procfile"])
def test_a_file_in_utf_16_is_named(init, tmp_path, name):
    (tmp_path / name).write_text("psycopg", "utf-16")
    with pytest.raises(Invalid, match=f"{name} is not UTF-8.*UTF-16"):
        init({key: text for key, text in FLASK.items() if key != name})


def test_an_unknown_stack_is_refused_with_the_known_ones(init):
    with pytest.raises(Invalid, match=r"no stack called cobol.*python"):
        init(FLASK, "cobol")


def test_a_file_that_is_committed_counts_though_it_is_ignored(init, tmp_path):
    (tmp_path / ".nvmrc").write_text("22")
    subprocess.run("git init -q && git add .nvmrc", shell=True, cwd=tmp_path, check=True)
    assert init(EXPRESS | {".gitignore": ".nvmrc"}).machine.node == "22"


def test_init_says_when_it_makes_the_previews_private(init, tmp_path):
    init(EXPRESS)
    assert "collaborators" not in previewer("init", tmp_path).output
    init({".env.example": "ADMIN_EMAIL=\nADMIN_PASSWORD="})
    assert "admits only collaborators" in previewer("init", "--force", tmp_path).output


def test_check_names_a_variable_until_it_is_filled(init, tmp_path):
    init(EXPRESS | {".env.example": "MAPS_KEY=your-key\nMAIL_KEY="})
    assert previewer("init", tmp_path).output.count("To fill in: MA") == 2
    assert previewer("check", tmp_path).output.count("To fill in: MA") == 2
    file = tmp_path / "previewer.toml"
    file.write_text(file.read_text().replace("your-key", "k-1"))
    checked = previewer("check", tmp_path)
    assert (
        checked.exit_code == 0 and "MAPS_KEY" not in checked.output and "MAIL_KEY" in checked.output
    )


def test_force_does_not_write_through_a_link(tmp_path):
    (other := tmp_path / "other").write_text("mine")
    (tmp_path / "previewer.toml").symlink_to(other)
    previewer("init", "--force", tmp_path)
    assert other.read_text() == "mine" and "[machine]" in (tmp_path / "previewer.toml").read_text()


def test_digits_of_another_script_are_no_version(init):
    package = '{"scripts": {"start": "node server.js"}}'
    unreadable = init({"package.json": package, ".nvmrc": "x"}).machine.node
    assert init({".nvmrc": "٣"}).machine.node == unreadable


def test_a_command_keeps_a_character_that_toml_must_escape(init):
    assert init({"Procfile": "web: serve a\x7fb"}).processes["web"].run == "serve a\x7fb"
