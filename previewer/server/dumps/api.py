"""The operator's dumps: their states, and a first mask file for one."""

import asyncio
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from previewer.common.config.settings import Settings
from previewer.common.config.values import Text
from previewer.common.errors import Unavailable
from previewer.server.auth.callers import Admin
from previewer.server.dumps import listing
from previewer.server.dumps.listing import DumpJson
from previewer.server.dumps.machine import MaskingMachines
from previewer.server.dumps.suggestions import suggest_rules
from previewer.server.runloop.deadline import Unwanted
from previewer.server.runloop.threads import Threads
from previewer.server.web import inputs
from previewer.server.web.access import Access
from previewer.server.web.inputs import Body
from previewer.server.web.routing import Routes

routes = Routes()


class DumpFile(inputs.Input):
    file: Annotated[Text, Field(pattern="^/", max_length=4096)]


class MaskFileJson(TypedDict):
    rules: str


@dataclass(frozen=True)
class RuleWriter:
    machines: MaskingMachines
    threads: Threads = field(
        default_factory=lambda: Threads("readings of dumps", 1, each=1, waiting=0)
    )

    def write(self, path: Path, cancelled: threading.Event) -> str:
        try:
            with (
                self.machines.open_dump(path) as dump,
                self.machines.session(cancelled.is_set) as masker,
            ):
                return suggest_rules(masker.describe(dump))
        except Unwanted:
            raise Unavailable("The server is stopping.", "Try again in a moment.") from None


@routes.get("/dumps")
async def list_dumps(admin: Admin, settings: Settings) -> list[DumpJson]:
    """List the dumps that the server's file names.

    One is `stale` if its files could not be masked and an earlier masked dump serves, and `failed`
    if nothing does. `masked_at` and `rows` are those of the one that serves.
    """
    return await asyncio.to_thread(listing.list_dumps, settings)


@routes.post("/dumps/rules")
async def write_rules(
    admin: Admin, asked: Body[DumpFile], access: Access, writer: RuleWriter
) -> MaskFileJson:
    """Write a first mask file for a dump. `file` is its absolute path on the server's host."""
    await access.audit("dump rules", asked.file)
    cancelled = threading.Event()
    try:
        return MaskFileJson(
            rules=await writer.threads.run("", writer.write, Path(asked.file), cancelled)
        )
    finally:
        cancelled.set()
