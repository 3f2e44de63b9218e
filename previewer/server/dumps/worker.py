"""The one worker that keeps each masked dump up to date with the operator's two files."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import IO

from previewer.common.errors import Invalid, PreviewerError, explain
from previewer.server.dumps.machine import MaskingMachines
from previewer.server.dumps.rules import Rules, read_rules
from previewer.server.machines.backend import Backend
from previewer.server.model import now
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.deadline import DeployFailed, Unwanted
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store.masked_dumps import MaskedDump, Result
from previewer.server.store.vault import Vault

log = logging.getLogger(__name__)

# How often the files are looked at. They must be the same twice, or may still be being written.
WATCH = timedelta(seconds=2)
BACKOFF = Backoff.of(10, 60, 300)
TRY_AGAIN = "To try again, touch the mask file."


@dataclass(frozen=True, kw_only=True)
class MaskingWorker:
    # By their folders' names, which are the queue's keys.
    dumps: Mapping[str, MaskedDump]
    # For each of those keys, the patterns of the repositories that get it.
    patterns: Mapping[str, tuple[str, ...]]
    # A text that changes with all that can mend a failure, besides the two files.
    means: str
    folder: Path
    backend: Backend
    vault: Vault
    machines: MaskingMachines
    queue: WorkQueue
    # Called when no base that was seeded until now may stay, and when a dump has been made.
    on_rules_changed: Callable[[MaskedDump], None]
    on_made: Callable[[MaskedDump], None]
    _seen: dict[str, str] = field(default_factory=dict)

    def remove_unnamed(self) -> None:
        """Delete the masked dumps that the settings no longer name."""
        for each in self.folder.glob("*"):
            if each.name not in self.dumps:
                shutil.rmtree(each, ignore_errors=True)

    def follow_settings(self) -> None:
        """Act on what has changed since the server last ran."""
        for key, dump in self.dumps.items():
            status = dump.status()
            if status.result and status.patterns != self.patterns[key]:
                # A repository that is new to it may have bases with the real rows.
                self.on_rules_changed(dump)
                self.on_made(dump)
            stamp = "" if status.error and status.means != self.means else status.stamp
            # A full disk must not stop the server. The next start does this again.
            with suppress(OSError):
                dump.update(stamp=stamp, means=self.means, patterns=self.patterns[key])

    def watch(self) -> None:
        for key, dump in self.dumps.items():
            before, self._seen[key] = self._seen.get(key), dump.stamp()
            if before == self._seen[key] and dump.progress():
                self.queue.add(key)

    def reconcile(self, key: str) -> None:
        dump = self.dumps[key]
        if (stamp := dump.stamp()) != self._seen.get(key):
            return
        if (status := dump.status()).stamp != stamp:
            status = dump.update(stamp=stamp, ended=False, tries=0, retry_at=None, progress=None)
        if status.ended or (status.retry_at and status.retry_at > now()):
            return
        if status.result is None:
            # They may have been seeded while the dump had no mask file.
            self.on_rules_changed(dump)
        if status.tries >= BACKOFF.tries:
            self._end(dump, f"Masking was cut off {status.tries} times. {TRY_AGAIN}")
            return
        # The try is counted first, so that one which kills the server is not repeated for ever.
        dump.update(tries=status.tries + 1)
        try:
            self._refresh(dump, stamp, status.result)
        except Unwanted:
            dump.update(tries=status.tries, progress=None)
        except (Invalid, DeployFailed) as error:
            self._end(dump, explain(error))
        except (PreviewerError, OSError) as error:
            self._fail(dump, status.tries, error)
        else:
            self._end(dump, None)

    def _refresh(self, dump: MaskedDump, stamp: str, last: Result | None) -> None:
        rules = read_rules(dump.mask)
        with self.machines.open_dump(dump.source) as source:
            dump.update(progress="reading it")
            dump_digest = self.vault.digest(hashlib.file_digest(source, "sha256").digest())
            rules_digest = self.vault.digest(repr(_in_order(rules)).encode())
            if last and (last.dump_digest, last.rules_digest) == (dump_digest, rules_digest):
                return
            source.seek(0)
            draft = dump.folder / "masked.new"
            try:
                rows = self._mask(dump, stamp, source, rules, draft)
                if dump.stamp() != stamp:
                    raise Unwanted
                if last:
                    if last.rules_digest != rules_digest:
                        self.on_rules_changed(dump)
                    # After a kill from here on, the file must not pass for the earlier pair's.
                    unknown = {"dump_digest": "", "rules_digest": ""}
                    dump.update(result=last.model_copy(update=unknown))
                draft.replace(dump.file)
            finally:
                draft.unlink(missing_ok=True)
        result = Result(
            dump_digest=dump_digest, rules_digest=rules_digest, made_at=now(), rows=rows
        )
        dump.update(result=result)
        self.on_made(dump)

    def _mask(
        self, dump: MaskedDump, stamp: str, source: IO[bytes], rules: Rules, draft: Path
    ) -> int:
        key = bytes.fromhex(self.vault.digest(b"masking"))
        dump.update(progress="starting a scratch machine")
        with (
            self.machines.session(lambda: dump.stamp() != stamp) as masker,
            draft.open("wb") as output,
        ):
            dump.update(progress="reading its schema")
            schema = masker.describe(source)
            dump.update(progress="loading its rows")

            def report(done: int) -> None:
                # Each new text is an edit of every waiting pull request's comment.
                share = done * 4 // len(schema.tables) * 25
                text = f"{share}% of its tables are masked" if share else "masking its rows"
                dump.update(progress=text if share < 100 else "checking the result")

            def write(data: bytes) -> None:
                try:
                    output.write(data)
                except OSError as error:
                    message = f"The server cannot keep the masked dump: {error.strerror}."
                    raise Invalid(message, TRY_AGAIN) from None

            rows = masker.mask(schema, rules, dump.mask.name, key, write, report)
            output.flush()
            os.fsync(output.fileno())
        return rows

    def _fail(self, dump: MaskedDump, earlier_tries: int, error: Exception) -> None:
        """Record a failure that is no fault of the files."""
        if not self._node_answers():
            # Deploys wait for the node too, and one restart of it must not use up every try.
            dump.update(tries=earlier_tries, retry_at=now() + BACKOFF.pauses[0])
            dump.update(progress="waiting for the node")
        elif pause := BACKOFF.pause_after(earlier_tries + 1):
            log.warning("masking will be tried again", extra={"error": explain(error)})
            dump.update(retry_at=now() + pause, progress="waiting to try again")
        else:
            self._end(dump, f"{explain(error)} {TRY_AGAIN}")

    def _node_answers(self) -> bool:
        with suppress(PreviewerError):
            self.backend.machines()
            return True
        return False

    def _end(self, dump: MaskedDump, error: str | None) -> None:
        if error:
            log.warning("a dump could not be masked", extra={"error": error})
        dump.update(ended=True, error=error, progress=None, retry_at=None)


def _in_order(rules: Rules) -> object:
    """Return the rules in a form that no comment or reordering of the file changes."""
    return [(name, own and sorted(own.items())) for name, own in sorted(rules.items())]
