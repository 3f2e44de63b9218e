"""What goes wrong with the server's host, the node, machines and calls."""

from dataclasses import replace
from datetime import timedelta

from previewer.server.model import now
from tests.simulation.events.drawing import event, pick, pick_preview
from tests.simulation.faults import MODES, Fault

NODE_CALLS = (
    *("create", "start", "sleep", "stop", "restore", "capture", "remove", "remove_snapshot"),
    *("set_egress", "stamp", "machine", "template", "info", "has_snapshot", "duplicate", "mend"),
)


@event(3)
def restart(world, random):
    world.kill()
    world.scheduler.call_at(world.scheduler.now + random.choice((0, 0, 5)), world.start)
    return "now"


@event(2)
def long_outage(world, random):
    """Of the server or of its node, for longer than a preview may be idle."""
    began, days, of_node = now(), random.choice((8, 8, 30)), random.random() < 0.3
    if of_node:
        world.faults.active.append(fault := Fault("node.", "for ever"))
    else:
        world.kill()
    # A start that an earlier event has scheduled must not end it.
    world.down = not of_node
    world.writes.outages.append((began, began + timedelta(days=days)))
    world.scheduler.run_for(days * 24 * 3600)
    world.scheduler.last_event, world.down = world.scheduler.now, False
    if of_node:
        world.faults.active.remove(fault)
    world.process.be_punctual()
    world.start()
    return f"of the {'node' if of_node else 'server'}, for {days} days"


@event(3)
def restart_at_a_write(world, random):
    world.writes_left = random.randrange(25)
    return world.writes_left


@event(2)
def copy_database(world, random):
    world.copies.append(world.database.copy())
    return len(world.copies)


@event(2)
def swap_database(world, random):
    """To a new one, an older copy, or back to the right one."""
    present = world.database.copy()
    if world.right_database and random.random() < 0.8:
        content, world.right_database, what = world.right_database, None, "the right one"
    else:
        content = random.choice((None, *world.copies, *world.copies))
        world.right_database = world.right_database or present
        what = f"copy {world.copies.index(content) + 1}" if content else "a new one"
    world.use_database(content)
    world.start()
    return what


@event(2)
def fill_disk(world, random):
    world.backend.low_on_disk = True
    world.database_full = random.random() < 0.3
    return f"the database's too: {world.database_full}"


@event(1)
def reboot_host(world, random):
    backend, loses_kvm = world.backend, random.random() < 0.5
    world.kill()
    backend.restart()
    backend.runtime = "emulation" if loses_kvm else backend.runtime
    for machine in backend.machines():
        backend.change(machine.id, runtime=backend.runtime)
        if machine.state == "running":
            backend.stop(machine.id)
    world.start()
    return backend.runtime


@event(1)
def restart_node(world, random):
    world.backend.restart()
    return "its machines go on"


@event(3)
def harm_machine(world, random):
    backend, harm = world.backend, random.choice(("crash", "crash", "ruin", "ruin", "lose"))
    if machine := pick(random, backend.machines()):
        if harm == "crash":
            backend.stop(machine.id)
        elif harm == "ruin":
            backend.write(machine.id, replace(backend.contents(machine.id), ruined=True))
        else:
            world.writes.release_machine(machine.id)
            world.forecasts.forget()
            backend.remove(machine.id)
        return harm, machine.stamp.name
    return None


@event(9)
def break_calls(world, random):
    calls = random.choice(
        (
            *(f"node.{each}" for each in NODE_CALLS),
            *("node.", "node.", "guest.", "guest.send", "guest.step", "guest.start"),
            *("github.", "github.read", "github.write", "git.fetch", "git.list"),
        )
    )
    about_one = calls.startswith(("node", "guest")) and random.random() < 0.4
    preview = pick_preview(world, random) if about_one else None
    definite = not calls.startswith("git") and random.random() < 0.4
    fault = Fault(calls, random.choice(MODES), preview and preview.id, definite)
    world.faults.active.append(fault)
    return fault


@event(5)
def heal(world, random):
    world.faults.heal()
    world.github.hidden = world.database_full = world.backend.low_on_disk = False
    return "all"
