"""A probe of the network that a deploy's steps are given."""


def reach_of_steps(world, monkeypatch, machine_id=None):
    """The hosts that each step may reach, in that machine or in any, filled in as they run."""
    reach, run = {}, world.guests._run

    def note(machine, step, *rest):
        if machine_id in (None, machine.id):
            reach[step.name] = world.backend.machine(machine.id).egress.allow
        return run(machine, step, *rest)

    monkeypatch.setattr(world.guests, "_run", note)
    return reach
