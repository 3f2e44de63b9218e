"""What visitors get while the server stops, while its node is away, and when files run short."""

import asyncio
import random
import resource
from itertools import pairwise

import pytest
from aiohttp import web
from websockets.frames import Frame, Opcode

from previewer.common.errors import NodeAway
from previewer.common.proxy import limits
from previewer.common.proxy.tunnel import _Frames


@pytest.fixture(autouse=True)
def preview(rig):
    return rig.add_preview()


async def test_a_write_in_flight_gets_its_answer_and_is_the_connections_last(rig):
    arrived, may_answer = asyncio.Event(), asyncio.Event()

    async def save(request):
        arrived.set()
        await may_answer.wait()
        return web.Response(text=await request.text())

    await rig.guest(save)
    posting = asyncio.ensure_future(rig.client.post("/", data="saved"))
    await arrived.wait()
    stopping = asyncio.create_task(rig.serving.aclose())
    assert not (await asyncio.wait([stopping], timeout=1.5))[0]
    may_answer.set()
    response = await posting
    assert (await response.text(), response.headers["Connection"]) == ("saved", "close")
    await stopping


async def test_a_write_waits_for_a_node_that_is_away_but_not_for_ever(rig, preview, monkeypatch):
    await rig.text_guest("saved")
    dial, refusals = rig.dial, iter(range(3))

    async def dial_late(*arguments):
        if next(refusals, None) is not None:
            raise NodeAway("It is restarting.")
        return await dial(*arguments)

    monkeypatch.setattr(rig.gateway.forwarder, "_dial", dial_late)
    monkeypatch.setattr(limits, "REUSE_SECONDS", 0)
    assert await (await rig.client.post("/", data="a")).text() == "saved"
    assert rig.demands.get_nowait() == preview.id
    assert rig.gates.has_returned(preview.id, preview.created_at)

    refusals = iter(range(10**6))
    monkeypatch.setattr(limits, "NODE_SECONDS", 0)
    assert (await rig.client.post("/", data="a")).status == 502


async def test_idle_connections_make_room_for_a_request(rig, monkeypatch):
    await rig.text_guest("served")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (30, 30))
    idle = [await asyncio.open_connection("127.0.0.1", rig.port) for _ in range(40)]
    assert await (await rig.client.get("/")).text() == "served"
    assert await idle[0][0].read() == b""
    for _, writer in idle:
        writer.close()


@pytest.mark.parametrize("seed", range(10))
async def test_a_close_frame_is_put_only_between_two_frames(seed):
    rng, stream, ends = random.Random(seed), b"", set()
    for size in rng.sample([0, 1, 125, 126, 65_535, 65_536], 6):
        stream += Frame(Opcode.BINARY, rng.randbytes(size)).serialize(mask=False)
        ends.add(len(stream))
    stream += Frame(Opcode.CLOSE, b"").serialize(mask=False)
    near_ends = {end + step for end in ends for step in range(11) if rng.random() < 0.6}
    cuts = sorted({0, len(stream), *(each for each in near_ends if each < len(stream))})

    async def chunks():
        for start, end in pairwise(cuts):
            yield stream[start:end]

    frames, passed = _Frames(), 0
    async for chunk in frames.follow(chunks()):
        passed += len(chunk)
        assert frames.may_close == (passed in ends)
