"""Every change to a preview's status. Pure.

Those that change the phase declare where they lead. `docs/architecture.md` draws them, and a test
holds the two together.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from functools import wraps
from typing import Concatenate, ParamSpec

from previewer.common.config.project import Project
from previewer.common.runtimes import RuntimeName
from previewer.server.model import Checkpoint, Phase, Release, Status, now

P = ParamSpec("P")
Transition = Callable[Concatenate[Status, P], Status]

# Each edge has the phase before, the phase after, and the transition's name.
EDGES: set[tuple[Phase, Phase, str]] = set()

IDLE = {Phase.WAITING, Phase.RUNNING, Phase.ASLEEP, Phase.FAILED, Phase.BROKEN, Phase.EXPIRED}
LIVE = {*IDLE, Phase.DEPLOYING, Phase.RESTORING, Phase.FROZEN}


class IllegalTransition(Exception):
    pass


def _leads(sources: Collection[Phase], target: Phase) -> Callable[[Transition[P]], Transition[P]]:
    def declare(change: Transition[P]) -> Transition[P]:
        EDGES.update((source, target, change.__name__) for source in sources)

        @wraps(change)
        def checked(status: Status, /, *args: P.args, **kwargs: P.kwargs) -> Status:
            if status.phase not in sources:
                raise IllegalTransition(f"{change.__name__} cannot follow {status.phase}")
            return replace(change(status, *args, **kwargs), phase=target)

        return checked

    return declare


@_leads(IDLE, Phase.DEPLOYING)
def deploy_began(status: Status) -> Status:
    return replace(_revised(status), fault=None, blocked=())


@_leads({Phase.DEPLOYING}, Phase.RUNNING)
def deployed(status: Status, generation: int, release: Release, runtime: RuntimeName) -> Status:
    # A notice that explains why the machine was built anew, or booted, lasts until the next deploy.
    notice = None if status.release and not status.crashed else status.notice
    return replace(_holding(status, release), generation=generation, runtime=runtime, notice=notice)


@_leads({Phase.DEPLOYING}, Phase.RUNNING)
def rolled_back(status: Status, generation: int, error: str | None) -> Status:
    """Record a rollback. Without an error the deploy was cancelled, and is still to be done."""
    revised = _revised(status)
    return replace(revised, generation=generation, error=error) if error else revised


@_leads({Phase.DEPLOYING}, Phase.RUNNING)
def fell_back(status: Status, generation: int, error: str) -> Status:
    """Record that the fallback serves, since the deploy that was to revive the preview failed."""
    return replace(_holding(status, status.fallback_release), generation=generation, error=error)


@_leads({Phase.DEPLOYING}, Phase.FAILED)
def first_deploy_failed(status: Status, generation: int, error: str) -> Status:
    return replace(_revised(status), generation=generation, error=error)


@_leads({Phase.DEPLOYING}, Phase.WAITING)
def first_deploy_cancelled(status: Status) -> Status:
    return replace(_revised(status), generation=0)


@_leads(IDLE, Phase.RESTORING)
def restore_began(status: Status) -> Status:
    return replace(_revised(status), fault=None, notice=None)


@_leads({Phase.RESTORING}, Phase.RUNNING)
def restored(status: Status, generation: int, checkpoint: Checkpoint) -> Status:
    holding = _holding(status, checkpoint.release)
    return replace(holding, generation=generation, restored=checkpoint.name)


@_leads({Phase.DEPLOYING, Phase.RESTORING}, Phase.FAILED)
def abandoned(status: Status, generation: int, error: str, fallback: Checkpoint | None) -> Status:
    """Record that the machine is in no known state, and could not be put into one."""
    return replace(_emptied(status, fallback), generation=generation, error=error)


@_leads({Phase.RUNNING}, Phase.ASLEEP)
def slept(status: Status) -> Status:
    return status


@_leads({Phase.ASLEEP, Phase.BROKEN}, Phase.RUNNING)
def woke(status: Status) -> Status:
    return replace(status, fault=None)


@_leads({Phase.RUNNING, Phase.ASLEEP}, Phase.BROKEN)
def broke(status: Status, fault: str) -> Status:
    return replace(status, fault=fault)


@_leads(IDLE, Phase.EXPIRED)
def expired(status: Status, generation: int, fallback: Checkpoint | None) -> Status:
    """Record that the preview has given up its machine.

    A preview that rested on a restored checkpoint keeps `restored`, to come back in that state.
    """
    rested = status.generation == generation and not status.error
    restored = status.restored if rested else None
    emptied = _emptied(status, fallback)
    notice = status.notice if status.crashed else None
    return replace(emptied, generation=generation, restored=restored, notice=notice, saving=None)


@_leads(LIVE, Phase.WAITING)
def machine_lost(status: Status, notice: str) -> Status:
    return replace(_holding(status, None), generation=0, notice=notice, unavailable_since=None)


@_leads(LIVE, Phase.FROZEN)
def froze(status: Status, fault: str) -> Status:
    return replace(status, fault=fault)


@_leads({Phase.FROZEN}, Phase.ASLEEP)
def thawed(status: Status, release: Release, revision: int) -> Status:
    return _holding(replace(status, revision=revision), release)


@_leads(LIVE, Phase.GONE)
def torn_down(status: Status) -> Status:
    return status


def tries(status: Status, project: Project) -> Status:
    """Record whether the commit asks for privacy, before the deploy runs any of it."""
    return replace(status, restricted=project.preview.access == "collaborators")


def saves_to(status: Status, snapshot_id: str | None) -> Status:
    return replace(status, saving=snapshot_id)


def fallback_removed(status: Status) -> Status:
    return replace(status, fallback=None, fallback_release=None, restored=None)


def crashed(status: Status, notice: str) -> Status:
    return replace(status, crashed=True, notice=notice)


def runs_again(status: Status) -> Status:
    return replace(status, crashed=False)


def loops(status: Status, process: str | None) -> Status:
    """Record the process that keeps exiting, or None when every process stays up."""
    return replace(status, looping=process)


def restarted(status: Status, env: dict[str, str] | None) -> Status:
    """Record a restart. The variables may have changed, so the next push spares no process."""
    release = status.release and status.release.model_copy(update={"process_keys": {}, "env": env})
    return replace(_revised(status), release=release)


def started_under(status: Status, domain: str) -> Status:
    release = status.release and status.release.model_copy(update={"domain": domain})
    return replace(status, release=release)


def noticed(status: Status, notice: str) -> Status:
    return replace(status, notice=notice)


def awaits_masking(status: Status, progress: str | None) -> Status:
    return replace(status, masking=progress)


def found_unhealthy(status: Status, error: str) -> Status:
    return replace(status, error=status.error or error)


def runs_on(status: Status, runtime: RuntimeName) -> Status:
    return replace(status, runtime=runtime)


def hosts_blocked(status: Status, hosts: tuple[str, ...]) -> Status:
    return replace(status, blocked=hosts)


def certificate_tried(status: Status, error: str | None) -> Status:
    return replace(status, certificate_error=error)


def node_unreachable(status: Status, since: datetime | None) -> Status:
    """Record since when the node has not answered, or None when it answers again."""
    return replace(status, unavailable_since=since)


def not_deployed(status: Status, generation: int, error: str) -> Status:
    """Record that the wanted commit could not even be tried."""
    return replace(status, generation=generation, error=error)


def _holding(status: Status, release: Release | None) -> Status:
    fresh = fallback_removed(_revised(status))
    return replace(fresh, release=release, error=None, fault=None, looping=None)


def _emptied(status: Status, fallback: Checkpoint | None) -> Status:
    """Return the status with no data on the machine. Without a new fallback, the old one stays."""
    name = fallback.name if fallback else status.fallback
    release = fallback.release if fallback else status.fallback_release
    return replace(_holding(status, None), fallback=name, fallback_release=release)


def _revised(status: Status) -> Status:
    # Revisions follow the clock, so that two databases that have diverged never reach the same one.
    return replace(status, revision=max(status.revision + 1, int(now().timestamp() * 1000)))
