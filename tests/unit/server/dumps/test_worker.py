"""The worker on real files, with a stand-in for the scratch machines."""

import hashlib
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest

from previewer.common.config.settings import Settings
from previewer.common.errors import Unavailable
from previewer.server.dumps import worker
from previewer.server.dumps.listing import count_behind, list_dumps
from previewer.server.model import now
from previewer.server.store.masked_dumps import MaskedDump

KEEP, HIDE = 'tables.t.a = "keep"', 'tables.t.a = "null"'


class Killed(BaseException):
    pass


class Host:
    """The operator's files and a worker. Its masker writes the dump's text and the one rule."""

    def __init__(self, folder):
        named = {"file": folder / "shop.dump", "mask": folder / "mask.toml"}
        self.settings = Settings(state_dir=folder / "state", dumps={"acme/shop": named})
        self.dump = MaskedDump.of(self.settings.state_dir, self.settings.dumps["acme/shop"])
        self.dump.source.write_text("monday")
        self.dump.mask.write_text(KEEP)
        self.runs, self.bases, self.meanwhile = 0, [], lambda: None
        self.start()

    def start(self, means="10 GiB", patterns=("acme/shop",)):
        key, self.queued = self.dump.folder.name, set()
        self.worker = worker.MaskingWorker(
            dumps={key: self.dump},
            patterns={key: patterns},
            means=means,
            folder=self.dump.folder.parent,
            backend=SimpleNamespace(machines=list),
            vault=SimpleNamespace(digest=lambda data: hashlib.sha256(data).hexdigest()),
            machines=self,
            queue=self.queued,
            on_rules_changed=lambda _: self.bases.append("dropped"),
            on_made=lambda _: self.bases.append("rebuilt"),
        )
        self.worker.follow_settings()

    def settle(self):
        """Let the worker look twice, and return the dump's state and what previews get."""
        self.worker.watch()
        self.worker.watch()
        while self.queued:
            self.worker.reconcile(self.queued.pop())
        text = self.dump.file.read_text() if self.dump.file.exists() else None
        return list_dumps(self.settings)[0]["state"], text

    def open_dump(self, path):
        return path.open("rb")

    @contextmanager
    def session(self, is_cancelled):
        self.runs += 1
        yield self

    def describe(self, source):
        return source.read()

    def mask(self, schema, rules, name, key, write, report):
        write(schema + b" " + rules["t"]["a"].name.encode())
        self.meanwhile()
        return 1


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    assert host.settle() == ("ready", "monday keep")
    host.runs, host.bases = 0, []
    return host


def test_a_pair_is_masked_once(host):
    host.dump.mask.write_text(f"# A comment.\n{KEEP}")
    host.start()
    assert host.settle() == ("ready", "monday keep") and (host.runs, host.bases) == (0, [])


def test_bases_follow_a_new_dump_and_are_dropped_for_new_rules(host):
    host.dump.source.write_text("tuesday")
    assert host.settle() == ("ready", "tuesday keep") and host.bases == ["rebuilt"]
    host.dump.mask.write_text(f"{HIDE}\n")
    assert host.settle() == ("ready", "tuesday null") and host.bases[1:] == ["dropped", "rebuilt"]


def test_the_last_good_dump_serves_and_is_stale_until_the_files_are_mended(host):
    host.dump.mask.write_text('tables.t.a = "emial"')
    assert host.settle() == ("stale", "monday keep") and count_behind(host.settings) == 1
    host.dump.mask.write_text(KEEP)
    assert host.settle() == ("ready", "monday keep") and count_behind(host.settings) == 0


def test_masking_that_kills_the_server_is_given_up_until_the_limits_change(host):
    host.dump.source.write_text("tuesday")
    host.meanwhile = raising(Killed)
    for _ in range(worker.BACKOFF.tries):
        with pytest.raises(Killed):
            host.settle()
        host.start()
    assert host.settle() == ("stale", "monday keep")
    host.meanwhile = lambda: None
    host.start()
    assert host.settle() == ("stale", "monday keep") and host.runs == 4
    host.start(means="20 GiB")
    assert host.settle() == ("ready", "tuesday keep")


def test_a_fault_of_the_machine_is_tried_four_times(host, monkeypatch):
    host.dump.source.write_text("tuesday")
    host.meanwhile = raising(Unavailable("It broke."))
    assert host.settle() == host.settle() == ("masking", "monday keep") and host.runs == 1
    for hours in range(1, 6):
        monkeypatch.setattr(worker, "now", lambda hours=hours: now() + timedelta(hours=hours))
        host.settle()
    assert host.settle() == ("stale", "monday keep") and host.runs == 4


def test_nothing_is_served_of_a_file_that_changed_meanwhile(host):
    host.dump.source.write_text("tues")
    host.meanwhile = lambda: host.dump.source.write_text("tuesday")
    assert host.settle() == ("masking", "monday keep")
    host.meanwhile = lambda: None
    assert host.settle() == ("ready", "tuesday keep")


def test_a_result_that_a_kill_left_unrecorded_does_not_pass_for_the_earlier(host, monkeypatch):
    host.dump.mask.write_text(f"{HIDE}\n")
    host.settle()
    host.dump.mask.write_text(KEEP)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(worker, "Result", raising(Killed))
        host.settle()
    host.dump.mask.write_text(f"{HIDE}\n")
    host.start()
    assert host.settle() == ("ready", "monday null")


def test_a_repository_that_joins_a_masked_dump_loses_its_earlier_bases(host):
    host.start(patterns=("acme/blog", "acme/shop"))
    assert host.settle() == ("ready", "monday keep")
    assert (host.runs, host.bases) == (0, ["dropped", "rebuilt"])
