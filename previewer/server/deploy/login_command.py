"""Running a login's command in a machine, as the app's user and with its variables."""

import secrets
import shlex
from dataclasses import dataclass
from datetime import timedelta

from previewer.common.errors import Invalid, PreviewerError
from previewer.common.guest import GUEST_USER
from previewer.common.terminal import plain
from previewer.server.deploy.bundle import HOME
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.inputs import DeployInputs
from previewer.server.deploy.login_output import MAX_BYTES, Login, parse_login
from previewer.server.machines.launch import Instance
from previewer.server.runloop.deadline import Deadline

SECONDS = 60
_TIMED_OUT = (124, 137)  # the statuses of timeout(1)
_SHOWN_BYTES = 2000
_MEND = "Its developer can try it with previewer exec, and mend it under [logins]."

# SSH brings both streams as one. So the errors come first, and then a mark and the output.
_SCRIPT = """\
. {home}/release/env
printed=$(set -o pipefail
    timeout -k 2 {seconds} bash --norc -e -o pipefail -c {command} </dev/null | head -c {limit})
status=$?
printf '%s%s' {mark} "$printed"
exit $status
"""


class LoginFailed(PreviewerError):
    def __init__(self, message: str, hint: str | None, errors: str = "") -> None:
        super().__init__(message, hint)
        # The end of what the command wrote to its standard error, without secrets.
        self.errors = errors


@dataclass(frozen=True, kw_only=True)
class LoginCommands:
    guests: Guests
    deploy_inputs: DeployInputs

    def run(self, machine: Instance, command: str, outer: Deadline | None = None) -> Login:
        mark, heard = secrets.token_hex(16), bytearray()

        def hear(data: bytes) -> None:
            heard[:] = (heard + data)[-2 * MAX_BYTES :]

        script = _SCRIPT.format(
            home=HOME, seconds=SECONDS, command=shlex.quote(command), limit=MAX_BYTES + 2, mark=mark
        )
        deadline = (outer or Deadline()).within(timedelta(seconds=SECONDS + 15), "Its command", "")
        with self.guests.shell(machine, deadline) as guest:
            as_user = ["exec", "s6-setuidgid", GUEST_USER, "bash", "--norc", "-c", script]
            status = guest.run(shlex.join(as_user), hear, deadline)
        errors, _, printed = bytes(heard).rpartition(mark.encode())
        redact = self.deploy_inputs.redactor(machine.owner)
        shown = redact(plain(errors.decode(errors="replace")))[-_SHOWN_BYTES:].strip()
        try:
            if status in _TIMED_OUT:
                raise Invalid(f"Its command was ended, as it is after {SECONDS} s.", _MEND)
            if status and len(printed) <= MAX_BYTES:
                raise Invalid(f"Its command exited with {status}.", _MEND)
            return parse_login(printed)
        except Invalid as error:
            raise LoginFailed(error.message, error.hint, shown) from None
