"""What real applications need besides one process: more of them, submodules, and seed data."""

import re

import pytest

from previewer.admin.demo.git import files_in
from tests.support.cli import NOTES, NOTES_TOML

SEVERAL = f"""{NOTES_TOML}
[processes.docs]
run = "python3 -m http.server $PORT"
dir = "migrations"
port = 8001
[processes.api]
port = 8000
path = "/api"
host_header = "localhost"
[processes.worker]
run = "echo working for $PREVIEW_URL_DOCS; while [ ! -e /app/broken ]; do sleep 1; done; exit 3"
"""
TRACKED = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def test_processes_have_their_own_urls_and_logs_and_a_crash_loop_is_reported(world):
    pull = world.open({"previewer.toml": SEVERAL})
    preview = world.deployed(pull)
    name, urls = preview["name"], preview["urls"]
    assert "001_notes.sql" in world.server.request("GET", urls["docs"]).text
    assert world.get(f"{urls['api']}/x")["host"] == "localhost" != world.get(urls["web"])["host"]
    log = world.cli("logs", name, "--process", "worker").stdout
    assert f"working for {urls['docs']}" in log and "listening" not in log

    world.cli.shell(name, "touch broken")
    world.comment(pull, "worker keeps exiting")
    assert world.get(urls["web"])["version"] == "one"


def test_a_private_submodule_large_files_and_a_dump_arrive(world):
    (world.server.state_dir.parent / "dump.sql").write_text("INSERT INTO notes VALUES ('dumped');")
    library = world.repository(TRACKED)
    library.private = True
    first = library.push("main", {"code": "1", "b.bin": library.pointer(b"nested")})
    toml = re.sub("seed = .*", """seed = 'bash sql.sh "$(<$PREVIEW_DUMP)"'""", NOTES_TOML)
    toml += '[preview]\naccess = "public"\n'
    repo = world.github.create_repository(
        "acme/dumped", {**files_in(NOTES), "previewer.toml": toml}
    )
    address = f"../{library.full_name.partition('/')[2]}.git"
    repo.link("topic", lib=(address, first))
    pull = world.open(TRACKED | {"a.bin": repo.pointer(b"large")}, repo)
    preview = world.deployed(pull)

    def shell(script):
        return world.cli.shell(preview["name"], script)

    assert shell("cat a.bin lib/code lib/b.bin; test ! -e $PREVIEW_DUMP") == "large1nested"
    assert world.notes(preview["url"]) == ["dumped"]
    assert "ghs_" not in shell("cat .git/config lib/.git/config")

    repo.link("topic", lib=(address, library.push("main", {"code": "2"})))
    world.deployed(pull)
    assert shell("cat a.bin lib/code lib/b.bin") == "large2nested"
    pull.push({"lib": None, ".gitmodules": None, "a.bin": repo.pointer(b"other")})
    world.deployed(pull)
    assert shell("test ! -e lib; cat a.bin") == "other"


def test_docker_is_refused_before_a_machine_is_made(world, shared_runtime):
    if shared_runtime != "gvisor":
        pytest.skip("A microVM runs Docker.")
    toml = NOTES_TOML.replace("[machine]", '[machine]\nservices = ["docker"]')
    preview = world.deployed(world.open({"previewer.toml": toml}), "failed")
    assert "docker cannot run on gvisor" in preview["error"] and not preview["deploy"]["steps"]
    assert "node.allow_containers" in preview["error"]


def test_a_service_that_the_image_lacks_is_named_at_once(world):
    toml = NOTES_TOML.replace("[machine]", '[machine]\nimage = "minimal"\nservices = ["redis"]')
    deploy = world.deployed(world.open({"previewer.toml": toml}), "failed")["deploy"]
    assert "image has no redis" in world.server.api(f"/deploys/{deploy['id']}/log").text


def test_a_push_restarts_only_the_processes_that_watch_it(world):
    run = "cat api/fault && exit 1; (sleep 7007 &); exec python3 app.py"
    api = f'[processes.api]\nrun = "{run}"\nport = 8001\nwatch = ["/api/"]\n'
    pull = world.open({"previewer.toml": f'{NOTES_TOML}watch = ["version.txt"]\n{api}'})
    preview = world.deployed(pull)
    name, urls = preview["name"], preview["urls"]
    seen = {process: world.get(url)["started"] for process, url in urls.items()}

    def restarted():
        before = dict(seen)
        seen.update({process: world.get(url)["started"] for process, url in urls.items()})
        return {process for process in seen if seen[process] != before[process]}

    for change, expected in (
        ({"README": "words"}, set()),
        ({"api/code": "1"}, {"api"}),
        ({"version.txt": "two"}, {"web"}),
        ({"requirements.txt": "a step runs"}, {"api", "web"}),
    ):
        pull.push(change)
        world.deployed(pull)
        assert restarted() == expected
        assert world.cli.shell(name, "git rev-parse HEAD").strip() == pull.head_sha
        assert "listening" in world.cli("logs", name, "--process", "api").stdout
        assert world.cli.shell(name, "pgrep -cfx 'sleep 7007'") == "1\n"

    world.cli("secret", "set", pull.repo.full_name, "KEY", stdin="new")
    pull.push({"README": "more words"})
    world.deployed(pull)
    assert restarted() == {"api", "web"}
    world.cli("redeploy", name)
    assert restarted() == {"api", "web"}

    # What a process that goes on running has logged of its visitors stays off the pull request.
    world.get(f"{urls['web']}/?token=hush")
    assert "token=hush" in world.cli("logs", name, "--process", "web").stdout
    pull.push({"api/fault": "The new code's last words.\n"})
    world.deployed(pull, "failed")
    log = world.server.api(f"/deploys/{world.preview(pull)['deploy']['id']}/log").text
    assert "last words" in log and "hush" not in log
