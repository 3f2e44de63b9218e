"""What `doctor` says of backups: their place, their password, and the last one."""

import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from previewer.admin.backup import exposed, legacy
from previewer.admin.backup.password import CONFIRMATION, HOW_TO_CONFIRM, Password
from previewer.admin.backup.restic import require_restic
from previewer.admin.backup.separation import check_apart
from previewer.admin.backup.target import is_made
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.common.findings import Finding
from previewer.server.model import now
from previewer.server.store.last_backup import LastBackup, last_backup

OLD_BACKUP = timedelta(days=8)
_PASSWORD = "backup password"


def examine_backups(settings: Settings, password: Password) -> Iterator[Finding]:
    place = settings.backup.place
    folder = Path(place) if place and not place.startswith("s3:") else None
    if fault := _fault_of_place(settings, folder):
        yield fault
    elif place:
        yield Finding("backups", "ok", "backup.place is set, and restic is installed")
    try:
        last = last_backup(settings.state_dir)
        yield _password(password, place, folder, is_used=last is not None)
    except PermissionError:
        yield Finding(_PASSWORD, "warn", "only root can check it", "Run this with sudo.")
        return
    yield _last(last, is_scheduled=bool(place))


def _fault_of_place(settings: Settings, folder: Path | None) -> Finding | None:
    """Check restic and backup.place. This never fails, since previews run without backups."""
    try:
        require_restic()
    except PreviewerError as error:
        return Finding("backups", "warn", error.message, error.hint)
    for holder in (settings.state_dir, settings.node_dir):
        if folder and folder.resolve().is_relative_to(holder.resolve()):
            return Finding(
                "backups",
                "warn",
                f"backup.place is inside {holder}, so the backups would be lost or purged with it",
                "Move them to another disk, and change backup.place.",
            )
    if folder and os.access(folder, os.X_OK) and (exposed.is_in(folder) or legacy.is_in(folder)):
        return Finding(
            "backups",
            "warn",
            f"{folder} has backups from an earlier release, which whoever has it can read",
            "They expire as new ones are made. `previewer backups rm` deletes them now.",
        )
    return None


def _password(
    password: Password, place: str | None, folder: Path | None, *, is_used: bool
) -> Finding:
    file = password.file
    if os.access(file, os.F_OK) and not os.access(file, os.R_OK):
        # The admin's page runs this check as the server's user, who may not read the file.
        is_kept = bool(password.named) or (password.folder / CONFIRMATION).exists()
        return _copy(file, is_kept=is_kept, is_used=is_used)
    try:
        if folder:
            check_apart(folder, password)
        if password.is_missing and (
            is_made(exposed.current_repository(folder)) if folder else place and is_used
        ):
            remedy = "Put it back from your copy. Without it, back up to a new place."
            return Finding(_PASSWORD, "fail", f"{file} is gone, and {place} needs it", remedy)
        if password.is_missing:
            return Finding(_PASSWORD, "ok", f"the next backup makes one, in {file}")
        password.read()
    except PreviewerError as error:
        return Finding(_PASSWORD, "fail" if folder else "warn", error.message, error.hint)
    return _copy(file, is_kept=not password.needs_copy, is_used=is_used)


def _copy(file: Path, *, is_kept: bool, is_used: bool) -> Finding:
    """Report whether the password is known to have a copy elsewhere."""
    if is_kept:
        return Finding(_PASSWORD, "ok", f"it is in {file}, and you keep a copy")
    if not is_used:
        return Finding(_PASSWORD, "warn", f"no copy of {file} is confirmed", HOW_TO_CONFIRM)
    detail = f"no copy of {file} is confirmed, and without it the backups cannot be recovered"
    return Finding(_PASSWORD, "fail", detail, HOW_TO_CONFIRM)


def _last(backup: LastBackup | None, *, is_scheduled: bool) -> Finding:
    remedy = (
        "See `systemctl list-timers previewer-backup` and `journalctl -u previewer-backup`."
        if is_scheduled
        else "None is scheduled. Set backup.place, and run `previewer host install`."
    )
    if backup is None:
        return Finding("last backup", "warn", "none has been made yet", remedy)
    if not backup.whole or backup.at < now() - OLD_BACKUP:
        state = "old" if backup.whole else "not whole"
        return Finding("last backup", "warn", f"that of {backup.at:%F %R} UTC is {state}", remedy)
    return Finding("last backup", "ok", f"it was made at {backup.at:%F %R} UTC")
