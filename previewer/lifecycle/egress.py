"""Which hosts a preview may reach, while it serves and while a step runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from previewer.config.mirrors import mirror_urls
from previewer.config.project import Project
from previewer.errors import NotFound
from previewer.lifecycle.context import Context
from previewer.model import Allowlist, Preview
from previewer.protocol import MAX_HOSTS, EgressRules, Machine, NewEgress

PUBLIC = ("*",)
MAX_BLOCKED = 20

# A person may change a list during a deploy. Whoever tells the node last has read the record last.
_telling = [threading.Lock() for _ in range(64)]


def allowed(preview: Preview, project: Project | None) -> tuple[str, ...]:
    if preview.egress is not None:
        return preview.egress
    if project and project.egress.allow is not None:
        return project.egress.allow
    return () if preview.isolated else PUBLIC


def allowed_in_steps(
    context: Context, preview: Preview, project: Project | None
) -> tuple[str, ...]:
    always = allowed(preview, project)
    if preview.egress is not None or always == PUBLIC:
        return always
    if not preview.isolated:
        return (*always, *filter(None, (urlsplit(url).hostname for url in mirror_urls())))
    if preview.source == "base":
        # The default branch's own code, with no secrets. What it contacts becomes the list.
        return PUBLIC
    learned = context.store.allowlists.last(id=preview.origin)
    return (*always, *(learned.hosts if learned else ()))


def apply(
    context: Context,
    id: str,
    project: Project | None,
    *,
    in_step: bool = False,
    cut: bool = False,
    forget: bool = False,
) -> None:
    with _telling[hash(id) % len(_telling)], suppress(NotFound):
        preview = context.store.previews.get(id)
        hosts = (
            allowed_in_steps(context, preview, project) if in_step else allowed(preview, project)
        )
        new = NewEgress(rules=EgressRules(allow=hosts), cut=cut, forget=forget)
        context.node.set_egress(id, new)


@contextmanager
def during_step(context: Context, preview: Preview, project: Project) -> Iterator[None]:
    apply(context, preview.id, project, in_step=True)
    try:
        yield
    finally:
        apply(context, preview.id, project, cut=preview.isolated)


def override(context: Context, preview: Preview, hosts: tuple[str, ...] | None) -> None:
    """In force at once, whatever the preview's worker is doing. None gives the say back."""
    preview = context.previews.record(preview.id, egress=hosts, blocked=())
    apply(context, preview.id, preview.release.project if preview.release else None, forget=True)


def newly_blocked(preview: Preview, machine: Machine | None) -> bool:
    full = len(preview.blocked) >= MAX_BLOCKED
    return machine is not None and not full and not set(machine.blocked) <= set(preview.blocked)


def note_blocked(context: Context, preview: Preview, machine: Machine) -> Preview:
    redactor = context.redactor(preview)
    shown = (host for host in machine.blocked if not redactor.reveals(host))
    blocked = tuple(dict.fromkeys((*preview.blocked, *shown)))[:MAX_BLOCKED]
    return (
        preview
        if blocked == preview.blocked
        else context.previews.record(preview.id, blocked=blocked)
    )


def learn(context: Context, builder: Preview, *, complete: bool) -> None:
    """Only a complete cold build has contacted every host, so only that may shrink the list."""
    machine, known = (
        context.node.machine(builder.id),
        context.store.allowlists.last(id=builder.origin),
    )
    hosts = {
        *(machine.reached if machine else ()),
        *(known.hosts if known and not complete else ()),
    }
    context.store.allowlists.put(
        Allowlist(id=builder.origin, hosts=tuple(sorted(hosts))[: 2 * MAX_HOSTS])
    )
