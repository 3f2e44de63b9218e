"""What must be true of branches' previews and statuses, judged by what happened on GitHub."""

from fnmatch import fnmatchcase

from previewer.server.model import Phase
from previewer.server.previews.summary import summarize
from tests.simulation.github import ID
from tests.simulation.scheduler import require


def may_be_closed(world, name):
    """Whether the branch was ever deleted, or left out by a default branch that had patterns."""
    commit, was_named = world.github.default, False
    history = []
    while commit:
        history.insert(0, commit.config)
        commit = commit.parent
    for config in filter(None, history):
        if was_named and not _names(config, name):
            return True
        was_named |= _names(config, name)
    return name in world.github.deleted


def check_branches(world, troubled):
    store, github = world.store, world.github
    previews = {each.branch: each for each in store.previews.all(source="branch", removed_at=None)}
    for name, preview in previews.items():
        if name not in github.heads:
            require(preview.spec.closed_at, f"5: {name} was deleted, and its preview is open")
        if preview.spec.closed_at:
            require(may_be_closed(world, name), f"1: {name} was closed for no reason")
        rewound = any(each.rewind for each in store.deploys.all(owner_id=preview.id))
        require(not rewound, f"1: the data of {name} was rewound")
        expired = store.events.count(preview_id=preview.id, kind="expired")
        require(not expired, f"1: {name} expired")
    placed = [e for e in previews.values() if not (e.spec.closed_at or e.spec.suspended)]
    require(len(placed) <= world.settings.limits.branch_previews, "2: too many branches' previews")
    if (config := github.default.config) and not config.broken and store.repositories.count():
        for name, head in github.heads.items():
            if _names(config, name):
                _check_followed(world, name, head, previews.get(name), troubled)
            elif name in previews:
                require(previews[name].spec.closed_at, f"5: no pattern has {name}, and it is open")
    # Another database does not know what this one has posted.
    if not (troubled or world.invariants.other_database):
        for (sha, name), status in github.branch_statuses.items():
            require(status["state"] != "pending", f"5: {name} is pending for ever on {sha[:7]}")


def _check_followed(world, name, head, preview, troubled):
    record = world.store.branches.last(id=f"{ID}:{name}")
    require(record and record.head_sha == head.sha, f"5: the last push to {name} was missed")
    if preview is None:
        explained = record.refusal or record.dismissed_sha == head.sha
        require(explained, f"5: {name} has no preview, and nothing says why")
        return
    require(not preview.spec.closed_at, f"5: {name} exists, and its preview is closed")
    require(record.refusal or preview.spec.sha == head.sha, f"5: {name} wants an old commit")
    summary = summarize(preview, record)
    if summary.headline == "ready":
        require(summary.serving.sha == head.sha, f"4: {name} is ready, at an old commit")
    if preview.id in troubled or preview.status.phase is Phase.FROZEN:
        return
    status = world.github.branch_statuses.get((head.sha, f"previewer/{preview.name}"))
    require(status, f"4: the head of {name} has no status")
    if status["description"] == "The preview is ready" and not world.invariants.other_database:
        require(summary.headline == "ready", f"4: the status of {name} is stale")


def _names(config, name):
    """The simulation's names have one slash at most, so `*` need not stop at it."""
    verdicts = [p[0] != "!" for p in config.branches if fnmatchcase(name, p.removeprefix("!"))]
    return bool(verdicts and verdicts[-1])
