"""Taking a reviewer's bug report, and asking for the checkpoint that goes with it."""

from dataclasses import dataclass
from datetime import timedelta

from previewer.common.errors import Conflict, Invalid
from previewer.common.terminal import plain
from previewer.server.bug_reports.screen import Screen
from previewer.server.model import BugReport, Phase, Preview, now
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import check_command
from previewer.server.store import Store
from previewer.server.store.vault import Vault

MAX_TEXT = 4000
# The most reports that one sender may send in that time.
BURST, BURST_TIME = 5, timedelta(minutes=10)
# The most reports whose machines a preview keeps. Strangers have places of their own, so that they
# cannot take the team's.
MAX_REPORTS, MAX_OF_STRANGERS, MAX_OF_ONE_STRANGER = 10, 5, 2


@dataclass(frozen=True)
class Sender:
    name: str
    # This differs even between guests, who share a name.
    id: str
    # Whether they may report only because the preview is public.
    is_stranger: bool = False


@dataclass(frozen=True, kw_only=True)
class BugReports:
    store: Store
    vault: Vault
    previews: PreviewRecords

    def file(self, id: str, sender: Sender, text: str, screen: Screen) -> BugReport:
        store, text = self.store, plain(text).strip()
        with store.transaction():
            preview = store.previews.get(screen.preview_id)
            if earlier := store.bug_reports.last(id=id):
                sent = earlier.preview_id, earlier.author, earlier.text
                if sent == (preview.id, sender.name, text):
                    return earlier
                raise Conflict("This form has been sent before.", "Send it again for a new report.")
            self._check(preview, text)
            self._check_limits(preview, sender)
            assert preview.status.release
            session = screen.session
            report = BugReport(
                id=id,
                preview_id=preview.id,
                pull_request_id=preview.pull_request_id,
                author=sender.name,
                sender=sender.id,
                by_stranger=sender.is_stranger,
                text=text,
                label=screen.label,
                path=screen.path,
                window=screen.window,
                sealed_session=self.vault.seal(session.model_dump_json()) if session else None,
                sha=screen.sha or preview.status.release.sha,
                command_id=self.previews.command(preview, "report", by=sender.name).id,
            )
            return store.bug_reports.add(report)

    def drop_unused_sessions(self) -> None:
        """Delete the session of each report that has no machine to open it in."""
        with self.store.transaction():
            reports = (each for each in self.store.bug_reports.all() if each.sealed_session)
            unused = [each.id for each in reports if not self._has_machine(each)]
            self.store.bug_reports.update_each(unused, sealed_session=None)

    def _check(self, preview: Preview, text: str) -> None:
        if not 0 < len(text) <= MAX_TEXT:
            raise Invalid(f"A report has 1 to {MAX_TEXT} characters.", f"This has {len(text)}.")
        ended = preview.spec.removed_at or preview.spec.closed_at
        if ended or preview.status.phase not in (Phase.RUNNING, Phase.ASLEEP):
            raise Conflict(
                "The preview is not serving now, so its machine cannot be saved as you saw it.",
                "Once it is back, see whether the bug is still there.",
            )
        check_command(self.store, self.previews, preview, "report", "")

    def _check_limits(self, preview: Preview, sender: Sender) -> None:
        reports = self.store.bug_reports
        recent = reports.newest(BURST, sender=sender.id)
        if len(recent) == BURST and recent[-1].created_at > now() - BURST_TIME:
            raise Conflict(f"You have just sent {BURST} reports.", "Wait a few minutes.")
        alike = reports.all(preview_id=preview.id, by_stranger=sender.is_stranger)
        senders = [each.sender for each in alike if self._has_machine(each)]
        if not sender.is_stranger and len(senders) >= MAX_REPORTS:
            raise Conflict(
                f"This preview already keeps the machines of {MAX_REPORTS} reports.",
                "Ask a developer to remove one with `previewer checkpoint rm`.",
            )
        is_full = (
            len(senders) >= MAX_OF_STRANGERS or senders.count(sender.id) >= MAX_OF_ONE_STRANGER
        )
        if sender.is_stranger and is_full:
            raise Conflict(
                f"A preview keeps {MAX_OF_STRANGERS} reports from people outside its team, and "
                f"{MAX_OF_ONE_STRANGER} from each.",
                "Comment on the pull request, or ask for a share link."
                if preview.pull_request_id
                else "Ask for a share link.",
            )

    def _has_machine(self, report: BugReport) -> bool:
        id, store = report.command_id, self.store
        return bool(store.checkpoints.count(id=id) or store.commands.count(id=id, status="pending"))
