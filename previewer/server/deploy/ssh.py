"""An SSH connection to a machine, over a stream that its node dials."""

import io
import select
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import IO

import fabric
import paramiko

from previewer.common.errors import Unavailable
from previewer.common.guest import SSH_PORT
from previewer.server.deploy.ssh_limits import LimitedSocket
from previewer.server.machines.backend import Backend
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline

HANDSHAKE_SECONDS = 60
SSHD_START = timedelta(minutes=2)
POLL_SECONDS = 0.1
CHUNK = 64 * 1024
MAX_CHANNELS = 64

Output = Callable[[bytes], None]


class Running:
    """A command in the guest. Its standard input ends when this is closed."""

    def __init__(self, channel: paramiko.Channel, output: Output) -> None:
        self._channel = channel
        self._output = output

    def feed(self, file: IO[bytes], deadline: Deadline) -> None:
        while data := file.read(CHUNK):
            self.send(data, deadline)
        self.end_input()

    def send(self, data: bytes, deadline: Deadline) -> None:
        while data and not self._channel.exit_status_ready():
            deadline.check()
            if not (sent := self.offer(data)):
                self.poll(0)
            data = data[sent:]

    def offer(self, data: bytes) -> int:
        """Send data to the command's input, and return how many bytes the guest had room for."""
        try:
            return self._channel.send(data)
        except TimeoutError:
            return 0

    def resize(self, columns: int, rows: int) -> None:
        self._channel.resize_pty(columns, rows)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def poll(self, seconds: float) -> int | None:
        """Pass on the command's output, and return its exit status if it has ended."""
        channel = self._channel
        if channel.eof_received and not channel.recv_ready():
            channel.status_event.wait(seconds)
        else:
            _await_output(channel, seconds)
        if channel.recv_ready():
            self._output(channel.recv(CHUNK))
            return None
        if not channel.exit_status_ready():
            return None
        # The status can overtake the last output. The wait is short, as a daemon may hold the pipe
        # open.
        if not channel.eof_received:
            _await_output(channel, 0.5)
        if channel.recv_ready():
            return None
        if (status := channel.recv_exit_status()) < 0:
            raise EOFError("the command ended without an exit status")
        return status

    def wait(self, deadline: Deadline) -> int:
        while (status := self.poll(POLL_SECONDS)) is None:
            deadline.check()
        return status

    def drain(self, deadline: Deadline) -> None:
        """Pass on the output up to its end, which a slow guest can send long after the status."""
        while True:
            deadline.check()
            try:
                data = self._channel.recv(CHUNK)
            except TimeoutError:
                continue
            if not data:
                break
            self._output(data)
        if not self._channel.eof_received:
            raise EOFError("the command's output was cut off")


def _await_output(channel: paramiko.Channel, seconds: float) -> None:
    # select(2) fails for a descriptor above 1,023, which a busy server has.
    (poll := select.poll()).register(channel, select.POLLIN)
    poll.poll(seconds * 1000)


class Session:
    def __init__(self, connection: fabric.Connection, limited: LimitedSocket) -> None:
        self._connection = connection
        self._socket = limited

    @property
    def is_open(self) -> bool:
        return bool(self._connection.is_connected)

    def close(self) -> None:
        self._connection.client.close()

    def limit_to(self, deadline: Deadline) -> None:
        """Replace the deadline after which the connection is ended."""
        self._socket.deadline = deadline

    @contextmanager
    def start(self, command: str | None, output: Output) -> Iterator[Running]:
        """Start a command in the guest. With None, start a login shell on a terminal."""
        # Fabric's own `run` feeds input a character at a time, and keeps all output in memory.
        with _connection_faults():
            channel = self._connection.transport.open_session(timeout=HANDSHAKE_SECONDS)
            self._socket.channels.append(channel)
            with closing(channel):
                channel.set_combine_stderr(True)
                channel.settimeout(POLL_SECONDS)
                if command is None:
                    channel.get_pty("xterm-256color")
                    channel.invoke_shell()
                else:
                    channel.exec_command(command)
                yield Running(channel, output)

    def run(
        self, command: str, output: Output, deadline: Deadline, stdin: IO[bytes] | None = None
    ) -> int:
        with self.start(command, output) as running:
            if stdin:
                running.feed(stdin, deadline)
            return running.wait(deadline)

    def listen(self, port: int, take: Callable[[paramiko.Channel], None]) -> None:
        """Pass each connection to this port of the guest to `take`, which must not block."""

        def accept(channel: paramiko.Channel, *_: object) -> None:
            known = [each for each in self._socket.channels if not each.closed]
            if len(known) >= MAX_CHANNELS:
                channel.close()
            else:
                self._socket.channels = [*known, channel]
                take(channel)

        with _connection_faults():
            self._connection.transport.request_port_forward("127.0.0.1", port, accept)

    def read(self, command: str, output: Output, deadline: Deadline, stdin: IO[bytes]) -> int:
        """Run a command whose output is data, and pass on all of it. It must leave no daemon."""
        with self.start(command, output) as running:
            running.feed(stdin, deadline)
            running.drain(deadline)
            return running.wait(deadline)


@contextmanager
def connect(
    backend: Backend, machine: Instance, deadline: Deadline, user: str = "root"
) -> Iterator[Session]:
    """Log in, accepting only the host key that the machine's owner was given."""
    owner = machine.owner
    host_key, client_key = (
        paramiko.Ed25519Key.from_private_key(io.StringIO(key))
        for key in (owner.keys.host_key, owner.keys.client_key)
    )
    patience = time.monotonic() + SSHD_START.total_seconds()
    while True:
        try:
            stream = backend.dial(machine.id, SSH_PORT)
            break
        except Unavailable:
            deadline.check()
            if time.monotonic() > patience:
                raise
            time.sleep(0.02)
    limited = LimitedSocket(stream, deadline)
    connection = fabric.Connection(
        owner.name,
        user=user,
        config=fabric.Config(lazy=True, overrides={"load_ssh_configs": False}),
        connect_kwargs={
            "sock": limited,
            "pkey": client_key,
            "allow_agent": False,
            "look_for_keys": False,
            "banner_timeout": HANDSHAKE_SECONDS,
            "auth_timeout": HANDSHAKE_SECONDS,
        },
        connect_timeout=HANDSHAKE_SECONDS,
    )
    connection.client.set_missing_host_key_policy(paramiko.RejectPolicy())
    connection.client.get_host_keys().add(owner.name, host_key.get_name(), host_key)
    with closing(stream), closing(connection.client):
        with _connection_faults():
            connection.open()
        yield Session(connection, limited)


@contextmanager
def _connection_faults() -> Iterator[None]:
    try:
        yield
    except (paramiko.SSHException, EOFError, OSError) as error:
        raise Unavailable(
            f"The connection to the machine failed: {str(error) or 'it was closed'}.",
            "If this repeats, the machine may be short of memory: raise machine.memory.",
        ) from error
