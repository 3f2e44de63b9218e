"""The snapshots that a deploy takes after slow steps, and those that earlier attempts have left."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta

from previewer.common.errors import PreviewerError
from previewer.server.deploy.logs import Log
from previewer.server.deploy.plan import Plan
from previewer.server.machines.backend import Backend, is_cached
from previewer.server.machines.claims import discard_step_snapshots
from previewer.server.model import StepSnapshot, Workload, now
from previewer.server.store import Store

# The time in steps that is worth a snapshot. Several quick steps add up.
SLOW_SECONDS = 5.0
MAX_KEPT = 8
# What a step downloads goes stale, although its inputs stay the same.
MAX_AGE = timedelta(days=7)


class StepSnapshots:
    """The step snapshots of one deploy. With no `keys`, it takes none and resumes from none."""

    def __init__(
        self, store: Store, backend: Backend, owner: Workload, keys: Mapping[str, str], log: Log
    ) -> None:
        self._store = store
        self._backend = backend
        self._owner = owner
        self._keys = keys
        self._log = log
        self._began_at = now()
        self._unsaved_seconds = 0.0
        self._enabled = bool(keys)

    def find(self, fits: Callable[[str], bool]) -> StepSnapshot | None:
        """Return the snapshot that leaves least to do, and give up those that no longer match."""
        held = self._held()
        usable = [
            each
            for each in held
            if each.taken
            and self._keys.get(each.step) == each.key
            and each.began_at > now() - MAX_AGE
            and is_cached(self._backend, each.id)
            and fits(each.id)
        ]
        self._give_up((each for each in held if each not in usable), "it no longer matches")
        order = list(self._keys)
        return max(usable, key=lambda each: order.index(each.step), default=None)

    def resume_from(self, snapshot: StepSnapshot) -> None:
        self._began_at = snapshot.began_at
        self._log.say(
            f"Resuming after the step {snapshot.step}, which passed for "
            f"{snapshot.release.sha[:7]}. To start afresh, run "
            f"`previewer reset {self._owner.name}`."
        )

    def discard(self, reason: str) -> None:
        self._began_at = now()
        self._log.say(f"The deploy cannot resume, so it starts afresh. {reason}")
        self._give_up(self._held(), "no machine could resume from it")

    def is_due(self, seconds: float) -> bool:
        """Count a step's time, and return whether a snapshot is due.

        Call it once per passed step.
        """
        self._unsaved_seconds += seconds
        return self._enabled and self._unsaved_seconds >= SLOW_SECONDS

    def take(self, plan: Plan, step: str, step_keys: Mapping[str, str]) -> None:
        """Take a snapshot after the step. The deploy goes on even if the node refuses.

        `step_keys` are the keys that the release has so far.
        """
        snapshot = self._store.step_snapshots.add(
            StepSnapshot(
                owner_id=self._owner.id,
                step=step,
                key=self._keys[step],
                release=plan.release.model_copy(update={"step_keys": {}}),
                baked=tuple(each.name for each in plan.steps if each.name not in step_keys),
                began_at=self._began_at,
            )
        )
        try:
            self._backend.capture(self._owner.id, snapshot.id)
        except PreviewerError as error:
            self._give_up([snapshot], "it could not be taken")
            self.stop(error.message)
            return
        with self._store.transaction():
            self._store.step_snapshots.update(snapshot.id, taken=True)
            self._give_up(self._held()[:-MAX_KEPT], "retention of step snapshots")
        self._unsaved_seconds = 0.0
        self._log.say(f"Took a snapshot after {step}, for another attempt to resume from.")

    def stop(self, reason: str) -> None:
        self._enabled = False
        self._log.say(f"This deploy takes no further snapshots to resume from. {reason}")

    def _held(self) -> list[StepSnapshot]:
        return self._store.step_snapshots.all(owner_id=self._owner.id)

    def _give_up(self, snapshots: Iterable[StepSnapshot], reason: str) -> None:
        discard_step_snapshots(self._store, self._owner.id, reason, [each.id for each in snapshots])
