from previewer.capacity.slots import BuildSlots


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


def test_bases_are_built_one_at_a_time_behind_previews_and_give_way():
    order = []
    slots = BuildSlots(2, order.append)
    slots.request("a1", "a")
    for origin in "abc":
        slots.request(f"{origin} base", origin, background=True)
    assert order == ["a1", "b base"] and not slots.contended
    slots.request("c1", "c")
    assert slots.contended
    slots.release("b base")
    slots.release("a1")
    assert order[2:] == ["c1", "a base"]
