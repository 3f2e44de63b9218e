"""Getting into a machine: the system's OpenSSH, with the API's tunnel as its ProxyCommand."""

import fcntl
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from previewer.cli.client import Client, preview_path, refusal
from previewer.cli.saved_login import cache_folder
from previewer.common.errors import Invalid, Unavailable
from previewer.common.guest import GUEST_HELPER, GUEST_USER
from previewer.common.terminal import plain

CHUNK = 256 * 1024
# The server holds a tunnel's opening for as long as a deploy may keep it waiting.
OPEN_SECONDS = 660
SUFFIX = ".previewer"


def keys_folder() -> Path:
    return cache_folder() / "ssh"


def options() -> dict[str, str]:
    """Return OpenSSH's settings for a host NAME.previewer.

    The tunnel fetches the keys as it opens.
    """
    folder = str(keys_folder()).replace("%", "%%")
    program = shlex.quote(sys.executable).replace("%", "%%")
    return {
        "ProxyCommand": f"{program} -m previewer ssh --stdio %h",
        "IdentityFile": f'"{folder}/%h.key"',
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": f'"{folder}/%h.known"',
        "StrictHostKeyChecking": "yes",
        "HostKeyAlgorithms": "ssh-ed25519",
        "KexAlgorithms": "curve25519-sha256",
        "ForwardAgent": "no",
        "LogLevel": "ERROR",
    }


def config_stanza() -> str:
    settings = {"User": GUEST_USER, **options()}
    return "\n".join([f"Host *{SUFFIX}", *(f"    {k} {v}" for k, v in settings.items())])


def command_line(program: str, *arguments: str) -> list[str]:
    if shutil.which(program) is None:
        raise Invalid(f"This needs OpenSSH's `{program}`.", "Install the package openssh-client.")
    settings = [f"-o{name}={value}" for name, value in options().items()]
    return [program, "-F", os.devnull, *settings, *arguments]


def host(client: Client, reference: str) -> str:
    """Save the preview's keys, and return USER@HOST for OpenSSH.

    OpenSSH looks at a key file before it starts the tunnel, so the keys must be there already.
    """
    return f"{GUEST_USER}@{_save_keys(client.get(f'{preview_path(reference)}/ssh/keys'))}"


def execution(client: Client, reference: str, *command: str) -> list[str]:
    """Return the ssh line that runs a command in the checkout, with the preview's variables."""
    remote = shlex.join(["exec", GUEST_HELPER, "execute", *command])
    return command_line("ssh", "-T", host(client, reference), remote)


def tunnel(client: Client, reference: str) -> None:
    """Join standard input and output to the machine's SSH port."""
    name = reference.removesuffix(SUFFIX)
    path = f"{preview_path(name)}/ssh"
    with _temporary_keys(client.get(f"{path}/keys")):
        try:
            with client.waiting(name, f"the machine of {name}"):
                socket = connect(
                    f"ws{client.api.removeprefix('http')}{path}",
                    additional_headers=client.headers,
                    compression=None,
                    open_timeout=OPEN_SECONDS,
                    ping_interval=None,
                )
            with socket:
                threading.Thread(target=_send_input, args=[socket], daemon=True).start()
                _receive_output(socket)
        except InvalidStatus as error:
            raise refusal(error.response.status_code, bytes(error.response.body)) from error
        except (WebSocketException, OSError) as error:
            raise Unavailable(f"The tunnel failed: {error}.", "Try again.") from error


def _receive_output(socket: ClientConnection) -> None:
    try:
        with suppress(BrokenPipeError):
            while True:
                sys.stdout.buffer.write(socket.recv(decode=False))
                sys.stdout.buffer.flush()
    except ConnectionClosed as closed:
        # OpenSSH would say only that the connection closed.
        if closed.rcvd and closed.rcvd.reason:
            raise Unavailable(plain(closed.rcvd.reason)) from None


def _send_input(socket: ClientConnection) -> None:
    with suppress(ConnectionClosed, OSError):
        while data := os.read(0, CHUNK):
            socket.send(data)
    socket.close()


@contextmanager
def _temporary_keys(keys: dict[str, str]) -> Iterator[None]:
    """Keep a preview's keys on disk during the block. The last tunnel deletes the private key.

    OpenSSH offers whichever key it found as it started. Left behind, the key of a removed preview
    would be offered to the next one of that name.
    """
    keys_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (keys_folder() / f"{_host_name(keys)}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        name = _save_keys(keys)

        def delete_key() -> None:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (keys_folder() / f"{name}.key").unlink(missing_ok=True)

        def hang_up(*_: object) -> None:
            delete_key()
            os._exit(0)  # OpenSSH has gone, and its caller may be waiting for standard error to end

        previous = signal.signal(signal.SIGHUP, hang_up)
        try:
            yield
        finally:
            delete_key()
            signal.signal(signal.SIGHUP, previous)


def _host_name(keys: dict[str, str]) -> str:
    return f"{Path(keys['name']).name}{SUFFIX}"


def _save_keys(keys: dict[str, str]) -> str:
    folder, name = keys_folder(), _host_name(keys)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for suffix, text in (("key", keys["private_key"]), ("known", f"{name} {keys['host_key']}\n")):
        # Another ssh may be reading the file, so it is replaced in one step.
        partial = folder / f".{os.getpid()}"
        partial.touch(mode=0o600)
        partial.write_text(text)
        partial.replace(folder / f"{name}.{suffix}")
    return name
