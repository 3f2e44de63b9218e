"""The node as a process. Machines outlive it, and the next one adopts them."""

import asyncio
import fcntl
import grp
import logging
import resource
import shutil
import signal
import socket
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

from aiohttp import web

from previewer.common.config.settings import MAX_SOCKET_PATH, Settings
from previewer.common.errors import Conflict, Invalid
from previewer.common.heap import tune_collector
from previewer.common.proxy.refusals import AppRunner
from previewer.common.runtimes import has
from previewer.common.tunnel import Forwarder, host_and_port, tls_context
from previewer.node import host, preflight
from previewer.node.api import Api
from previewer.node.binding import Binding
from previewer.node.holds import Holds
from previewer.node.images import builder
from previewer.node.images.recipes import MINIMAL, find_recipes
from previewer.node.images.templates import Templates
from previewer.node.machines import Machines
from previewer.node.runtimes.registry import Registry
from previewer.node.sandbox.cgroups import Cgroup
from previewer.node.storage.disk_pressure import watch_disk
from previewer.node.storage.images import Images
from previewer.node.storage.pool import Pool
from previewer.node.storage.snapshots import Snapshots
from previewer.node.tasks import Tasks, in_daemon_thread, repeat

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 3  # for operations under way; the next node repairs the rest
COLLECT_SECONDS = 3600
_MAX_SOCKET_PATH = MAX_SOCKET_PATH - 1  # `_listen` first binds a name that is one byte longer
_DISK_THREADS = 64


def run(settings: Settings) -> None:
    """Serve the node's API until SIGTERM or SIGINT."""
    while settings.upgrade_pending_file.exists():
        # An upgrade may still be undone, and the last release could not read what this one writes.
        time.sleep(1)
    preflight.require(settings)
    _check_socket(settings)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    tune_collector()
    with claimed(settings) as folder, suppress(asyncio.CancelledError):
        settings.node_socket.unlink(missing_ok=True)
        asyncio.run(_serve(settings, folder))


def check(settings: Settings) -> None:
    """Raise an error unless a node could start with these settings and take over its machines."""
    preflight.require(settings)
    _check_socket(settings)
    find_recipes(settings.images, settings.mirrors)
    preflight.read_records(settings.node_dir)


def release(settings: Settings, *, purge: bool) -> None:
    """End every machine and unmount the pool. `purge` deletes it too. No node may be running."""
    if not settings.node_dir.exists():
        return
    host.require_root()
    with claimed(settings) as folder:
        cgroup = Cgroup.of_node(folder)
        for each in [*map(cgroup.child, cgroup.children()), cgroup]:
            asyncio.run(each.destroy())
        Pool(folder).unmount()
        settings.node_socket.unlink(missing_ok=True)
        if purge:
            shutil.rmtree(folder)


async def _serve(settings: Settings, folder: Path) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_DISK_THREADS))
    main = asyncio.current_task()
    assert main
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: main.cancelling() or main.cancel())

    recipes = find_recipes(settings.images, settings.mirrors)

    def build_image() -> Path:
        return builder.build(
            settings.cache_dir,
            lambda step: log.info("image", extra={"step": step}),
            recipes[MINIMAL],
        )

    runtimes = await in_daemon_thread(
        lambda: Registry(
            settings.node.runtime,
            settings.cache_dir,
            build_image,
            containers_allowed=settings.node.containers_allowed,
        )
    )
    runtime = runtimes.default
    if not has(runtime.name, "own kernel"):
        log.warning("machines are containers: for trusted code alone")
    elif not has(runtime.name, "security boundary"):
        message = "machines are emulated: slow, and no security boundary"
        log.warning(message, extra={"why": runtimes.reason})
    pool = Pool(folder)
    pool.open()
    Images(pool).migrate()
    snapshots = Snapshots(pool)
    cgroup = Cgroup.of_node(folder)
    machines = Machines(pool, snapshots, runtimes, cgroup, settings.egress.allow_private)
    templates = Templates(pool, snapshots, machines, runtimes, settings.cache_dir, recipes)
    holds = Holds(pool, snapshots, machines)
    api = Api(Binding(folder), pool, runtimes, machines, snapshots, templates, holds)

    async def collect() -> None:
        await holds.collect()
        await templates.collect()

    async def keep_collecting() -> None:
        await asyncio.sleep(COLLECT_SECONDS)
        await repeat(collect, COLLECT_SECONDS)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(machines.release)
        await machines.adopt()
        await templates.collect()
        background = Tasks()
        stack.push_async_callback(background.cancel)
        background.spawn(watch_disk(pool, machines))
        background.spawn(keep_collecting())
        runner = AppRunner(api.application(), access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, _listen(settings), backlog=socket.SOMAXCONN).start()
        stack.callback(settings.node_socket.unlink, missing_ok=True)
        if remote := await _listen_remotely(settings):
            stack.callback(remote.close)
        log.info("node is ready", extra={"socket": settings.node_socket, "runtime": runtime.name})
        await loop.create_future()


@contextmanager
def claimed(settings: Settings) -> Iterator[Path]:
    """Lock the node's folder for this process alone, and yield its path."""
    folder = settings.node_dir.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"A node is already running on {folder}.", "Stop it, or use another state_dir."
            ) from None
        yield folder


def _check_socket(settings: Settings) -> None:
    if len(bytes(settings.node_socket)) > _MAX_SOCKET_PATH:
        raise Invalid(
            f"{settings.node_socket} is too long for a socket.",
            f"Set node.socket to a path of at most {_MAX_SOCKET_PATH} bytes.",
        )
    if group := settings.node.socket_group:
        try:
            grp.getgrnam(group)
        except KeyError:
            raise Invalid(
                f"There is no group {group!r}.", "Create it, or correct node.socket_group."
            ) from None


def _listen(settings: Settings) -> socket.socket:
    """Return the node's listening socket. It gets its name last, so whoever sees it can connect."""
    partial = Path(f"{settings.node_socket}~")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(partial))
    partial.chmod(0o660 if settings.node.socket_group else 0o600)
    if settings.node.socket_group:
        shutil.chown(partial, group=settings.node.socket_group)
    listener.listen(socket.SOMAXCONN)
    partial.rename(settings.node_socket)
    return listener


async def _listen_remotely(settings: Settings) -> asyncio.Server | None:
    address, certificate = settings.node.listen, settings.node.certificate_file
    if not (address and certificate):
        return None
    forwarder = Forwarder(lambda: asyncio.open_unix_connection(settings.node_socket))
    try:
        context = tls_context(ssl.Purpose.CLIENT_AUTH, certificate)
        return await asyncio.start_server(
            forwarder, *host_and_port(address), ssl=context, backlog=socket.SOMAXCONN
        )
    except OSError as error:
        hint = "Check node.listen and node.certificate_file."
        raise Invalid(f"The node cannot listen on {address}: {error}.", hint) from error
