"""A comparison's tries, when its node fails."""


def ask_for_diff(world, id):
    world.command(id, "checkpoint", "saved")
    command = world.submit(id, "diff", "saved")
    world.until(lambda: world.store.comparisons.count(id=command.id))
    return lambda: world.store.comparisons.get(command.id)


def test_a_comparison_waits_for_a_node_that_restarts(world):
    comparison = ask_for_diff(world, world.serving())
    world.break_calls("node.", None, definite=False)
    world.wait(25)
    assert comparison().failures == 1 and not comparison().finished
    world.faults.heal()
    world.until(lambda: comparison().finished)
    assert comparison().measured and comparison().error is None


def test_a_comparison_whose_machine_never_starts_fails_and_says_so(world):
    comparison = ask_for_diff(world, world.serving())
    world.break_calls("node.restore", None, definite=False)
    world.until(lambda: comparison().finished)
    assert comparison().error == "Its throwaway machine failed 3 times."
