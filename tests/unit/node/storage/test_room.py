import asyncio

import pytest

from previewer.node.storage.room import Room


@pytest.mark.parametrize(("free", "offered"), [(100, [100, 80, 60]), (25, [25, 5, -15])])
async def test_saves_that_do_not_fit_together_take_turns(free, offered):
    used, seen = 0, []
    room = Room(lambda: free - used)

    async def save():
        nonlocal used
        async with room.claim(20) as left:
            seen.append(left)
            await asyncio.sleep(0)
            used += 20

    await asyncio.gather(save(), save(), save())
    assert seen == offered
