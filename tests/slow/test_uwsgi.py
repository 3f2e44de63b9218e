"""A program that embeds Python, built for a Python from conda-forge."""

from tests.support.cli import Checkout
from tests.support.world import running_world

TOML = """
machine.python = "3.12"
machine.services = ["postgres"]
steps.migrate = "psql $DATABASE_URL -c 'create table t as select 1'"
steps.install = "uv venv && uv pip install uwsgi==2.0.26"
processes.web = { run = ".venv/bin/uwsgi --http-socket :$PORT --module app", port = 8000 }
"""
APP = """
import sqlite3, ssl, sys

def application(_, start):
    start("200 OK", [])
    return [b"%d.%d" % sys.version_info[:2]]
"""


def test_uwsgi_builds_and_serves(tmp_path):
    checkout = Checkout(tmp_path / "embedded")
    checkout.commit({"previewer.toml": TOML, "app.py": APP})
    with running_world(tmp_path, {"node.runtime": "gvisor"}) as world:
        url = world.cli.json("up", checkout.path)["url"]
        assert world.server.request("GET", url).text == "3.12"
