"""Real dumps with planted values, and the real masker on this host's database servers."""

import io
import os
import subprocess
from contextlib import suppress

from previewer.server.dumps.rules import parse_rules
from previewer.server.dumps.session import MaskerSession
from tests.support.cli import NOTES

SAMPLES = NOTES.with_name("masking")
PLANTED = b"PLANTED"
KEY = bytes(32)
CHUNK = 8 << 20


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


def listed(world, engine):
    dumps = world.server.api("/dumps").json()
    return next(each for each in dumps if each["repository"] == f"acme/{engine}")


def reaches(world, engine, **expected):
    def look():
        return expected.items() <= (now := listed(world, engine)).items() and now

    return world.wait_for(f"the dump to be {expected}", look, 600)


def contains(path, text):
    """Only a file's blocks are read, since disks and the storage's image are mostly holes."""
    with suppress(OSError), path.open("rb") as file:
        end = 0
        while True:
            # This raises after the last block.
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            for at in range(start, end, CHUNK):
                if text in os.pread(file.fileno(), min(CHUNK, end - at) + len(text), at):
                    return True
    return False


def files_with_planted_values(world):
    """The server's files, its log, and the node's storage with its free blocks."""
    os.sync()
    files = [world.server.log, *world.server.state_dir.rglob("*")]
    in_storage = [each for each in files if each.is_mount()]
    files = [each for each in files if not any(each.is_relative_to(one) for one in in_storage)]
    return [each for each in files if each.is_file() and contains(each, PLANTED)]
