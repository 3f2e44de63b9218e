"""Real dumps with planted values, and the real masker on this host's database servers."""

import io
import subprocess

from previewer.server.dumps.rules import parse_rules
from previewer.server.dumps.session import MaskerSession
from tests.support.cli import NOTES

SAMPLES = NOTES.with_name("masking")
PLANTED = b"PLANTED"
KEY = bytes(32)


def mask_file(engine):
    text = (SAMPLES / "mask.toml").read_text()
    return text if engine == "postgres" else text.replace("shop.Orders", "Orders")


def make_dump(server, engine, script=None, options=()):
    server.load(script or (SAMPLES / f"{engine}.sql").read_text())
    command = ["pg_dump", "-Upreview"] if engine == "postgres" else ["mariadb-dump"]
    return subprocess.check_output([*command, *options, "app"], env=server.variables)


class LocalMasker:
    """`said` is all that the masker has printed."""

    def __init__(self, server, folder):
        self.said, self._variables = b"", server.variables
        self._session = MaskerSession(self._shell, str(folder), services=None)

    def describe(self, dump):
        return self._session.describe(io.BytesIO(dump))

    def mask(self, dump, rules, key=KEY):
        output, parsed = io.BytesIO(), parse_rules(rules.encode(), "mask.toml")
        self._session.mask(self.describe(dump), parsed, "mask.toml", key, output.write)
        return output.getvalue()

    def _shell(self, command, output, stdin):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": self._variables}
        done = subprocess.run(["sh", "-c", command], input=stdin.read(), **options)
        self.said += done.stdout
        output(done.stdout)
        return done.returncode
