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


@dataclass(frozen=True)
class Listeners:
    addresses: dict[int, str]  # by port
    # The processor time of all processes so far, in hundredths of a second.
    ticks: int

    @classmethod
    def parse(cls, report: str) -> "Listeners":
        """Parse the output of the helper's `listeners`, whose addresses are as in /proc/net/tcp."""
        ticks = re.search(r"^ticks (\d{1,18})$", report, re.MULTILINE)
        addresses = {int(port, 16): _address(text) for text, port in _SOCKET.findall(report)}
        return cls(addresses, int(ticks[1]) if ticks else 0)

    def remedy(self, project: Project, name: str, output: str) -> str | None:
        """Return advice for a process that listens on the wrong address or port, if it does.

        Another port counts only if the process has announced it in its `output`.
        """
        wanted = project.processes[name].port
        if wanted in self.addresses:
            return (
                f"It listens on {self.addresses[wanted]} alone, which visitors cannot reach. "
                "Have it listen on 127.0.0.1 or 0.0.0.0."
            )
        known = _NOT_THE_APP | {each.port for each in project.processes.values()}
        for port in sorted(self.addresses.keys() - known):
            if re.search(rf"(?<![\d.]){port}(?!\d)", output):
                return (
                    f"It listens on port {port}. "
                    f"Set processes.{name}.port to that, or have it listen on $PORT."
                )
        return None


def _address(text: str) -> str:
    words = bytes.fromhex(text)
    return str(ip_address(b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))))
