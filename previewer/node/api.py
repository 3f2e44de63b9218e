"""The node's HTTP API. `previewer.server.machines.client` is its client."""

import errno
import json
import logging
import socket
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from previewer.common.errors import Invalid, NoRoom, PreviewerError
from previewer.common.protocol import (
    DIAL_ACCEPTED,
    DIAL_PROTOCOL,
    INSTALLATION_HEADER,
    Capture,
    Duplicate,
    Export,
    Id,
    Inventory,
    Keep,
    Mend,
    Message,
    NewEgress,
    NewMachine,
    NodeInfo,
    Restore,
    Shape,
    Stamp,
    TemplateEvent,
)
from previewer.common.release import RELEASE, RELEASE_HEADER
from previewer.common.runtimes import RuntimeName
from previewer.node import host, transfer
from previewer.node.binding import Binding
from previewer.node.holds import Holds
from previewer.node.images.templates import PREFIX, Templates
from previewer.node.machines import Machines
from previewer.node.runtimes.registry import Registry
from previewer.node.storage.images import Images
from previewer.node.storage.pool import Pool
from previewer.node.storage.snapshots import Snapshots

log = logging.getLogger(__name__)

MAX_REQUEST = 4 * 1024**2  # an export names every snapshot
_ID = TypeAdapter[str](Id)
_RUNTIME = TypeAdapter[RuntimeName | None](RuntimeName | None)

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Api:
    """The node's HTTP handlers.

    aiohttp lets a handler finish when its client hangs up, so no operation ends half-way.
    """

    binding: Binding
    pool: Pool
    runtimes: Registry
    machines: Machines
    snapshots: Snapshots
    templates: Templates
    holds: Holds

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_errors, self.admit], client_max_size=MAX_REQUEST)
        app.on_response_prepare.append(_name_release)
        app.add_routes(
            [
                web.get("/v1/info", self.info),
                web.post("/v1/templates", self.template),
                web.get("/v1/machines", self.list_machines),
                web.get("/v1/machines/{id}", self.get_machine),
                web.put("/v1/machines/{id}", self.create),
                web.delete("/v1/machines/{id}", self.remove),
                web.post("/v1/machines/{id}/start", self.start),
                web.post("/v1/machines/{id}/sleep", self.sleep),
                web.post("/v1/machines/{id}/stop", self.stop),
                web.put("/v1/machines/{id}/stamp", self.stamp),
                web.post("/v1/machines/{id}/mend", self.mend),
                web.post("/v1/machines/{id}/reshape", self.reshape),
                web.post("/v1/machines/{id}/restore", self.restore),
                web.put("/v1/machines/{id}/egress", self.set_egress),
                web.get("/v1/machines/{id}/console", self.console),
                web.get("/v1/machines/{id}/ports/{port:[0-9]{1,9}}", self.dial),
                web.get("/v1/snapshots", self.list_snapshots),
                web.get("/v1/snapshots/{id}", self.get_snapshot),
                web.put("/v1/snapshots/{id}", self.capture),
                web.post("/v1/snapshots/{id}/duplicate", self.duplicate),
                web.delete("/v1/snapshots/{id}", self.remove_snapshot),
                web.get("/v1/holds/{id}", self.get_hold),
                web.post("/v1/holds/{id}", self.keep),
                web.post("/v1/holds/{id}/archive", self.send_archive),
                web.delete("/v1/holds/{id}", self.release),
                web.get("/v1/inventory", self.inventory),
                web.put("/v1/archive", self.receive_archive),
            ]
        )
        return app

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if installation := request.headers.get(INSTALLATION_HEADER):
            self.binding.admit(_ID.validate_python(installation))
        elif request.path != "/v1/info":  # `doctor` on a fleet's node has no id to give
            self.binding.admit(None)
        return await handler(request)

    async def info(self, request: web.Request) -> web.Response:
        total_memory, free_memory = host.memory()
        return _json(
            NodeInfo(
                runtime=self.runtimes.default.name,
                runtime_reason=self.runtimes.reason,
                runtime_version=self.runtimes.default.version,
                on_request=tuple(each.name for each in self.runtimes.on_request),
                free_disk=self.pool.free(),
                used_disk=self.pool.used(),
                total_memory=total_memory,
                free_memory=free_memory,
                damaged=dict(ChainMap(*self.pool.damaged.values())),
            )
        )

    async def template(self, request: web.Request) -> web.StreamResponse:
        shape = await _body(request, Shape)
        runtime = _RUNTIME.validate_python(request.query.get("runtime"))
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})

        async def send(event: TemplateEvent) -> None:
            # The JSON is ASCII, because clients also split lines at Unicode's separators.
            await response.write(json.dumps(event.model_dump(mode="json")).encode() + b"\n")

        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                async for event in self.templates.follow(shape, runtime):
                    await send(event)
            except ConnectionError:
                raise
            except Exception as error:
                known = _explained(error)
                await send(TemplateEvent(error=known.message, hint=known.hint, status=known.status))
        return response

    async def list_machines(self, request: web.Request) -> web.Response:
        return _json(self.machines.all())

    async def get_machine(self, request: web.Request) -> web.Response:
        return _json(self.machines.get(_id(request)))

    async def create(self, request: web.Request) -> web.Response:
        return _json(await self.machines.create(_id(request), await _body(request, NewMachine)))

    async def remove(self, request: web.Request) -> web.Response:
        await self.machines.remove(_id(request))
        return web.Response(status=204)

    async def start(self, request: web.Request) -> web.Response:
        return _json(await self.machines.start(_id(request)))

    async def sleep(self, request: web.Request) -> web.Response:
        await self.machines.sleep(_id(request))
        return web.Response(status=204)

    async def stop(self, request: web.Request) -> web.Response:
        await self.machines.stop(_id(request))
        return web.Response(status=204)

    async def stamp(self, request: web.Request) -> web.Response:
        await self.machines.stamp(_id(request), await _body(request, Stamp))
        return web.Response(status=204)

    async def mend(self, request: web.Request) -> web.Response:
        await self.machines.mend(_id(request), await _body(request, Mend))
        return web.Response(status=204)

    async def reshape(self, request: web.Request) -> web.Response:
        return _json(await self.machines.reshape(_id(request), await _body(request, Shape)))

    async def restore(self, request: web.Request) -> web.Response:
        wanted = await _body(request, Restore)
        return _json(await self.machines.restore(_id(request), wanted.snapshot))

    async def set_egress(self, request: web.Request) -> web.Response:
        await self.machines.set_egress(_id(request), await _body(request, NewEgress))
        return web.Response(status=204)

    async def console(self, request: web.Request) -> web.Response:
        return web.Response(text=self.machines.console(_id(request)))

    async def dial(self, request: web.Request) -> web.Response:
        port = int(request.match_info["port"])
        if not 0 < port < 65536 or request.headers.get("Upgrade") != DIAL_PROTOCOL:
            raise Invalid(
                f"Port {port} cannot be dialled like this.",
                f"Ask for a port from 1 to 65535, with `Upgrade: {DIAL_PROTOCOL}`.",
            )
        run, guest = await self.machines.dial(_id(request), port)
        if transport := request.transport:
            # Take the connection from aiohttp. The client says nothing more until it is accepted.
            client: socket.socket = transport.get_extra_info("socket").dup()
            transport.abort()
            with suppress(OSError):
                client.send(DIAL_ACCEPTED)
            run.relay(client, guest)
        else:
            guest.close()
        return web.Response(status=101)  # never sent, since aiohttp has lost the connection

    async def list_snapshots(self, request: web.Request) -> web.Response:
        return _json(self.snapshots.all())

    async def get_snapshot(self, request: web.Request) -> web.Response:
        return _json(self.snapshots.get(_id(request)))

    async def get_hold(self, request: web.Request) -> web.Response:
        return _json(self.holds.get(_id(request)))

    async def keep(self, request: web.Request) -> web.Response:
        await self.holds.keep(_id(request), await _body(request, Keep))
        return web.Response(status=204)

    async def release(self, request: web.Request) -> web.Response:
        await self.holds.release(_id(request))
        return web.Response(status=204)

    async def inventory(self, request: web.Request) -> web.Response:
        images = [each.image.hash for each in Images(self.pool).all()]
        snapshots = {each.id: each.created_at for each in self.snapshots.all()}
        return _json(Inventory(images=images, snapshots=snapshots))

    async def send_archive(self, request: web.Request) -> web.StreamResponse:
        export = await _body(request, Export)
        chunks = await self.holds.export(_id(request), export)
        return await transfer.send(request, chunks, compress=export.compress)

    async def receive_archive(self, request: web.Request) -> web.Response:
        await transfer.receive(request, self.pool, MAX_REQUEST)
        return web.Response(status=204)

    async def capture(self, request: web.Request) -> web.Response:
        return _json(await self.machines.capture(_id(request), await _body(request, Capture)))

    async def duplicate(self, request: web.Request) -> web.Response:
        wanted = await _body(request, Duplicate)
        return _json(await self.snapshots.duplicate(wanted.source, _id(request)))

    async def remove_snapshot(self, request: web.Request) -> web.Response:
        await self.snapshots.remove(_id(request))
        return web.Response(status=204)


async def _name_release(request: web.Request, response: web.StreamResponse) -> None:
    response.headers[RELEASE_HEADER] = RELEASE


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        body = {"error": f"{error.reason}.", "hint": "Run the same version on server and node."}
        return web.json_response(body, status=error.status)
    except Exception as error:
        known = _explained(error)
        return web.json_response(known.to_json(), status=known.status)


def _explained(error: Exception) -> PreviewerError:
    if isinstance(error, PreviewerError):
        return error
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "request"
        return Invalid(f"{where}: {first['msg']}.", "Correct it and ask again.")
    log.error("request failed", exc_info=error)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return NoRoom("The node's disk is full.", "Remove previews, or free some of that disk.")
    return PreviewerError(f"The node failed: {error!r}.", "Read the node's log.")


def _id(request: web.Request) -> str:
    id = _ID.validate_python(request.match_info["id"])
    if id.startswith(PREFIX) and request.method != "GET":
        raise Invalid(f"Ids that begin with {PREFIX} are the node's own.", "Choose another.")
    return id


async def _body(request: web.Request, kind: type[M]) -> M:
    return kind.model_validate_json(await request.read())


def _json(content: Message | Sequence[Message]) -> web.Response:
    return web.Response(body=to_json(content), content_type="application/json")
