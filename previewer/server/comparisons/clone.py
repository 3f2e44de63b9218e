"""The one scratch machine in which a comparison is made. It is each side in turn."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from previewer.common.errors import NotFound
from previewer.common.guest import GUEST_CHECKOUT
from previewer.server.comparisons.measure.survey import Ask, Side, Unmeasured, program
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.ssh import Output
from previewer.server.machines.launch import Instance, Launch
from previewer.server.machines.machines import Machines
from previewer.server.model import Comparison, Release
from previewer.server.runloop.deadline import Deadline

# Where databases' files are looked for. The db_reader passes over the system's own folders.
DATA_FOLDERS = (GUEST_CHECKOUT, "/")
# A client's errors can quote rows, so they stay in the guest.
_READ_DATABASES = """exec 2>/dev/null
for app in /run/service/app-*; do : >"$app/stopping" && s6-svc -Ok "$app"; done
cat >/run/db_reader.zip && cd / &&
PYTHONHASHSEED={key:d} PYTHONPATH=/run/db_reader.zip exec /usr/bin/python3 -S -m db_reader"""


@dataclass(frozen=True, kw_only=True)
class Clone:
    machines: Machines
    guests: Guests
    comparison: Comparison
    machine: Instance
    deadline: Deadline

    def resume(self, side: Side) -> tuple[Release, bool]:
        """Load one side's snapshot. Return its release, and whether the app runs as it did."""
        comparison = self.comparison
        assert comparison.before and comparison.before_id
        release = comparison.after if side == "after" else comparison.before
        is_base = side == "before" and comparison.checkpoint is None
        launch = Launch(
            machine=self.machine,
            project=release.project,
            snapshot_id=comparison.id if side == "after" else comparison.before_id,
            clone=is_base,
            wait_for="services",
        )
        self.deadline.check()
        try:
            launched = self.machines.start(launch, self.deadline)
        except NotFound:
            raise Unmeasured(f"The snapshot from {side} it is gone.") from None
        if launched.problem:
            raise launched.problem
        return release, not (is_base or launched.booted)

    @contextmanager
    def read_databases(self, key: int, side: Side) -> Iterator[Ask]:
        """Yield a way to ask about one side's databases. It kills the app, so nothing writes."""
        services = self.resume(side)[0].project.machine.service_names
        place = {"services": services, "folders": DATA_FOLDERS}

        def ask(request: Mapping[str, object], output: Output) -> None:
            packed = io.BytesIO(program({**request, **place}))
            if guest.read(_READ_DATABASES.format(key=key), output, self.deadline, packed):
                raise Unmeasured("Its databases could not be read.")

        with self.guests.shell(self.machine, self.deadline) as guest:
            yield ask
