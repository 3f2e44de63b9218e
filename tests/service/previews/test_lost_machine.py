def test_a_wake_that_outlasts_its_machine_on_a_full_disk_ends_and_the_preview_is_rebuilt(world):
    id = world.serving()
    world.break_calls("node.machine", id)
    wake = world.submit(id, "wake")
    world.database_full = True
    world.writes.release_machine(id)
    world.backend.remove(id)
    world.faults.heal()
    world.wait(25)
    world.database_full = False
    world.until(lambda: world.store.commands.get(wake.id).status == "failed")
    world.until(lambda: len(world.deploys(id)) == 2, seconds=700)
    world.settle()
    assert world.answers(id)
