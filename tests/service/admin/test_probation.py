"""Until an upgrade is finished, the new release changes nothing that the old one would read."""

import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from previewer.admin import upgrade_check
from previewer.admin.demo.installation import free_port
from previewer.common.config.settings import Settings
from previewer.server.gateway import sockets
from tests.support.release import RELEASES


@pytest.fixture
def settings(tmp_path):
    settings = Settings(state_dir=tmp_path, listen=f"127.0.0.1:{free_port()}")
    with closing(sqlite3.connect(tmp_path / "previewer.db")) as database:
        database.executescript((RELEASES / "0.1/previewer.sql").read_text())
    settings.upgrade_pending_file.touch()
    return settings


@pytest.fixture
def on_probation(settings, tmp_path, monkeypatch):
    """Yield a function that begins a probation, and returns one that finishes it."""

    def begin():
        running = threads.submit(upgrade_check.serve_upgrade_check, settings)
        assert manager.recv(100).startswith(b"FDSTORE=1")
        assert manager.recv(100) == b"STATUS=on probation"
        return lambda: (settings.upgrade_pending_file.unlink(), running.result())

    monkeypatch.setenv("NOTIFY_SOCKET", address := str(tmp_path / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address)
        manager.settimeout(30)
        with ThreadPoolExecutor() as threads:
            yield begin
            settings.upgrade_pending_file.unlink(missing_ok=True)
        sockets.close_kept()


def test_a_request_waits_for_the_next_server_and_the_database_is_left_alone(settings, on_probation):
    before = (settings.state_dir / "previewer.db").read_bytes()
    finish = on_probation()
    with socket.create_connection(("127.0.0.1", settings.listen_port)) as visitor:
        visitor.sendall(b"POST")
        finish()
        (listener,) = sockets.listening_sockets(settings)
        with listener, listener.accept()[0] as accepted:
            assert accepted.recv(10) == b"POST"
    assert (settings.state_dir / "previewer.db").read_bytes() == before


def test_requests_are_refused_once_the_upgrade_counts_as_cut_off(
    settings, on_probation, monkeypatch
):
    monkeypatch.setattr(upgrade_check, "HOLD_SECONDS", 0)
    on_probation()
    answer = httpx.get(f"http://{settings.listen}/healthz", trust_env=False)
    assert answer.status_code == 503 and "host install" in answer.text
