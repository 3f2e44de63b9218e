"""Talking to qemu-guest-agent. The guest controls it, so its answers are hostile input."""

import asyncio
import base64
import json
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic import BaseModel, Field

from previewer.common.errors import Unavailable
from previewer.node.runtimes import READ_CONSOLE

MAX_ANSWER = 64 * 1024
_RESYNC_SECONDS = 3
_POLL_SECONDS = 0.01  # the agent cannot announce that a program has ended
_DELIMITER = b"\xff"  # never valid JSON, so it resets the parser at either end


class _Answer(BaseModel):
    value: Any = Field(None, alias="return")
    error: Any = None


class _Process(BaseModel):
    pid: int


class _Status(BaseModel):
    exited: bool
    exitcode: int | None = None
    errors: str = Field("", alias="err-data")


class Agent:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._turn = asyncio.Lock()

    @classmethod
    async def over(cls, connection: socket.socket) -> "Agent":
        return cls(*await asyncio.open_unix_connection(sock=connection, limit=MAX_ANSWER))

    def close(self) -> None:
        self._writer.transport.abort()

    async def set_clock(self, seconds: float) -> None:
        async with self._conversation("set its clock", seconds):
            await self._call("guest-set-time", time=time.time_ns())

    async def run(self, purpose: str, command: list[str], stdin: bytes, seconds: float) -> None:
        async with self._conversation(purpose, seconds):
            arguments = {
                "path": command[0],
                "arg": command[1:],
                "input-data": base64.b64encode(stdin).decode(),
                "capture-output": True,
            }
            process = _Process.model_validate(await self._call("guest-exec", **arguments))
            status = _Status(exited=False)
            while not status.exited:
                await asyncio.sleep(_POLL_SECONDS)
                answer = await self._call("guest-exec-status", pid=process.pid)
                status = _Status.model_validate(answer)
            if status.exitcode != 0:
                raise ValueError(base64.b64decode(status.errors).decode(errors="replace"))

    @asynccontextmanager
    async def _conversation(self, purpose: str, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds), self._turn:
                await self._synchronise()
                yield
        except TimeoutError:
            raise Unavailable(
                f"The guest did not {purpose} in {seconds:g} s.", READ_CONSOLE
            ) from None
        except (EOFError, OSError):
            raise Unavailable(
                f"The guest stopped before it could {purpose}.", READ_CONSOLE
            ) from None
        except (ValueError, asyncio.LimitOverrunError) as error:
            raise Unavailable(
                f"The guest could not {purpose}: {error!s:.300}", READ_CONSOLE
            ) from None

    async def _synchronise(self) -> None:
        """Skip what is left of any earlier conversation, which a snapshot may have cut short."""
        while True:
            token = secrets.randbits(52)
            self._writer.write(_DELIMITER + _request("guest-sync-delimited", id=token))
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESYNC_SECONDS):
                    while b"%d" % token not in await self._line():
                        await asyncio.sleep(0)
                    return

    async def _call(self, command: str, **arguments: object) -> Any:
        self._writer.write(_request(command, **arguments))
        answer = _Answer.model_validate_json(await self._line())
        if answer.error:
            raise ValueError(answer.error)
        return answer.value

    async def _line(self) -> bytes:
        if line := await self._reader.readline():  # an overlong line is dropped, with a ValueError
            return line
        raise EOFError


def _request(command: str, **arguments: object) -> bytes:
    return json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n"
