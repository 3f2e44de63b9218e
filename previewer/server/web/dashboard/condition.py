"""How a preview is, in a word and a colour, and everything that is known to be wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from previewer.server.machines.slots import BuildSlots
from previewer.server.model import Deploy, Head, Phase, Preview
from previewer.server.previews.fates import describe
from previewer.server.previews.summary import State, Summary, summarize
from previewer.server.store import Store
from previewer.server.web.dashboard.rendering import for_browser

Tone = Literal["good", "quiet", "busy", "warn", "bad"]

_TONES: dict[State, Tone] = {
    State.RUNNING: "good",
    State.DEPLOYING: "busy",
    State.WAITING: "warn",
    State.FAILED: "bad",
}


@dataclass(frozen=True)
class Trouble:
    tone: Tone
    title: str
    detail: str = ""
    # The deploy whose log explains the trouble.
    deploy: Deploy | None = None


@dataclass(frozen=True)
class Condition:
    word: str
    tone: Tone
    troubles: list[Trouble]


@dataclass(frozen=True)
class Conditions:
    store: Store
    slots: BuildSlots

    def of(self, preview: Preview, head: Head | None) -> Condition:
        summary = summarize(preview, head)
        troubles = list(self._troubles(preview, head, summary))
        if summary.headline == "closed":
            return Condition("closed", "quiet", [])
        if not summary.available:
            return Condition("unavailable", "bad", troubles)
        if preview.status.phase is Phase.RESTORING:
            return Condition("restoring", "busy", troubles)
        if summary.state is not State.DEPLOYING and self._is_queued(preview, summary):
            return Condition("queued", "busy", troubles)
        tone = _TONES.get(summary.state, "quiet")
        return Condition(summary.state, "warn" if troubles and tone == "good" else tone, troubles)

    def _is_queued(self, preview: Preview, summary: Summary) -> bool:
        pushed = summary.headline == "deploying" and not preview.spec.suspended
        return pushed or preview.id in self.slots.queue()[1]

    def _troubles(self, preview: Preview, head: Head | None, summary: Summary) -> Iterator[Trouble]:
        status, wanted = preview.status, (preview.spec.sha or "")[:7]
        if not summary.available:
            yield Trouble("bad", "Its node does not answer")
        if status.fault:
            yield Trouble("bad", "Its machine does not run", status.fault)
        if status.release and status.certificate_error:
            yield Trouble("bad", "Its link does not open", status.certificate_error)
        if head and head.open and head.refusal:
            tone: Tone = "bad" if head.refusal_is_fault else "warn"
            yield Trouble(tone, f"{head.head_sha[:7]} was not deployed", head.refusal)
        elif summary.unapproved_sha:
            yield Trouble("warn", f"{summary.unapproved_sha[:7]} needs approval")
        if status.phase is not Phase.DEPLOYING:
            if preview.id in self.slots.queue()[1]:
                yield Trouble("busy", f"{wanted} waits for a build slot")
            yield from self._failures(preview)
        last = self.store.deploys.last(owner_id=preview.id)
        # A push since the restore is on its way, or has failed by itself.
        pushed = not preview.settled or (last and last.error and last.error == status.error)
        if (
            status.restored
            and status.release
            and status.release.sha != preview.spec.sha
            and not pushed
        ):
            detail = f"It serves {status.release.sha[:7]} until the next push or Redeploy."
            yield Trouble(
                "warn", f"Restored to {status.restored}, so {wanted} is not served", detail
            )
        fate = last.fate if last and last.status == "succeeded" and status.release else None
        if fate and fate.data == "rewound" and not status.restored:
            yield Trouble("warn", "The last deploy rewound its data", describe(fate, done=True))
        if summary.notice:
            title, _, detail = for_browser(summary.notice).partition(". ")
            yield Trouble("warn", title.removesuffix("."), detail)

    def _failures(self, preview: Preview) -> Iterator[Trouble]:
        """Yield the troubles of a failed deploy and of an unhealthy app.

        A restore clears the preview's error, but the newest commit has still failed.
        """
        error, last = preview.status.error, self.store.deploys.last(owner_id=preview.id)
        failed = self.store.deploys.last(owner_id=preview.id, status="failed")
        if failed and (failed == last or error == failed.error):
            yield Trouble(
                "bad", f"The deploy of {failed.sha[:7]} failed", failed.error or "", failed
            )
            error = None if error == failed.error else error
        if error:
            yield Trouble("bad", "Its app is not healthy", error)
