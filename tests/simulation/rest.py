"""The end of a history: the faults stop, all must come to rest, and what is shown must be true."""

import re
from datetime import timedelta

from previewer.server.forges.slash import STATUS_MARKER
from previewer.server.model import Deploy, Phase, Preview, is_scratch, now, uploader_of
from previewer.server.orphans.service import find_orphans
from previewer.server.previews.retention import data_ends_at
from previewer.server.previews.summary import summarize
from tests.simulation.branch_ledger import check_branches
from tests.simulation.github import COLLEAGUE, ID, ORIGIN
from tests.simulation.scheduler import require
from tests.simulation.source import DROP, project_of

# Longer than any chain of hung calls and their retries.
REST_SECONDS = 12 * 3600
MAX_PASSES = 4000
SWEEP_SECONDS = 12


def come_to_rest(world):
    """One machine's own faults go on, since no other preview may wait for their end."""
    world.faults.heal(but_machines=True)
    world.github.hidden = world.database_full = world.backend.low_on_disk = False
    world.writes_left = None
    world.start()
    _rest(world)
    # A timer that is set a dozen times runs late, as it does for a line of commands that all hang.
    if world.store.commands.count(status="pending"):
        _rest(world)

    troubled = {each.machine for each in world.faults.active}
    _check_nothing_is_left_to_do(world, troubled)
    if world.polls:
        _check_polled_commands(world)
    for pull in world.github.pulls.values():
        _check_pull(world, pull, troubled)
    check_branches(world, troubled)
    for preview in world.store.previews.all(removed_at=None):
        _check_preview(world, preview, preview.id in troubled)
    world.invariants.after_step()
    world.leaks.look_as_a_stranger()
    world.writes.check_at_rest()


def _rest(world):
    scheduler = world.scheduler
    scheduler.last_event, before = scheduler.now, scheduler.switches
    world.process.be_punctual()
    scheduler.run_for(REST_SECONDS)
    require(scheduler.switches - before < MAX_PASSES, "5: it takes too many passes to rest")
    world.invariants.after_step()


def _check_nothing_is_left_to_do(world, troubled):
    store, backend = world.store, world.backend
    require(not store.deliveries.count(handled=False), "5: a webhook is still unhandled")
    # What has begun on a machine that cannot even be looked at must wait for it, and says so.
    cut_off = {each.id for each in store.previews.all() if not summarize(each).available}
    for each in (*store.deploys.all(status="running"), *store.commands.all(status="pending")):
        begun = isinstance(each, Deploy) or store.previews.count(
            id=each.owner_id, phase="restoring"
        )
        require(begun and each.owner_id in cut_off, f"5: a {type(each).__name__} never ends")
    require(
        cut_off or not store.slash_commands.count(answered=False), "5: a comment gets no answer"
    )
    for preview in store.previews.all(gone=False):
        stuck = preview.spec.removed_at and preview.id not in troubled
        require(not stuck, f"5: {preview.name} was removed, and is still there")
    if not world.invariants.other_database:
        for orphan in find_orphans(store, backend.machines(), backend.snapshots()):
            # A command that failed may have taken its snapshot and lost the answer.
            expected = orphan.kind == "snapshot" and not store.deploys.count(id=orphan.id)
            require(expected, f"5: the {orphan.kind} {orphan.id} was left behind")
            require(not world.invariants.is_step_snapshot(orphan.id), "6: a step snapshot leaked")
        for each in store.step_snapshots.all():
            owner = store.workload(each.owner_id)
            if isinstance(owner, Preview):
                ended = owner.status.release or owner.status.phase in (Phase.EXPIRED, Phase.GONE)
            else:
                ended = owner.gone or (owner.settled and not owner.error)
            require(not ended, f"6: {owner.name} keeps a step snapshot that it cannot use")
        for each in store.checkpoints.all():
            require(backend.has_snapshot(each.id), f"4: {each.name} is listed, and is gone")
    if (branch := store.default_branches.last(id=ORIGIN)) and store.previews.count(
        origin=ORIGIN, removed_at=None
    ):
        config = world.github.default.config
        current = (config and config.broken) or branch.project == (config and project_of(config))
        require(current, "2: the default branch's rules were never read")
        require(store.repository_of(ORIGIN).private == world.github.private, "2: stale visibility")
    require(not store.comparisons.count(finished=False) or cut_off, "5: a comparison never ends")
    # A merge check waits for hours for the deploy of its commit.
    pending = {each.id for each in store.merge_checks.all() if each.status == "pending"}
    require(pending <= cut_off, "5: a merge check never ends")
    for report in store.bug_reports.all(posted=False):
        require(cut_off or not report.pull_request_id, "5: a bug report is never posted")
    for machine in backend.machines():
        if machine.id in [each.id for each in world.server.spares.all()]:
            require(not machine.egress.allow, "12: a spare can reach the network")
            continue
        require(not is_scratch(machine.id), "7: a view never ends")
        extra = world.invariants.excess_egress(machine.id, machine.egress.allow)
        harmless = machine.id in troubled or machine.state != "running"
        require(not extra or harmless, f"2: the machine {machine.id} can still reach {extra}")
        if machine.id not in troubled:
            world.secrets.check_at_rest(machine)


def _check_polled_commands(world):
    """A server that polls leaves alone what was written before it started."""
    heard = world.store.slash_commands
    for pull, id, process in world.invariants.commented:
        recent = world.scheduler.now - pull.comments[0]["created_at"].timestamp() < 7 * 24 * 3600
        if process is world.process and recent and not pull.was_closed:
            require(heard.count(id=str(id)), f"5: polling missed a command on #{pull.number}")


def _check_pull(world, pull, troubled):
    store, id = world.store, f"{ID}#{pull.number}"
    record, preview = (
        store.pull_requests.last(id=id),
        store.previews.last(pull_request_id=id, removed_at=None),
    )
    if not pull.open:
        if preview and preview.id not in troubled:
            _check_closed(world, pull, preview)
        return
    if record is None:
        stale = world.scheduler.now - pull.updated_at.timestamp() > 6 * 24 * 3600
        require(stale, f"5: #{pull.number} was never read")
        return
    require(record.head_sha == pull.head.sha, f"5: the last push to #{pull.number} was missed")
    if preview is None:
        default = world.github.default.config
        has_file = pull.head.config or (pull.kind == "fork" and default and not default.broken)
        explained = record.refusal or record.dismissed_sha or not has_file
        require(explained, f"5: #{pull.number} has no preview, and nothing says why")
        return
    summary = summarize(preview, record)
    if summary.headline == "ready":
        require(
            summary.serving.sha == pull.head.sha, f"4: #{pull.number} is ready, at an old commit"
        )
    if summary.headline in ("ready", "restored", "failed", "expired"):
        check_gate(world, pull)
    [comment] = [each["body"] for each in pull.comments if each["body"].startswith(STATUS_MARKER)]
    if not world.github.private:
        world.leaks.check_comment(pull.number, comment)
    reports = [each["body"] for each in pull.comments if "Bug report" in each["body"]]
    doubled = len(reports) > len({each.partition("\n")[0] for each in reports})
    require(not doubled, f"4: a bug report is on #{pull.number} twice")
    said = re.search(r"(?:is|still|keeps) serving `(\w+)`", comment)
    held = summary.available and summary.serving and world.backend.contents(preview.id).sha
    require(not said or said[1] == (held or "")[:7], f"4: the comment says {said and said[0]}")
    require(("Preview ready" in comment) == (summary.headline == "ready"), "4: a stale comment")
    if summary.headline == "ready":
        _check_merge(world, pull, comment)


def _check_merge(world, pull, comment):
    """The comment blames a pull request only with reason, and two leaves never go unsaid."""
    default, mirror = world.github.default, world.mirrors[ORIGIN]
    if mirror.default_sha() != default.sha or not mirror.has(pull.head.sha):
        return
    common = world.commits[mirror.merge_base(pull.head.sha, default.sha)]
    said = re.search("(merged into|conflicts with|checked against) the default branch", comment)
    if common.migrations in (default.migrations, pull.head.migrations):
        require(not said, f"4: #{pull.number} is told of a merge that needs no check")
        return
    merged = mirror.merge(pull.head.sha, default.sha, 0)
    require(not (merged.sha and said and "conflicts" in said[0]), "4: a conflict that is none")
    if merged.sha and world.commits[merged.sha].has_two_leaves and default.config:
        require(said, f"4: #{pull.number} would break the default branch, and is not told")
        state = world.github.statuses[pull.head.sha]["state"]
        require(state == "failure" or "checked" in said[0], f"4: #{pull.number}'s check passes")


def _check_closed(world, pull, preview):
    require(not world.server.gates.is_open(preview.id), f"5: #{pull.number} is closed, and answers")
    # One that is newer than the database is left alone, asleep.
    left = world.backend.machine(preview.id) and preview.status.phase is not Phase.FROZEN
    require(not left, f"5: #{pull.number} is closed, and has a machine")
    [comment] = [each["body"] for each in pull.comments if each["body"].startswith(STATUS_MARKER)]
    require(re.search(r"waits? until \d{4}-", comment), f"4: #{pull.number} states no end")


def check_gate(world, pull):
    invariants, config = world.invariants, world.github.default.config
    gated = config and not config.broken and config.on_data_loss == "fail"
    excused = pull.number in invariants.accepted_losses or invariants.other_database
    if gated and DROP in pull.head.migrations and not excused:
        state = world.github.statuses.get(pull.head.sha, {}).get("state")
        require(state != "success", f"4: #{pull.number} destroys data, and its check passes")


def _check_preview(world, preview, troubled):
    store, name = world.store, preview.name
    pull = store.head_of(preview)
    summary, machine = summarize(preview, pull), world.backend.machine(preview.id)
    if not summary.available:
        require(troubled, f"4: {name} is shown as unavailable")
        return
    ends_at = data_ends_at(preview, world.settings.limits)
    overdue = ends_at and ends_at < now() - timedelta(seconds=REST_SECONDS)
    require(not overdue, f"5: the data of {name} has outlasted its stated time")
    require(summary.headline != "deploying", f"5: {name} is still deploying")
    require(
        summary.headline != "failed" or summary.error, f"5: {name} failed, and does not say why"
    )
    frozen = preview.status.phase is Phase.FROZEN
    require(not frozen or world.invariants.other_database, f"4: {name} is frozen for no reason")
    if troubled or not summary.serving:
        return
    require((machine.state == "running") == (summary.state == "running"), f"4: {name}'s state")
    if not world.backend.contents(preview.id).ruined:
        visit = world.visit(preview.id)
        while not visit.done():
            world.scheduler.last_event = world.scheduler.now
            world.scheduler.run_for(1)
        world.invariants.after_step()
        after = summarize(store.previews.get(preview.id), pull)
        if uploader_of(preview.origin) == COLLEAGUE and COLLEAGUE not in world.github.writers:
            require(not visit.result(), f"2: {name} answers, and its owner may not write")
            return
        refused = "security boundary" in (after.error or "")
        require(visit.result() or refused, f"5: {name} does not answer: {after.error}")
        if visit.result() and world.secrets.hosts_of(preview):
            # Most machines slept through the rest, and only one that runs needs its secrets.
            world.process.be_punctual()
            world.scheduler.run_for(SWEEP_SECONDS)
            world.secrets.check_at_rest(world.backend.machine(preview.id))
