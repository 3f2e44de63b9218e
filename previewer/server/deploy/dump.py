"""Seed data that the operator supplies. The step `seed` finds it at $PREVIEW_DUMP."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from previewer.common.config.settings import Settings
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.store.masked_dumps import MaskedDump

DUMP_VARIABLE = "PREVIEW_DUMP"
GUEST_FOLDER = "/var/tmp/previewer-dump"


@dataclass(frozen=True)
class Dump:
    file: Path
    modified: float
    # Set if the file is the result of masking.
    masked: MaskedDump | None = None

    @property
    def guest_path(self) -> str:
        """The dump's path in the guest. A new dump has a new path, and so is a new input."""
        return f"{GUEST_FOLDER}/{self.modified:.3f}/{self.file.name}"

    def check_masked(self) -> None:
        """Raise, with the cause, if the dump is to be masked and no good result exists."""
        if self.masked and not self.modified:
            why = self.masked.status().error or "It is still being masked."
            hint = "The operator sees it in `previewer dump ls`. Redeploy once it is ready."
            raise DeployFailed(f"There is no masked dump to seed from. {why}", hint)


def find_dump(settings: Settings, full_name: str) -> Dump | None:
    if (named := settings.dump_for(full_name)) is None:
        return None
    masked = MaskedDump.of(settings.state_dir, named)
    file = masked.file if masked else named.file
    # A missing file must stop only a deploy that needs the dump.
    with suppress(OSError):
        return Dump(file, file.stat().st_mtime, masked)
    return Dump(file, 0, masked)
