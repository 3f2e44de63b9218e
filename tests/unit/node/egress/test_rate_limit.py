import asyncio

import pytest

from previewer.node.egress.rate_limit import BURST, PER_SECOND, RateLimit


async def test_steps_beyond_a_burst_are_spread_out_and_idleness_saves_up_no_more(monkeypatch):
    async def sleep(seconds):
        delays.append(seconds)

    delays, limit = [], RateLimit()
    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "sleep", sleep)
        for now in (100.0, 5000.0):
            patch.setattr(asyncio.get_running_loop(), "time", lambda now=now: now)
            for _ in range(BURST + PER_SECOND):
                await limit.wait()
            assert delays[0] <= 0
            assert delays[-1] == pytest.approx(1)
            delays.clear()
