"""The node that `serve` starts for itself when it is given none."""

import logging
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from previewer.common.errors import PreviewerError, Unsupported
from previewer.server.machines.backend import Backend

log = logging.getLogger(__name__)

RESTART_SECONDS = 1.0
STOP_SECONDS = 45
START_SECONDS = 10


@contextmanager
def local_node(command: Sequence[str]) -> Iterator[None]:
    """Keep a node's process running during the block, and never longer than the server runs.

    Machines outlive both processes.
    """
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(command, stopping), name="local-node")
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def await_node(backend: Backend) -> None:
    """Wait briefly for a node that starts beside the server.

    Work that began without the node would log warnings.
    """
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(PreviewerError):
            backend.info()
            return
        time.sleep(0.05)


def _supervise(command: Sequence[str], stopping: threading.Event) -> None:
    while not stopping.is_set():
        # The node has its own session, so that Ctrl-C lets the server finish with it first.
        node = subprocess.Popen(
            ["setpriv", "--pdeathsig", "TERM", "--", *command],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        while node.poll() is None and not stopping.wait(0.2):
            pass
        if node.returncode is None:
            node.terminate()
            with suppress(subprocess.TimeoutExpired):
                node.wait(STOP_SECONDS)
            node.kill()
            node.wait()
        elif node.returncode == Unsupported.exit_status:
            log.error("the node cannot run on this host, and is not started again")
            return
        else:
            log.error("the node ended and will be started again", extra={"status": node.returncode})
            stopping.wait(RESTART_SECONDS)
