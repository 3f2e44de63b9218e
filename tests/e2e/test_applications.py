"""What real applications need besides one process: more of them, submodules, and seed data."""

import re

from previewer.demo.github_git import files_in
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
    repo = world.github.create_repository(
        "acme/dumped", {**files_in(NOTES), "previewer.toml": None}
    )
    address = f"../{library.full_name.partition('/')[2]}.git"
    repo.link("topic", lib=(address, first))
    pull = world.open(TRACKED | {"previewer.toml": toml, "a.bin": repo.pointer(b"large")}, repo)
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
