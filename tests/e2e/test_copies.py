"""`previewer test` and the action's `copy`, on real machines."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from previewer.server.model import is_scratch
from tests.support.browser import chromium
from tests.support.cli import NOTES_TOML
from tests.support.notes import write_note
from tests.support.visitor import local_client

# Saves a note as a browser does, prints the notes, and fails in the shard that it is given.
SUITE = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.notes import write_note
from tests.support.visitor import local_client
url, shard = os.environ["PREVIEW_URL"], os.environ["PREVIEW_SHARD"]
with local_client(headers={{"X-Previewer-Token": os.environ["PREVIEW_TOKEN"]}}) as client:
    write_note(client, url, f"shard {{shard}}")
    print(client.get(f"{{url}}/notes").text)
sys.exit(3 if [shard] == sys.argv[1:] else 0)
"""
BEFORE = ["seeded", "a reviewer's"]
# A shell's background command ignores Ctrl-C.
WAITING = ("sh", "-c", 'sleep 600 & echo "$PREVIEW_URL $$"; wait')


@pytest.fixture
def preview(world):
    found = world.deployed(world.open({}))
    world.write(found["url"], "a reviewer's")
    return found


def run_suite(world, preview, *options, failing=()):
    arguments = ("test", preview["name"], *options, "--", sys.executable, "-c", SUITE, *failing)
    with world.cli.start(*arguments) as process:
        output = process.communicate(timeout=300)[0]
    print(output)
    seen = re.findall(r"^(?:\[(\d/\d)\] )?(\[.*\])$", output, re.M)
    return process.returncode, {shard: json.loads(notes) for shard, notes in seen}, output


def copies(host):
    return [each for each in host.node.machines() if is_scratch(each.id)]


def test_shards_have_their_own_data_and_a_failed_one_is_kept(world, host, preview):
    status, seen, output = run_suite(world, preview, "--copies", "2", failing=["2/2"])
    assert status == 3 and not copies(host)
    assert seen == {shard: [*BEFORE, f"shard {shard}"] for shard in ("1/2", "2/2")}
    assert world.notes(preview["url"]) == BEFORE
    (link,) = re.findall(r"checkpoint failed-test: (\S+)", output)
    token = {"X-Previewer-Token": world.server.environment["PREVIEWER_TOKEN"]}
    with local_client(headers=token, timeout=60) as client:
        assert client.get(f"{link}?next=/notes").json() == [*BEFORE, "shard 2/2"]

    status, seen, _ = run_suite(world, preview, "--from", "failed-test")
    assert (status, seen) == (0, {"": [*BEFORE, "shard 2/2", "shard 1/1"]})
    status, seen, _ = run_suite(world, preview, "--fresh", "--copies", "2")
    assert (status, seen) == (0, {shard: ["seeded", f"shard {shard}"] for shard in ("1/2", "2/2")})
    assert world.notes(preview["url"]) == BEFORE


@pytest.mark.parametrize("cause", ["interrupt", "restart"])
def test_a_run_that_is_cut_short_leaves_no_copy_process_or_checkpoint(world, host, preview, cause):
    with world.cli.start("test", preview["name"], "--", *WAITING) as process:
        url, pid = next(line for line in process.stdout if line.startswith("http")).split()
        assert world.notes(url) == BEFORE
        if cause == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            world.server.stop()
            world.server.start()
        # The output ends only once `sleep` has ended too.
        output = process.communicate(timeout=120)[0]
    assert process.returncode == (130 if cause == "interrupt" else 1), output
    assert cause == "interrupt" or "ended before its command did" in output
    assert not Path(f"/proc/{pid}").exists()
    world.wait_for("the copy to go", lambda: not copies(host), 60)
    assert world.server.request("GET", url).status_code == 410
    assert world.server.api(f"/previews/{preview['name']}/checkpoints").json() == []


def test_a_job_gets_a_private_copy_with_no_stored_token(world, host):
    pull = world.open({"previewer.toml": f'preview.access = "collaborators"\n{NOTES_TOML}'})
    run = world.actions.run(world.server, pull, "pull_request", {"copy": "true"})
    assert run.status == 0 and f"::add-mask::{run.token}" in run.log, run.log
    assert world.server.request("GET", run.url).status_code == 401
    with local_client(headers={"X-Previewer-Token": run.token}) as client:
        write_note(client, run.url, "by the job")
        assert client.get(world.preview(pull)["url"]).status_code == 401
    with chromium() as new_page:
        page = new_page()
        page.goto(f"{run.url}/.previewer/enter?token={run.token}&next=/notes")
        assert "by the job" in page.content()

    end = world.actions.run(
        world.server, pull, "pull_request", {"end": run.copy}, job_status="failure"
    )
    assert end.status == 0 and not copies(host)
    assert end.checkpoint == f"{world.preview(pull)['url']}/.previewer/at/failed-test"
    assert end.checkpoint in end.log
    world.comment(pull, "failed-test", "after a failed test")
