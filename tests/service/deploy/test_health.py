"""When the wait for a process ends early, against a real server on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server.deploy import health
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline, DeployFailed
from tests.support.records import preview, project


@pytest.fixture
def app(monkeypatch):
    """It gives each of its `answers` once, and then 200. None is a closed port."""
    monkeypatch.setattr(health, "STEADY_SECONDS", 0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(app.status)
            self.end_headers()

    def dial(machine, port):
        app.status = app.answers.pop(0) if app.answers else 200
        if app.status is None:
            raise Unavailable("It is closed.")
        return socket.create_connection(server.server_address)

    def wait(*answers, examine=lambda name, fault: None, api=None, **process):
        app.answers, plain = list(answers), project()
        web = plain.processes["web"].model_copy(update=process)
        more = {"api": web.model_copy(update={"run": None, "path": api})} if api else {}
        wanted = plain.model_copy(update={"processes": {"web": web} | more})
        health.await_health(
            Settings(), app, Instance.of(preview()), wanted, Deadline(), abs, examine
        )
        return app.status

    app = SimpleNamespace(dial=dial, wait=wait)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield app
        server.shutdown()


def condemn(name, fault):
    return DeployFailed(f"{name} is beyond help.")


def test_a_verdict_stands_only_if_the_fault_outlasts_the_examination(app):
    assert app.wait(None, None, examine=condemn) == 200
    with pytest.raises(DeployFailed, match="web is beyond help"):
        app.wait(None, None, None, examine=condemn)


@pytest.mark.parametrize("status", [403, 502, 503])
def test_what_a_proxy_answers_while_its_app_starts_is_waited_out(app, status):
    assert app.wait(*[status] * 10) == 200


@pytest.mark.parametrize("status", [400, 403, 404])
def test_an_api_behind_a_front_end_may_refuse_a_visitor(app, status):
    assert app.wait(200, status, api="/api") == status


def test_a_front_end_whose_api_does_not_answer_is_not_healthy(app):
    with pytest.raises(DeployFailed, match="api is beyond help"):
        app.wait(200, *[500] * 10, api="/api", examine=condemn)


def test_a_steady_refusal_fails_unless_the_timeout_was_raised(app):
    with pytest.raises(DeployFailed, match="answered 400"):
        app.wait(*[400] * 10)
    assert app.wait(*[400] * 10, health_timeout=2 * health.HEALTH_TIMEOUT) == 200
