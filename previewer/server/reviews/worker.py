"""The one worker that makes the reviews, the oldest first, with spare capacity.

It queues for one build slot at a time, so that fifty reviews do not stand before a comparison.
"""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from previewer.common.config.settings import Limits
from previewer.common.errors import NoRoom, NotFound, PreviewerError, Stopped, Unavailable, explain
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.machines.backend import Backend
from previewer.server.machines.claims import discard_reviews
from previewer.server.machines.launch import Instance, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.slots import BuildSlots
from previewer.server.machines.turns import Turns
from previewer.server.model import SCRATCH_PREFIX, Review, now
from previewer.server.reviews.records import NothingToCompare, Reviews
from previewer.server.reviews.run import Runner
from previewer.server.runloop.backoff import Backoff
from previewer.server.runloop.deadline import Deadline, Unwanted
from previewer.server.runloop.queue import WorkQueue
from previewer.server.store import Store
from previewer.server.tours.browsers import Browsers

log = logging.getLogger(__name__)

# The queue's only key.
NEXT = "next"
BACKOFF = Backoff.of(10, 60)
# How long a review may wait for a turn, for memory and for the node.
PATIENCE = timedelta(hours=2)
# For this long it also gives way to bases, comparisons and merge checks, on which checks rest.
COURTESY = timedelta(minutes=30)
# The time of its tours, beside that of its two deploys.
TOUR_TIME = timedelta(minutes=45)
SOON, LATER = timedelta(seconds=2), timedelta(seconds=20)
MAX_ERROR = 4000


def machine_id_of(review_id: str) -> str:
    return f"{SCRATCH_PREFIX}review-{review_id}"


@dataclass(frozen=True, kw_only=True)
class ReviewWorker:
    limits: Limits
    store: Store
    backend: Backend
    machines: Machines
    slots: BuildSlots
    memory: Memory
    deploy_inputs: DeployInputs
    browsers: Browsers
    reviews: Reviews
    runner: Runner
    queue: WorkQueue
    stopping: threading.Event
    turns: Turns

    def reconcile(self, _: str) -> None:
        if (review := self._choose()) is None:
            self.turns.release()
            return
        scratch = Scratch(
            id=machine_id_of(review.id),
            owner_id=review.preview_id,
            purpose="a review",
            call_worker=partial(self.queue.add, NEXT),
            steps_have_network=True,
        )
        machine = self.turns.claim(scratch)
        try:
            if not self._try(review, machine):
                return
        except (Unwanted, NoRoom) as error:
            self.reviews.update(review, tries=review.tries)
            self.turns.pause(review.id, LATER if isinstance(error, NoRoom) else SOON)
        except Exception as error:
            self._note_failure(review, machine, error)
        self.turns.release()
        self.queue.add(NEXT)

    def _choose(self) -> Review | None:
        """Return the review whose turn it is. End those that are hopeless, and set the timer."""
        paused = self.turns.pauses()
        chosen, wake_at = None, list(paused.values())
        for review in self.store.reviews.all(finished=False):
            deploy = self.store.deploys.last(id=review.deploy_id)
            wake_at.append(last_chance := review.created_at + PATIENCE)
            if deploy and deploy.status in ("failed", "cancelled"):
                discard_reviews(self.store, review.preview_id, "its deploy was rolled back")
            elif review.tries >= BACKOFF.tries:
                error = f"The server stopped during it {BACKOFF.tries} times."
                self.reviews.finish(review, error=error)
            elif last_chance <= now():
                error = "For two hours the server was busy or stopped, or its node was down."
                self.reviews.finish(review, error=error)
            elif chosen or review.id in paused:
                pass
            elif self._must_wait(review):
                wake_at.append(now() + SOON)
            else:
                chosen = review
        if wake_at:
            self.queue.add_at(NEXT, min(wake_at))
        return chosen

    def _must_wait(self, review: Review) -> bool:
        """Whether the preview is being deployed, or has a comparison, on which a check may rest."""
        store, id = self.store, review.preview_id
        deploying = store.deploys.count(owner_id=id, status="running")
        return bool(deploying or store.comparisons.count(preview_id=id, finished=False))

    def _try(self, review: Review, machine: Instance) -> bool:
        """Make the review. Return False if it has to wait for a slot."""
        try:
            # The node must answer first, or one restart of it would use up every try.
            self.backend.machine(machine.id)
        except PreviewerError:
            raise NoRoom("The node is down.") from None
        base_sha, known_gaps = self.reviews.base_of(
            review, self.store.previews.get(review.preview_id)
        )
        # An image takes minutes, in which others may have the slot.
        self.browsers.prepare(machine.owner, Deadline(partial(self._is_over, review)).check)
        if not self.machines.request_slot(machine, background=True):
            return False
        # The try is counted first, so that a run which kills the server is not repeated for ever.
        self.reviews.update(review, tries=review.tries + 1)
        deadline = Deadline(partial(self._must_yield, review, machine.id))
        hint = "Lower review.max_pages."
        deadline = deadline.within(2 * self.limits.build_time + TOUR_TIME, "The review", hint)
        began = time.monotonic()
        pages, gaps = self.runner.run(review, base_sha, machine, deadline)
        seconds = time.monotonic() - began
        self.reviews.finish(review, pages=pages, gaps=known_gaps + gaps, seconds=seconds)
        return True

    def _note_failure(self, review: Review, machine: Instance, error: Exception) -> None:
        if isinstance(error, NothingToCompare):
            self.reviews.finish(review, skipped=error.message)
            return
        known = isinstance(error, PreviewerError)
        text = self.deploy_inputs.redactor(machine.owner)(explain(error))[:MAX_ERROR]
        log.warning("a review failed", extra={"error": text}, exc_info=not known)
        pause = BACKOFF.pause_after(review.tries + 1)
        if pause and isinstance(error, Unavailable | Stopped | NotFound | OSError):
            self.reviews.update(review, tries=review.tries + 1)
            self.turns.pause(review.id, pause)
        else:
            self.reviews.finish(review, error=text)

    def _is_over(self, review: Review) -> bool:
        return self.stopping.is_set() or not self.store.reviews.count(id=review.id)

    def _must_yield(self, review: Review, machine_id: str) -> bool:
        return bool(
            self._is_over(review)
            or self.slots.contended
            or (now() < review.created_at + COURTESY and self.slots.queue()[1])
            or self.memory.must_sleep(machine_id)
            or self.store.deploys.count(owner_id=review.preview_id, status="running")
        )
