"""People at the API and at the link."""

from dataclasses import replace

from previewer.server.bases.egress import set_builder_egress
from previewer.server.model import now, source_of
from previewer.server.views.catalog import Views
from tests.simulation.events.drawing import HOSTS, event, pick, pick_preview
from tests.simulation.events.github import announce
from tests.simulation.events.secrets import set_secret
from tests.support.server import file_report


@event(14)
def visit(world, random):
    if world.process.alive and (preview := pick_preview(world, random)):
        world.visit(preview.id, stay := random.choice((0, 0, 0, 0, 20, 1200)))
        return f"{preview.name} for {stay} s"
    return None


@event(6)
def visit_view(world, random):
    if not (world.process.alive and (preview := pick_preview(world, random))):
        return None
    saved = pick(random, world.store.checkpoints.ids(preview_id=preview.id))
    kind, writer = random.choice(("deploy", "checkpoint", "base")), random.choice((None, "a", "b"))
    choose = {
        "deploy": Views.of_deploy,
        "checkpoint": lambda views, preview: views.of_checkpoint(preview, saved),
        "base": Views.of_base,
    }
    stay = random.choice((0, 0, 0, 20))
    world.visit_view(preview.id, choose[kind], None if kind == "deploy" else writer, stay)
    return preview.name, kind, writer


@event(3)
def visit_every_default_branch(world, random):
    """As a crowd with no login would."""
    ids = world.store.previews.ids(removed_at=None) if world.process.alive else []
    for id in ids:
        world.visit_view(id, Views.of_base)
    return len(ids) or None


@event(2)
def report_bug(world, random):
    if preview := pick_preview(world, random):
        id = f"{random.randrange(4):08}"
        disk = world.backend.stored_machines.get(preview.id)
        # Its reporter quotes what the page showed, but not what a later commit may open.
        text = " ".join(["@all It broke", *world.leaks.lasting(disk.contents if disk else None)])
        world.ask(lambda server: file_report(server, id, preview, "robin", text))
        return preview.name, id
    return None


@event(7)
def command(world, random):
    if preview := pick_preview(world, random):
        kind = random.choice(("redeploy", "reset", "reset", "sleep", "wake", "clone", "restart"))
        # `run` is a restart of one process.
        name = {"clone": f"{preview.name[:30]}-copy", "restart": random.choice((None, "web"))}.get(
            kind
        )
        if kind in ("redeploy", "reset"):
            world.ask(lambda server: world.forecasts.submit(server, preview, kind))
        else:
            world.ask(lambda server: server.service.submit(preview.name, kind, name))
        return kind, preview.name
    return None


@event(5)
def save_checkpoint(world, random):
    if preview := pick_preview(world, random):
        name = random.choice("ab")
        world.ask(lambda server: server.service.submit(preview.name, "checkpoint", name))
        return preview.name, name
    return None


@event(7)
def restore_checkpoint(world, random):
    if checkpoint := pick(random, world.store.checkpoints.all()):
        preview = world.store.previews.get(checkpoint.preview_id)

        def request(server):
            world.forecasts.submit(server, preview, "restore", checkpoint.name)
            asked = server.lookup.find(preview.name)
            world.invariants.restored_over[asked.id] = asked.spec.sha

        world.ask(request)
        return preview.name, checkpoint.name
    return None


@event(1)
def diff(world, random):
    if checkpoint := pick(random, world.store.checkpoints.all()):
        name = world.store.previews.get(checkpoint.preview_id).name
        world.ask(lambda server: server.service.submit(name, "diff", checkpoint.name))
        return name, checkpoint.name
    return None


@event(1)
def clone_checkpoint(world, random):
    if checkpoint := pick(random, world.store.checkpoints.all()):
        name = world.store.previews.get(checkpoint.preview_id).name
        copy = f"{name[:30]}-copy"
        world.ask(lambda server: server.service.submit(name, "clone", copy, checkpoint.name))
        return name, checkpoint.name
    return None


@event(1)
def change_env(world, random):
    if preview := pick_preview(world, random):
        changes = {"FLAG": random.choice(("on", "off", None))}
        world.ask(lambda server: server.service.change_env(preview, changes))
        return preview.name, changes
    return None


@event(1)
def remove_checkpoint(world, random):
    if checkpoint := pick(random, world.store.checkpoints.all()):
        name = world.store.previews.get(checkpoint.preview_id).name
        world.writes.removed_checkpoints.add((checkpoint.preview_id, checkpoint.name))
        world.ask(lambda server: server.service.submit(name, "remove_checkpoint", checkpoint.name))
        return name, checkpoint.name
    return None


@event(1)
def remove_preview(world, random):
    if preview := pick_preview(world, random):
        world.writes.may_remove.add(preview.id)
        world.ask(lambda server: server.service.remove(preview))
        return preview.name
    return None


@event(2)
def keep(world, random):
    if preview := pick_preview(world, random):

        def request(server):
            world.writes.kept.pop(preview.id, None)
            server.service.pin(preview, not preview.spec.pinned)
            if not preview.spec.pinned:
                world.writes.kept[preview.id] = now()

        world.ask(request)
        return preview.name
    return None


@event(2)
def override_egress(world, random):
    if preview := pick_preview(world, random):
        hosts = random.choice((*HOSTS, ("*",)))
        world.invariants.overrides[source_of(preview.origin)].add(hosts)
        world.ask(lambda server: server.service.set_egress(preview, hosts))
        return preview.name, hosts
    return None


@event(5)
def mend(world, random):
    """A push or a redeploy for a preview that has a step snapshot to resume from."""
    owners = [each.owner_id for each in world.store.step_snapshots.all()]
    if not (preview := world.store.previews.last(id=pick(random, owners))):
        return None
    if random.random() < 0.2:
        set_secret(world, random)
    if (pull := world.github.pulls.get(preview.number)) and pull.head.config:
        config = replace(pull.head.config, check="check")
        pull.head = world.commits.add(pull.head, config=config)
        announce(world, random, pull, "synchronize")
    else:
        world.ask(lambda server: server.service.submit(preview.name, "redeploy"))
    return preview.name


@event(1)
def settle_orphan(world, random):
    adopt, choice = random.random() < 0.6, random.random()

    def request(server):
        if orphans := server.orphans.all():
            id = orphans[int(choice * len(orphans))].id
            world.writes.removed_orphans.add(id)
            server.orphans.adopt(id, f"found-{id[:4]}") if adopt else server.orphans.remove(id)

    world.ask(request)
    return "adopt" if adopt else "remove"


@event(2)
def manage_builder(world, random):
    if not (builder := pick(random, world.store.builders.all(removed_at=None))):
        return None
    verb, hosts = random.choice(("reset", "remove", "egress")), random.choice(HOSTS)
    if verb == "egress":
        world.invariants.overrides[source_of(builder.origin)].add(hosts)
        world.ask(lambda server: set_builder_egress(server.store, server.firewall, builder, hosts))
    elif verb == "remove":
        world.ask(lambda server: server.bases.remove(builder))
    else:
        world.ask(lambda server: server.bases.reset(builder))
    return verb, builder.name, hosts
