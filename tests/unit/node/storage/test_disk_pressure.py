import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

from previewer.node.storage import disk_pressure
from previewer.node.storage.pool import PAUSE_BELOW


async def test_the_watch_outlasts_failures_and_logs_them_once(monkeypatch, caplog):
    monkeypatch.setattr(disk_pressure, "LOOK_SECONDS", 0)
    pool = SimpleNamespace(free=Mock(side_effect=[OSError(), OSError(), PAUSE_BELOW - 1]))
    told = asyncio.get_running_loop().create_future()

    async def set_paused(paused):
        told.set_result(paused)
        await asyncio.Event().wait()

    machines = SimpleNamespace(paused=False, set_paused=set_paused)
    watch = asyncio.create_task(disk_pressure.watch_disk(pool, machines))
    await asyncio.wait([told, watch], return_when=asyncio.FIRST_COMPLETED)
    watch.cancel()
    assert told.result() is True
    assert [each.levelname for each in caplog.records] == ["ERROR", "WARNING"]
