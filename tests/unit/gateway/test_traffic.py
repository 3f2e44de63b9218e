import asyncio
from datetime import timedelta

import pytest

from previewer.model import now
from previewer.previews.gates import Cut, Gates, Refused, StillClosed


@pytest.fixture
def demands():
    return []


@pytest.fixture
def traffic(demands):
    return Gates(demands.append)


async def visit(traffic, until=None, *, endless=False):
    """Start a request, and let it get as far as it can."""

    async def request():
        async with traffic.admit("p", timeout=30) as ticket:
            if endless:
                ticket.mark_endless()
            if until:
                await until.wait()
            return ticket.epoch

    task = asyncio.create_task(request())
    await asyncio.sleep(0)
    return task


async def test_a_gate_starts_closed_and_asks_for_its_worker(traffic, demands):
    with pytest.raises(StillClosed):
        async with traffic.admit("p", timeout=0.01):
            pass
    assert demands == ["p"]
    assert not traffic.is_open("p") and not traffic.waiting("p")
    assert traffic.last_activity("p") is None


async def test_one_reopen_from_a_thread_admits_everyone(traffic):
    visits = [await visit(traffic) for _ in range(3)]
    assert traffic.waiting("p")
    await asyncio.to_thread(traffic.reopen, "p")
    assert await asyncio.gather(*visits) == [traffic.epoch("p")] * 3


async def test_no_two_openings_share_an_epoch(traffic):
    epochs = set()
    for close in (traffic.hold, traffic.refuse, traffic.forget, traffic.hold):
        traffic.reopen("p")
        epochs.add(await (await visit(traffic)))
        close("p")
    assert len(epochs) == 4


async def test_a_waiter_goes_on_waiting_if_the_gate_closes_before_it_passes(traffic):
    waiter = await visit(traffic)
    traffic.reopen("p")
    traffic.hold("p")
    await asyncio.sleep(0.01)
    assert traffic.waiting("p")
    traffic.reopen("p")
    assert await waiter == traffic.epoch("p")


@pytest.mark.parametrize("end", [Gates.refuse, Gates.forget])
async def test_waiters_are_sent_to_look_again(traffic, end):
    waiter = await visit(traffic)
    end(traffic, "p")
    assert not traffic.waiting("p")
    with pytest.raises(Refused):
        await waiter


async def test_a_waiter_that_hangs_up_no_longer_counts(traffic):
    waiter = await visit(traffic)
    waiter.cancel()
    await asyncio.wait([waiter])
    assert not traffic.waiting("p")


async def test_a_drain_cuts_streams_and_lets_requests_finish(traffic):
    traffic.reopen("p")
    finish = asyncio.Event()
    request, stream = await visit(traffic, finish), await visit(traffic, finish, endless=True)
    traffic.hold("p")
    drain = asyncio.create_task(asyncio.to_thread(traffic.drain, "p", 30))
    with pytest.raises(Cut):
        await stream
    assert not drain.done()
    finish.set()
    await drain
    assert await request


async def test_a_drain_cuts_what_outlasts_it(traffic):
    traffic.reopen("p")
    request = await visit(traffic, asyncio.Event())
    traffic.hold("p")
    await asyncio.to_thread(traffic.drain, "p", 0.01)
    assert isinstance(request.exception(), Cut)


async def test_a_requests_own_timeout_is_not_taken_for_a_cut(traffic):
    traffic.reopen("p")
    with pytest.raises(TimeoutError):
        async with traffic.admit("p", timeout=1), asyncio.timeout(0):
            await asyncio.Future()


async def test_only_an_idle_gate_closes_for_sleep(traffic):
    before, finish = now() - timedelta(seconds=1), asyncio.Event()
    request = await visit(traffic, finish)
    traffic.reopen("p")
    assert not traffic.hold_if_idle("p", now()), "the request that woke it has not passed yet"
    await asyncio.sleep(0.01)
    assert not traffic.hold_if_idle("p", now()), "it is in flight"
    finish.set()
    await request
    assert not traffic.hold_if_idle("p", before), "it ended since"
    assert traffic.hold_if_idle("p", traffic.last_activity("p"))
    assert not traffic.is_open("p")
