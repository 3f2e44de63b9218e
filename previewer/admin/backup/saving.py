"""Making a backup: the server's state, images, an archive of each node, and last the manifest."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from previewer.admin.backup import Say, exposed
from previewer.admin.backup.catalog import Catalog, read_catalog, readable
from previewer.admin.backup.comparison import Later, compare
from previewer.admin.backup.contents import Contents
from previewer.admin.backup.draft import Draft, Records
from previewer.admin.backup.entry import Backup, Unreadable
from previewer.admin.backup.holding import hold_consistently, holding
from previewer.admin.backup.manifest import Lineage, Manifest, gaps, write_manifest
from previewer.admin.backup.nodes import reaching
from previewer.admin.backup.restic import Restic, ResticFailed
from previewer.admin.backup.retention import drop, last_resort, replaced
from previewer.admin.backup.state import (
    DATABASE,
    check_state,
    copy_database,
    pack_state,
    read_secrets_key,
    reopened,
)
from previewer.admin.backup.target import LOCK, Target, locked
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError
from previewer.server.machines.installation import find_installation_id
from previewer.server.model import now
from previewer.server.store import Store
from previewer.server.store.last_backup import LastBackup, note_backup


class Incomplete(PreviewerError):
    """The error for a backup that was written and can be recovered, but lacks something."""


def back_up(settings: Settings, target: Target, say: Say, *, accept_loss: bool = False) -> Manifest:
    """Make a backup, and delete those that it replaces. Raise `Incomplete` if it is not whole.

    With `accept_loss`, it covers the installation's earlier backups whatever they have.
    """
    state = settings.state_dir
    check_state(state)
    installation = find_installation_id(state)
    with locked(state / LOCK, say), target.writing(say, installation) as (restic, snapshots):
        catalog = read_catalog(restic, snapshots, target.folder)
        own = [each for each in readable(catalog) if each.may_be_of(installation)]
        draft = _start_draft(restic, snapshots, target, own, say)
        manifest = _store_parts(settings, installation, draft, own, say)
        if accept_loss:
            for line in _losses(manifest, own):
                say(f"{line} That loss is accepted")
            manifest.lineage = Lineage(covers=[each.id for each in own])
        id = write_manifest(restic, snapshots, manifest)
        is_whole = not (manifest.skipped or manifest.lineage.lacks)
        note_backup(
            state, LastBackup(at=manifest.created_at, previews=manifest.previews, whole=is_whole)
        )
        new = Backup(id, manifest, installation, manifest.contents, manifest.lineage)
        stored = snapshots | {part: [restic.owner] for part in draft.stored}
        _prune(restic, target, stored, new, catalog, settings.backup.keep, say)
    if not is_whole:
        raise _incomplete(target, manifest, own)
    return manifest


def _start_draft(
    restic: Restic, snapshots: Mapping[str, list[str]], target: Target, own: list[Backup], say: Say
) -> Draft:
    """Base a draft on the installation's last backup, in whichever repository that is."""
    for each in own:
        if not isinstance(each.manifest, Manifest):
            continue
        if not (each.is_exposed and target.folder):
            return Draft(restic, each.manifest, snapshots, say)
        say(f"Backups go under a new key from now on, into {target.folder / exposed.SUCCESSOR}")
        source = exposed.open_in(target.folder)
        return Draft(restic, each.manifest, source.snapshots(), say, source)
    return Draft(restic, None, snapshots, say)


def _store_parts(
    settings: Settings, installation: str | None, draft: Draft, earlier: list[Backup], say: Say
) -> Manifest:
    state = settings.state_dir
    with ExitStack() as stack:
        with TemporaryDirectory(prefix="previewer-") as scratch:
            copy = Path(scratch, DATABASE)
            with closing(copy_database(state, copy)) as store:
                nodes = stack.enter_context(reaching(settings, store.members.all()))
            holdings = stack.enter_context(holding(nodes))
            say("Taking snapshots")
            hold_consistently(settings, holdings, copy)
            created_at = now()
            with closing(Store(copy)) as store:
                records = Records.of(store)
            # From here on the copy has no name, so a backup that is killed leaves none behind.
            database = stack.enter_context(copy.open("rb"))
        # The state is stored first, while the keys and commits are those that the database knows.
        say("Storing the server's state")
        key = read_secrets_key(state)
        part = draft.restic.store("state", partial(pack_state, state, database))
        for each in holdings:
            draft.add(each)
        skipped = draft.fill_gaps(holdings, records)
        items = {item for each in draft.archives for item in each.items}
        with reopened(database) as store:
            contents = Contents.of(store, items, key)
            lineage = compare(Later(installation, created_at, store, items, contents), earlier)
    if contents.orphans:
        say(f"It has {len(contents.orphans)} orphans, which `previewer orphans` lists")
    return Manifest(
        created_at=created_at,
        installation=installation,
        previews=records.previews,
        state=part,
        images={hash: draft.images[hash] for each in draft.archives for hash in each.images},
        archives=draft.archives,
        skipped=skipped,
        contents=contents,
        lineage=lineage,
    )


def _prune(
    restic: Restic,
    target: Target,
    snapshots: Mapping[str, list[str]],
    new: Backup,
    earlier: Catalog,
    keep: int,
    say: Say,
) -> None:
    remedy = "`previewer backups rm` deletes"
    if count := sum(not each.may_be_of(new.installation) for each in readable(earlier)):
        say(f"{count} backups here are another installation's, and are kept. {remedy} them")
    for each in earlier:
        if isinstance(each, Unreadable):
            say(f"The backup {each.id} is kept, with all it may need. {each.reason} {remedy} it")
        elif each.is_damaged:
            say(f"The backup {each} is damaged. {remedy} it")
    catalog = [new, *earlier]
    ids = replaced(readable(catalog), new.installation, keep)
    resort = last_resort(readable(earlier), new.installation)
    if resort and resort.id in ids and target.password.needs_copy:
        say(f"The backup {resort} stays until a copy of the new password is confirmed")
        ids.remove(resort.id)
    try:
        drop(restic, target.folder, snapshots, catalog, ids)
    except ResticFailed as error:
        say(f"The backup is stored, but an earlier one still takes room. {error.message}")
    if count := sum(each.is_exposed and each.id not in ids for each in readable(earlier)):
        say(f"Whoever has the folder can still read {count} earlier backups. {remedy} them")
    elif target.folder and exposed.is_in(target.folder):
        say(f"{target.folder} keeps its earlier repository, which has other snapshots")


def _losses(manifest: Manifest, earlier: list[Backup]) -> list[str]:
    """Return a sentence for each different loss, with the newest backup that has what was lost."""
    holders: dict[str, Backup] = {}
    for each in earlier:
        if lacks := manifest.lineage.lacks.get(each.id):
            holders.setdefault(", ".join(lacks), each)
    return [f"It lacks what the backup {each} has: {lacks}." for lacks, each in holders.items()]


def _incomplete(target: Target, manifest: Manifest, earlier: list[Backup]) -> Incomplete:
    losses, hints = _losses(manifest, earlier), ["All else is stored, and can be recovered."]
    if manifest.skipped:
        hints.append("Bring back, restore, reset or remove what was skipped, and back up again.")
    if losses:
        hints.append(
            "Earlier backups that have more are kept. If the database or a node's disk was lost, "
            "see docs/operators/operations.md. If what they have is no longer needed, run "
            "`previewer backup --accept-loss` once."
        )
    lines = [f"The backup in {target.name} is not whole.", *gaps(manifest.skipped), *losses]
    return Incomplete("\n".join(lines), " ".join(hints))
