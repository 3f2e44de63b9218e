"""A busy guest is saved and resumed many times, and must keep its memory, its disk and its ports.

It is saved while it forks, writes, and serves connections from inside and from the node, since a
save goes wrong only at rare moments. PREVIEWER_TEST_RESUMES sets the number of times.
"""

import os
import random
import threading
import time
from contextlib import closing, suppress

import pytest

from previewer.common.errors import PreviewerError
from previewer.common.protocol import GIB, MIB, Shape
from tests.support.contract import assert_resumed
from tests.support.node import Guest, running_node

RESUMES = int(os.environ.get("PREVIEWER_TEST_RESUMES", "200"))
SHAPE = Shape(image="minimal", cpus=2, memory=256 * MIB, disk=3 * GIB)
PORT = 8000
# It answers with the number of its rounds, for as long as each round reads back what it wrote.
BUSY = f"""
import asyncio, os, subprocess
rounds = 0
def work():
    global rounds
    while True:
        with open("/app/file", "wb") as file:
            file.write(data := os.urandom(1 << 18))
            os.fsync(file.fileno())
        if subprocess.check_output(["cat", "/app/file"]) != data:
            os._exit(1)
        rounds += 1
async def answer(reader, writer):
    writer.write(b"%d" % rounds)
    writer.close()
async def main():
    await asyncio.start_server(answer, "127.0.0.1", {PORT})
    await asyncio.to_thread(work)
asyncio.run(main())
"""


def rounds_of(node, guest):
    with closing(node.client.dial(guest.id, PORT)) as connection:
        connection.settimeout(20)
        return int(connection.recv(20))


def visit(node, guest, done):
    while not done.wait(0.005):
        with suppress(PreviewerError, OSError, ValueError):
            rounds_of(node, guest)


@pytest.mark.parametrize("runtime", ["microvm", "gvisor"])
def test_a_busy_guest_goes_on_after_every_resume(tmp_path, runtime):
    chance = random.Random(1)
    with running_node(tmp_path, runtime=runtime) as node:
        guest = Guest(node.client, "one", node.client.template(SHAPE, print).id)
        guest.create()
        guest.run(f"cat >/app/busy.py <<'END'{BUSY}END\nsetsid -f python3 /app/busy.py &>/dev/null")
        guest.run(f"until : </dev/tcp/127.0.0.1/{PORT}; do sleep 1; done")
        first = rounds_of(node, guest)
        for number in range(RESUMES):
            visitor = threading.Thread(target=visit, args=(node, guest, done := threading.Event()))
            visitor.start()
            try:
                time.sleep(chance.random() / 4)
                node.client.capture(guest.id, saved := f"saved-{number}")
                done.set()
                assert_resumed(node.client.restore(guest.id, saved))
                last = rounds_of(node, guest)
            except BaseException:
                print(f"In resume {number}:\n{node.client.console(guest.id)}")
                raise
            finally:
                done.set()
                visitor.join()
            node.client.remove_snapshot(saved)
        assert last > first + RESUMES / 4
        assert "relay" not in node.log.read_text()
