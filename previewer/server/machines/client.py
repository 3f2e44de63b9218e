"""The server's only way to a machine. Every call can be repeated, and has a deadline."""

import asyncio
import itertools
import json
import logging
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from pydantic import TypeAdapter, ValidationError

from previewer.common.errors import (
    Invalid,
    NodeAway,
    NotFound,
    OtherRelease,
    PreviewerError,
    Unavailable,
    error_from_json,
)
from previewer.common.protocol import (
    DIAL_ACCEPTED,
    DIAL_PROTOCOL,
    INSTALLATION_HEADER,
    Capture,
    Duplicate,
    Export,
    Hold,
    Id,
    Import,
    Inventory,
    Keep,
    Machine,
    Mend,
    Message,
    NewEgress,
    NewMachine,
    NodeInfo,
    Restore,
    Shape,
    Snapshot,
    Stamp,
    Started,
    TemplateEvent,
)
from previewer.common.release import RELEASE, RELEASE_HEADER, node_mismatch
from previewer.common.runtimes import RuntimeName

log = logging.getLogger(__name__)

QUERY_SECONDS = 30
CHANGE_SECONDS = 600  # a change may wait for another, and then boot a guest under emulation
DIAL_SECONDS = 20
_MAX_ANSWER = 64 * 1024
_ID = TypeAdapter[str](Id)
_MACHINES, _SNAPSHOTS = TypeAdapter(list[Machine]), TypeAdapter(list[Snapshot])


class NodeClient:
    """A client of one node. It is synchronous, apart from `dial_async`, and thread-safe."""

    def __init__(
        self, socket: Path, name: str | None = None, *, installation: str | None = None
    ) -> None:
        """Make a client. Without an installation's id, a node that is bound answers only `info`."""
        self._socket = socket
        self._headers = {INSTALLATION_HEADER: _checked(installation)} if installation else {}
        self._name = name or f"at {socket}"
        # Set while the node's last answer was from another release.
        self.mismatch: OtherRelease | None = None
        self._http = httpx.Client(
            transport=httpx.HTTPTransport(
                uds=str(socket), limits=httpx.Limits(max_keepalive_connections=0)
            ),
            base_url="http://node",
            headers=self._headers,
            timeout=QUERY_SECONDS,
            trust_env=False,
            event_hooks={"response": [self._compare_release]},
        )

    def close(self) -> None:
        self._http.close()

    def info(self) -> NodeInfo:
        try:
            return NodeInfo.model_validate(self._call("GET", "/v1/info").json())
        except ValidationError as error:
            raise self.mismatch or error from None

    def template(
        self, shape: Shape, on_progress: Callable[[str], None], runtime: RuntimeName | None = None
    ) -> Snapshot:
        """Return the snapshot of the booted image in this shape, which is made on first use.

        `on_progress` gets "" each quiet second. It may raise to stop waiting; the work goes on.
        `runtime` is one that the node offers, or None for its default.
        """
        for event in self._template_events(shape, runtime):
            if event.snapshot:
                return event.snapshot
            if event.error:
                raise error_from_json(event.status, event.model_dump())
            on_progress(event.progress)
        raise Unavailable("The node stopped while it prepared the image.", "Try again.")

    def machines(self) -> list[Machine]:
        return _MACHINES.validate_json(self._call("GET", "/v1/machines").content)

    def machine(self, id: str) -> Machine | None:
        with suppress(NotFound):
            return Machine.model_validate(self._call("GET", _machine(id)).json())
        return None

    def create(self, id: str, new: NewMachine) -> Started:
        """Clone a snapshot and give it an identity. A machine that exists is only started."""
        return Started.model_validate(self._call("PUT", _machine(id), new).json())

    def start(self, id: str) -> Started:
        """Resume a sleeping machine, or boot a stopped one."""
        return Started.model_validate(self._call("POST", f"{_machine(id)}/start").json())

    def sleep(self, id: str) -> None:
        self._call("POST", f"{_machine(id)}/sleep")

    def stop(self, id: str) -> None:
        """Cut the power: the disk is kept, and memory is lost, whether running or saved."""
        self._call("POST", f"{_machine(id)}/stop")

    def stamp(self, id: str, stamp: Stamp) -> None:
        self._call("PUT", f"{_machine(id)}/stamp", stamp)

    def mend(self, id: str, known: Mend) -> None:
        """Give a machine a new record if its own is damaged. Its disk and its memory stay."""
        self._call("POST", f"{_machine(id)}/mend", known)

    def reshape(self, id: str, shape: Shape) -> Started:
        """Boot the same disk on other hardware. Disks only grow."""
        return Started.model_validate(self._call("POST", f"{_machine(id)}/reshape", shape).json())

    def capture(
        self,
        machine_id: str,
        snapshot_id: str,
        *,
        use_reserve: bool = False,
        disk_only: bool = False,
        warm: bool = False,
        then_restore: str | None = None,
    ) -> Snapshot:
        """Snapshot a machine, awake or not. A snapshot that exists is returned as it is.

        With `use_reserve` it is refused only if it would not fit on the disk. With `disk_only`
        it has all that the guest has written to files, and no memory.
        """
        body = Capture(
            machine=_checked(machine_id),
            use_reserve=use_reserve,
            disk_only=disk_only,
            warm=warm,
            then_restore=then_restore,
        )
        return Snapshot.model_validate(self._call("PUT", _snapshot(snapshot_id), body).json())

    def duplicate(self, source: str, snapshot_id: str) -> Snapshot:
        """Give a snapshot's contents a second id. A snapshot that exists is returned as it is."""
        path, body = f"{_snapshot(snapshot_id)}/duplicate", Duplicate(source=_checked(source))
        return Snapshot.model_validate(self._call("POST", path, body).json())

    def restore(self, machine_id: str, snapshot_id: str) -> Started:
        """Replace a machine, if there is one, with a snapshot and the identity inside it.

        The machine keeps its stamp and its egress rules.
        """
        body = Restore(snapshot=_checked(snapshot_id))
        response = self._call("POST", f"{_machine(machine_id)}/restore", body)
        return Started.model_validate(response.json())

    def set_egress(self, id: str, new: NewEgress) -> None:
        """Set a machine's egress rules, which are in force on return and until the next call."""
        self._call("PUT", f"{_machine(id)}/egress", new)

    def remove(self, id: str) -> None:
        self._call("DELETE", _machine(id))

    def snapshots(self) -> list[Snapshot]:
        return _SNAPSHOTS.validate_json(self._call("GET", "/v1/snapshots").content)

    def has_snapshot(self, id: str) -> bool:
        with suppress(NotFound):
            return self._call("GET", _snapshot(id)).is_success
        return False

    def snapshot(self, id: str) -> Snapshot:
        return Snapshot.model_validate(self._call("GET", _snapshot(id)).json())

    def keep(self, hold: str, keep: Keep) -> None:
        """Add a copy to a hold.

        A hold begins with its first copy, and keeps each as it is until it is released.
        """
        self._call("POST", _hold(hold), keep)

    def hold(self, id: str) -> Hold:
        return Hold.model_validate(self._call("GET", _hold(id)).json())

    def release(self, hold: str) -> None:
        self._call("DELETE", _hold(hold))

    def inventory(self) -> Inventory:
        return Inventory.model_validate(self._call("GET", "/v1/inventory").json())

    def export(self, hold: str, export: Export) -> Iterator[bytes]:
        """Yield an archive of a hold's items. `hold` then says what had to be left out."""
        path, body = f"{_hold(hold)}/archive", export.model_dump(mode="json")
        with (
            self._reaching(),
            self._http.stream("POST", path, json=body, timeout=CHANGE_SECONDS) as response,
        ):
            _raise_for_status(response)
            yield from response.iter_raw()

    def receive(self, wanted: Import, archive: Iterable[bytes]) -> None:
        """Import an archive.

        All of its items appear, or none, and those that the node has are kept.
        """
        body = itertools.chain([f"{wanted.model_dump_json()}\n".encode()], archive)
        with self._reaching():
            response = self._http.put("/v1/archive", content=body, timeout=CHANGE_SECONDS)
        _raise_for_status(response)

    def remove_snapshot(self, id: str) -> None:
        self._call("DELETE", _snapshot(id))

    def console(self, id: str) -> str:
        """Return the tail of the serial console. The guest wrote it, so it is hostile text."""
        return self._call("GET", f"{_machine(id)}/console").text

    def dial(self, id: str, port: int) -> socket.socket:
        """Return a blocking connection to a port on the guest's loopback address."""
        with self._reaching(), ExitStack() as on_failure:
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(DIAL_SECONDS)
            connection.connect(str(self._socket))
            connection.sendall(_dial_request(id, port, self._headers))
            answer = b""
            while wanted := _dial_wants(answer):
                answer += _received(connection.recv(wanted))
            connection.settimeout(None)
            on_failure.pop_all()
            return connection

    async def dial_async(self, id: str, port: int) -> socket.socket:
        """Return a non-blocking connection like that of `dial`, for an event loop."""
        loop = asyncio.get_running_loop()
        with self._reaching(NodeAway), ExitStack() as on_failure:
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            async with asyncio.timeout(DIAL_SECONDS):
                await loop.sock_connect(connection, str(self._socket))
                await loop.sock_sendall(connection, _dial_request(id, port, self._headers))
                answer = b""
                while wanted := _dial_wants(answer):
                    answer += _received(await loop.sock_recv(connection, wanted))
            on_failure.pop_all()
            return connection

    def _call(self, method: str, path: str, body: Message | None = None) -> httpx.Response:
        with self._reaching():
            response = self._http.request(
                method,
                path,
                json=body and body.model_dump(mode="json"),
                timeout=QUERY_SECONDS if method == "GET" else CHANGE_SECONDS,
            )
        _raise_for_status(response)
        return response

    def _compare_release(self, response: httpx.Response) -> None:
        """Log once that the node is of another release. It is still used, as during an upgrade."""
        release = response.headers.get(RELEASE_HEADER)
        mismatch = None if release == RELEASE else node_mismatch(self._name, release)
        if mismatch and not self.mismatch:
            log.warning("a node is of another release", extra={"reason": str(mismatch)})
        self.mismatch = mismatch

    def _template_events(
        self, shape: Shape, runtime: RuntimeName | None
    ) -> Iterator[TemplateEvent]:
        query = {"runtime": runtime} if runtime else {}
        with (
            self._reaching(),
            self._http.stream(
                "POST", "/v1/templates", params=query, json=shape.model_dump()
            ) as response,
        ):
            _raise_for_status(response)
            yield from map(TemplateEvent.model_validate_json, response.iter_lines())

    @contextmanager
    def _reaching(self, when_gone: type[Unavailable] = Unavailable) -> Iterator[None]:
        try:
            yield
        except (httpx.TransportError, OSError) as error:
            is_gone = isinstance(error, ConnectionError | FileNotFoundError)
            raise (when_gone if is_gone else Unavailable)(
                f"The node {self._name} does not answer ({str(error) or 'timed out'}).",
                "Check that `previewer node` is running, and read its log.",
            ) from error


def _raise_for_status(response: httpx.Response) -> None:
    if response.is_error:
        raise error_from_json(response.status_code, json.loads(response.read()))


def _checked(id: str) -> str:
    try:
        return _ID.validate_python(id)
    except ValidationError:
        raise Invalid(
            f"{id!r} is not an id.", "Use up to 63 lowercase letters, digits and hyphens."
        ) from None


def _machine(id: str) -> str:
    return f"/v1/machines/{_checked(id)}"


def _snapshot(id: str) -> str:
    return f"/v1/snapshots/{_checked(id)}"


def _hold(id: str) -> str:
    return f"/v1/holds/{_checked(id)}"


def _dial_request(id: str, port: int, headers: Mapping[str, str]) -> bytes:
    fields = {"Host": "node", "Connection": "Upgrade", "Upgrade": DIAL_PROTOCOL, **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"GET {_machine(id)}/ports/{port:d} HTTP/1.1\r\n{lines}\r\n".encode()


def _dial_wants(answer: bytes) -> int:
    """Return how many more bytes belong to the node's answer. Those after it are the guest's."""
    if answer == DIAL_ACCEPTED:
        return 0
    if DIAL_ACCEPTED.startswith(answer):
        return len(DIAL_ACCEPTED) - len(answer)
    head, _, body = answer.partition(b"\r\n\r\n")
    with suppress(json.JSONDecodeError):
        refusal = json.loads(body)
        raise error_from_json(int(head.split()[1]), refusal)
    if len(answer) >= _MAX_ANSWER:
        raise PreviewerError("The node's answer makes no sense.", "Restart the node.")
    return _MAX_ANSWER - len(answer)


def _received(data: bytes) -> bytes:
    if not data:
        raise ConnectionResetError("it hung up")
    return data
