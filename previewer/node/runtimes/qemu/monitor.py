"""QEMU's control channel, and the saving and loading of device state through it."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from qemu.qmp import QMPClient, QMPError

from previewer.errors import Unavailable
from previewer.node.runtimes import MemoryLost
from previewer.protocol import GIB, MIB

SECONDS = 120
MAX_DEVICE_STATE = 32 * MIB


class Monitor:
    def __init__(self, qmp: QMPClient) -> None:
        self._qmp = qmp

    async def has_run(self) -> bool:
        return await self._status("query-status") != "prelaunch"

    async def pause(self) -> None:
        await self._qmp.execute("stop")

    async def proceed(self) -> None:
        """Let the guest run, even if a save was left unfinished."""
        while await self._status("query-migrate") in ("setup", "active", "device", "cancelling"):
            await self._qmp.execute("migrate_cancel")
        await self._qmp.execute("cont")

    async def prepare_transfer(self) -> None:
        """Leave memory out of the stream, since it is in a file already."""
        capabilities = [{"capability": "x-ignore-shared", "state": True}]
        await self._qmp.execute("migrate-set-capabilities", {"capabilities": capabilities})
        await self._qmp.execute("migrate-set-parameters", {"max-bandwidth": 64 * GIB})

    async def save_devices(self) -> bytes:
        state = bytearray()
        async with self._transfer("migrate") as stream:
            while data := await asyncio.get_running_loop().sock_recv(stream, MIB):
                state += data
                if len(state) > MAX_DEVICE_STATE:
                    raise QMPError("the device state is too large")
        if await self._status("query-migrate") != "completed":
            raise QMPError("the device state was not saved")
        return bytes(state)

    async def load_devices(self, state: bytes) -> None:
        loop = asyncio.get_running_loop()
        async with self._transfer("migrate-incoming") as stream:
            with suppress(ConnectionError):
                await loop.sock_sendall(stream, state)
                stream.shutdown(socket.SHUT_WR)
                await loop.sock_recv(stream, 1)  # QEMU hangs up when it is done
        with suppress(QMPError):  # it exits if the state does not fit
            if await self._status("query-migrate") == "completed":
                return
        raise MemoryLost("QEMU refused the saved state.")

    @asynccontextmanager
    async def _transfer(self, command: str) -> AsyncIterator[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._qmp.send_fd_scm(theirs.fileno())
            ours.setblocking(False)
            await self._qmp.execute("getfd", {"fdname": "state"})
            await self._qmp.execute(command, {"uri": "fd:state"})
            yield ours

    async def _status(self, query: str) -> object:
        answer: Any = await self._qmp.execute(query)
        return answer.get("status")


@asynccontextmanager
async def monitor_over(connection: socket.socket) -> AsyncIterator[Monitor]:
    """A session for one operation. Between them, a guest cannot pile up events in the node."""
    qmp = QMPClient()
    try:
        async with asyncio.timeout(SECONDS):
            await qmp.connect(connection)
            yield Monitor(qmp)
    except (QMPError, TimeoutError) as error:
        raise Unavailable(
            f"QEMU failed: {str(error) or 'it does not answer'}.", "Read the machine's console."
        ) from error
    finally:
        with suppress(QMPError, EOFError, OSError):  # it repeats whatever ended the session
            await qmp.disconnect()
        connection.close()
