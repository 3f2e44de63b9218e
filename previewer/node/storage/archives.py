"""A machine's or a snapshot's folder as a stream. tar keeps it sparse, and zstd checksums it."""

import asyncio
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from previewer.errors import Unavailable
from previewer.node.host import PATH
from previewer.node.storage.files import sync, sync_folder
from previewer.node.storage.pool import Pool
from previewer.node.storage.records import GUEST, RECORD

CHUNK = 1024**2


async def send(folder: Path, write: Callable[[bytes], Awaitable[None]]) -> None:
    async with _tar(folder, "--create", "--sparse", ".") as tar:
        assert tar.stdout
        while data := await tar.stdout.read(CHUNK):
            await write(data)


async def receive(pool: Pool, target: Path, chunks: AsyncIterator[bytes]) -> None:
    """The folder appears whole, or not at all. One that exists is kept."""
    pool.require_room()
    (staged := pool.scratch()).mkdir()
    try:
        async with _tar(staged, "--extract", "--no-same-owner") as tar:
            assert tar.stdin
            with suppress(ConnectionError):
                async for data in chunks:
                    tar.stdin.write(data)
                    await tar.stdin.drain()
            tar.stdin.close()
        if not (staged / RECORD).exists():
            raise Unavailable("The archive has no record.", "It will be sent again.")
        for folder in (staged / GUEST, staged):
            await asyncio.to_thread(sync_folder, folder)
        if not target.exists():
            staged.rename(target)
            await asyncio.to_thread(sync, target.parent)
    finally:
        await asyncio.to_thread(pool.discard, staged)


@asynccontextmanager
async def _tar(folder: Path, *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
    tar = await asyncio.create_subprocess_exec(
        *(
            "tar",
            "--use-compress-program=zstd --check --fast -T0",
            f"--directory={folder}",
            *arguments,
        ),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env={"PATH": PATH},
        limit=CHUNK,
    )
    try:
        yield tar
    except BaseException:
        with suppress(ProcessLookupError):
            tar.kill()
        raise
    finally:
        _, errors = await tar.communicate()
    if tar.returncode:
        reason = errors[-300:].decode(errors="replace").strip()
        raise Unavailable(f"A transfer between nodes failed: {reason}.", "It will be tried again.")
