import subprocess

import pytest

from previewer.common.config.settings import Settings
from previewer.server.deploy.bundle import release_scripts
from previewer.server.deploy.plan import PACKAGES, plan_deploy, preview_variables
from previewer.server.source.commit import Commit
from tests.support.records import A, B, preview, project

STEPS = """
[steps]
install = { run = "pip", watch = ["requirements*.txt"] }
build = { run = "npm", watch = ["frontend/"], watch_env = ["PREVIEW_URL"] }
migrate = "up"
always = "true"
seed = "load"
"""
FILES = {"requirements.txt": "1", "frontend/a.js": "1", "app.py": "1", "migrations/1.sql": "1"}
VARIABLES = {"PREVIEW_URL": "http://a", "PREVIEW_SHA": A}


def second_deploy_runs(text=STEPS, files=FILES, variables=VARIABLES, **options):
    first = plan_deploy(Commit.of(A, project(STEPS), FILES), VARIABLES, None)
    assert not any(step.skip for step in first.steps)
    second = plan_deploy(Commit.of(B, project(text), files), variables, first.release, **options)
    return [step.name for step in second.steps if not step.skip]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"files": FILES | {"app.py": "2"}}, ["always"]),
        ({"files": FILES | {"requirements-dev.txt": "1"}}, ["install", "always"]),
        ({"files": FILES | {"frontend/a.js": "2"}}, ["build", "always"]),
        ({"files": FILES | {"migrations/2.sql": "1"}}, ["migrate", "always"]),
        ({"files": {"requirements.txt": "1"}}, ["build", "migrate", "always"]),
        ({"text": f'{STEPS}[machine]\nservices = ["postgres"]'}, ["migrate", "always", "seed"]),
        ({"variables": VARIABLES | {"PREVIEW_URL": "http://b"}}, ["build", "always"]),
        ({"variables": VARIABLES | {"PREVIEW_SHA": B}}, ["always"]),
        ({"text": STEPS.replace('"pip"', '"uv"')}, ["install", "always"]),
        ({"text": STEPS.replace('"pip"', '"pip", env = { A = "1" }')}, ["install", "always"]),
        ({"text": STEPS.replace('"load"', '"other"')}, ["always"]),
        ({"text": f'{STEPS}[machine]\npackages = ["jq"]'}, [PACKAGES, "always"]),
        ({"rerun": True}, ["install", "build", "migrate", "always"]),
    ],
)
def test_only_steps_whose_inputs_changed_run_again(change, expected):
    assert second_deploy_runs(**change) == expected


def test_a_database_is_not_seeded_again_when_the_step_leaves_and_returns():
    release = None
    for text in (STEPS, "", STEPS):
        plan = plan_deploy(Commit.of(A, project(text), FILES), VARIABLES, release)
        release = plan.release
    assert [step.name for step in plan.steps if step.skip] == ["seed"]


@pytest.mark.parametrize(
    ("text", "before", "after", "migrates"),
    [
        ("", {"migrations/1.sql": "1"}, {"migrations/1.sql": "1", "app.py": "2"}, False),
        ("", {"migrations/1.sql": "1"}, {"migrations/1.sql": "1", "migrations/2.sql": "1"}, True),
        ("", {"db/R__views.sql": "1"}, {"db/R__views.sql": "2"}, True),
        ('[preview]\nmigrations = ["changes/"]', {}, {"changes/a": "1"}, True),
        ('[steps]\nmigrate = "push the schema"', {}, {}, True),
        ("", {}, {"app.py": "2"}, False),
    ],
)
def test_a_deploy_migrates_by_its_files_whatever_its_steps(text, before, after, migrates):
    first = plan_deploy(Commit.of(A, project(text), before), {}, None)
    assert plan_deploy(Commit.of(B, project(text), after), {}, first.release).migrates is migrates


def test_every_process_has_its_url_before_anything_runs():
    several = project(
        '[processes.site]\nrun = "a"\nport = 1\n'
        '[processes.api]\nrun = "a"\nport = 2\npath = "/api"\n'
        '[processes.mail-ui]\nrun = "a"\nport = 3\n'
    )
    variables = preview_variables(Settings(), preview(pull_request_id="7#12"), A, several, {})
    assert variables["PREVIEW_URL_SITE"] == "http://shop.localhost:8080"
    assert variables["PREVIEW_URL_API"] == "http://shop.localhost:8080/api"
    assert variables["PREVIEW_URL_MAIL_UI"] == "http://shop--mail-ui.localhost:8080"
    assert (variables["PORT"], variables["PREVIEW_PR"]) == ("1", "12")


def test_values_reach_a_shell_byte_for_byte_but_for_preview_variables():
    value = "$(touch x) `id` \"q\" 'q' \\n $HOME ${HOME} {{ 1 }} é\n${PREVIEW_NAME}"
    awkward = project(f"[env]\nVALUE = '''{value}'''")
    variables = preview_variables(Settings(), preview(), A, awkward, {})
    script = release_scripts(plan_deploy(Commit.of(A, awkward, {}), variables, None))["env"]
    seen = subprocess.run(["bash", "-c", f'{script}\nprintf %s "$VALUE"'], capture_output=True)
    assert seen.stdout.decode() == value.replace("${PREVIEW_NAME}", "shop")


def test_the_python_hook_follows_the_apps_own_search_path():
    own = project('env.PYTHONPATH = "src"\nsteps.a = { run = "true", env.PYTHONPATH = "lib" }')
    variables = preview_variables(Settings(), preview(), A, own, {})
    scripts = release_scripts(plan_deploy(Commit.of(A, own, {}), variables, None))
    for name, folder in (("env", "src"), ("steps/a", "lib")):
        lines = [line for line in scripts[name].splitlines() if "PYTHONPATH" in line]
        seen = subprocess.check_output(["bash", "-c", "\n".join([*lines, "echo $PYTHONPATH"])])
        assert seen.decode() == f"{folder}:/opt/previewer/release/python\n"


WATCHING = """
[steps]
install = { run = "pip", watch = ["requirements.txt"] }
[processes.api]
run = "api"
watch = ["app.py"]
[processes.stamp]
run = "echo $PREVIEW_SHA"
watch = []
"""


@pytest.mark.parametrize(
    ("change", "spared"),
    [
        ({}, {"api", "stamp"}),
        ({"files": FILES | {"README": "1"}, "variables": {"PREVIEW_SHA": B}}, {"api"}),
        ({"files": FILES | {"app.py": "2"}}, {"stamp"}),
        ({"text": WATCHING.replace('"api"', '"api --new"')}, {"stamp"}),
        ({"files": FILES | {"requirements.txt": "2"}}, set()),
        ({"files": FILES | {"migrations/2.sql": "1"}}, set()),
        ({"text": f'{WATCHING}[machine]\nservices = ["redis"]'}, set()),
        ({"variables": {"NEW": "1"}}, set()),
        ({"secret_versions": {"KEY": "second"}}, set()),
        ({"rerun": True}, set()),
    ],
)
def test_a_process_is_spared_only_if_nothing_that_it_depends_on_has_changed(change, spared):
    def plan(previous, text=WATCHING, files=FILES, variables=None, **options):
        options.setdefault("secret_versions", {"KEY": "first"})
        commit = Commit.of(A, project(text), files)
        return plan_deploy(commit, VARIABLES | (variables or {}), previous, **options)

    assert plan(plan(None).release, **change).spared == spared


def test_tools_are_installed_together_and_a_change_runs_the_steps_again():
    def planned(tools, previous=None):
        text = (
            f'machine = {{ node = "22", tools = {tools} }}\nsteps.a = {{ run = "x", watch = [] }}'
        )
        return plan_deploy(Commit.of(A, project(text), {}), {}, previous)

    first = planned(["ruby=3.3", "go"])
    assert first.steps[0].step.run.endswith(" go ruby=3.3")
    env = release_scripts(first)["env"]
    assert env.index("/tools-") < env.index("/nodejs-22/bin")
    assert "npm_config_nodedir=/opt/languages/nodejs-22" in env
    assert all(each.skip for each in planned(["go", "ruby=3.3"], first.release).steps)
    assert not any(each.skip for each in planned(["go"], first.release).steps)
