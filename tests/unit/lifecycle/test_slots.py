from previewer.lifecycle.slots import BuildSlots


def test_a_busy_repository_does_not_starve_another():
    order = []
    slots = BuildSlots(1, order.append)
    requests = [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b"), ("b2", "b")]
    assert [slots.request(*request) for request in requests] == [True] + [False] * 4
    for _ in requests:
        slots.release(order[-1])
    assert order == ["a1", "b1", "a2", "b2", "a3"]


def test_a_preview_that_stops_waiting_never_takes_a_slot():
    order = []
    slots = BuildSlots(1, order.append)
    for id in "abc":
        slots.request(id, "origin")
    slots.release("b")
    slots.release("a")
    assert order == ["a", "c"]
