"""What listens in a guest, and what that says of a process whose port stays closed. Pure."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from previewer.common.config.project import INBOX_PORT, Project
from previewer.common.config.services import PORTS
from previewer.common.guest import MAIL_SERVICE_PORTS, S3_SERVICE_PORTS

# The ports of SSH, the services, and the relay under gVisor.
_NOT_THE_APP = {22, *PORTS.values(), *MAIL_SERVICE_PORTS, *S3_SERVICE_PORTS, INBOX_PORT, 53, 3128}
_SOCKET = re.compile(r"^([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4})$", re.MULTILINE)
_REACHABLE = {"0.0.0.0", "127.0.0.1", "::", str(ip_address("::ffff:127.0.0.1"))}
_ANNOUNCED = re.compile(r"(?i)(?::|\bport\W{0,3}|\b(?:on|at) )(\d{2,5})\b")
_OTHER_USE = re.compile(
    r"(?i)debugger|inspector|metrics|\bconnect(?:ing|ed) to\b|\bhmr\b|reload server"
)


@dataclass(frozen=True)
class Listeners:
    addresses: dict[int, str]  # by port
    # The processor time of all processes so far, in hundredths of a second.
    ticks: int

    @classmethod
    def parse(cls, report: str) -> "Listeners":
        """Parse the output of the helper's `listeners`, whose addresses are as in /proc/net/tcp."""
        ticks = re.search(r"^ticks (\d{1,18})$", report, re.MULTILINE)
        sockets = [(int(port, 16), _address(text)) for text, port in _SOCKET.findall(report)]
        # Of one port's addresses, a reachable one is kept.
        addresses = dict(sorted(sockets, key=lambda each: each[1] in _REACHABLE))
        return cls(addresses, int(ticks[1]) if ticks else 0)

    def remedy(self, project: Project, name: str, output: str) -> str | None:
        """Return advice for a process that listens on the wrong address or port, if it does.

        Another port counts only if the process has announced it in its `output`, and no other.
        """
        wanted = project.processes[name].port
        if wanted in self.addresses:
            if self.addresses[wanted] in _REACHABLE:
                return None
            return (
                f"It listens on {self.addresses[wanted]} alone, which visitors cannot reach. "
                "Have it listen on 127.0.0.1 or 0.0.0.0."
            )
        known = _NOT_THE_APP | {each.port for each in project.processes.values()}
        lines = [line for line in output.splitlines() if not _OTHER_USE.search(line)]
        announced = {int(port) for line in lines for port in _ANNOUNCED.findall(line)}
        if len(ports := announced & self.addresses.keys() - known) != 1:
            return None
        return (
            f"It listens on port {ports.pop()}. "
            f"Set processes.{name}.port to that, or have it listen on $PORT."
        )


def _address(text: str) -> str:
    words = bytes.fromhex(text)
    return str(ip_address(b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))))
