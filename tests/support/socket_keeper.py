"""A server under a stand-in for systemd, which keeps the sockets that the server hands it."""

import os
import socket
import subprocess

from previewer.admin.demo.installation import PREVIEWER

_AS_SYSTEMD = 'exec 3<&0 0</dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'


class SocketKeeper:
    def __init__(self, server, folder):
        self._server = server
        self._manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._manager.bind(address := str(folder / "notify"))
        self._manager.settimeout(60)
        self._environment = os.environ | {"NOTIFY_SOCKET": address}
        self._kept = None

    def restart(self):
        server = self._server
        server.stop()
        command = ["setpriv", "--pdeathsig", "TERM", *PREVIEWER, "serve", "--config", server.config]
        with server.log.open("ab") as log:
            server.process = subprocess.Popen(
                ["sh", "-c", _AS_SYSTEMD, "sh", *command] if self._kept else command,
                env=self._environment,
                stdin=self._kept or subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if self._kept is None:
            message, (self._kept,), *_ = socket.recv_fds(self._manager, 4096, 1)
            fields = dict(line.split("=") for line in message.decode().splitlines())
            assert fields["FDSTORE"] == "1"
            self._environment["LISTEN_FDNAMES"] = fields["FDNAME"]
        assert server.request("GET", f"{server.url}/healthz").is_success

    def __enter__(self):
        self.restart()
        return self

    def __exit__(self, *_):
        self._server.stop()
        self._manager.close()
        os.close(self._kept)
        self._server.start()
