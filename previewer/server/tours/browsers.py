"""A browser in a scratch machine of its own, and its visits to an app in another."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from previewer.common.certificates import CertificateAuthority, new_authority
from previewer.common.config.project import Machine, Process, Project
from previewer.common.config.settings import Settings
from previewer.common.guest import BROWSER_IMAGE, GUEST_USER
from previewer.common.names import SEPARATOR, process_label
from previewer.common.protocol import GIB
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.login_command import LoginCommands, LoginFailed
from previewer.server.machines.backend import Backend
from previewer.server.machines.boundary import Boundary
from previewer.server.machines.launch import Instance, Launch, Scratch
from previewer.server.machines.machines import Machines
from previewer.server.machines.memory import Memory
from previewer.server.machines.sites import site_of
from previewer.server.model import SCRATCH_PREFIX, Release, Workload, new_id
from previewer.server.runloop.deadline import Deadline
from previewer.server.tours.devtools import DevTools
from previewer.server.tours.relay import Relay
from previewer.server.tours.tab import Tab

CPUS, MEMORY, DISK = 2, GIB, 2 * GIB
START_SECONDS = 180.0
_RELAY_PORT = 8000
_FLAGS = (
    "--remote-debugging-pipe",
    "--user-data-dir=/tmp/browser",
    # The machine is the sandbox, and not every runtime can nest another.
    "--no-sandbox",
    "--no-zygote",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--block-new-web-contents",
    # One process then shows all pages, and starting one is what a guest is slow at.
    "--disable-site-isolation-trials",
    "--disable-features=BackForwardCache,ProactivelySwapBrowsingInstance,RenderDocument",
    # These give the same pixels each time.
    "--hide-scrollbars",
    "--font-render-hinting=none",
    "--disable-lcd-text",
    "--disable-partial-raster",
    "--force-color-profile=srgb",
    "--force-prefers-reduced-motion",
    "--blink-settings=imageAnimationPolicy=2",
)


@dataclass(frozen=True, kw_only=True)
class Browser:
    settings: Settings
    devtools: DevTools
    relay: Relay
    logins: LoginCommands

    def origins(self, owner: Workload, project: Project) -> list[str]:
        """Return the origins of the app's own pages, with the main one first."""
        served = (name for name, each in project.processes.items() if each.port)
        labels = dict.fromkeys(process_label(owner.name, project, name) for name in served)
        return [self.settings.preview_url(each, owner.isolated) for each in labels]

    @contextmanager
    def tab(
        self, app: Instance, release: Release, commits: Sequence[str] | None = None
    ) -> Iterator[Tab]:
        """Yield a new visitor's tab on the app. For `commits`, see `Tab`."""
        own = tuple(f"{each}/" for each in self.origins(app.owner, release.project))
        with self.relay.leading_to(app.id, site_of(self.settings, app.owner, release.project)):
            yield (tab := Tab(self.devtools, lambda url: url.startswith(own), commits))
            # After an error, the whole browser goes.
            tab.close()

    def log_in(self, tab: Tab, app: Instance, release: Release, command: str) -> str | None:
        """Give the tab a login's session. Return the page to which its link has led, if any."""
        origins = self.origins(app.owner, release.project)
        login = self.logins.run(app, command)
        tab.set_cookies(origins, login.cookies)
        if login.storage:
            tab.set_storage(origins[0], login.storage)
        if login.path is None:
            return None
        link = re.sub(r"\Ahttps?://(localhost|127\.0\.0\.1)(:\d+)?", "", login.path)
        link = origins[0] + link if link.startswith("/") else link
        if not link.startswith(tuple(f"{each}/" for each in origins)):
            raise LoginFailed("Its command printed a path that is not the app's.", None)
        arrival = tab.visit(link, None, ["desktop"])
        if (arrival.status or 500) >= 400:
            raise LoginFailed(f"Its path answered {arrival.status or 'nothing'}.", None)
        return arrival.leads_to


@dataclass(frozen=True, kw_only=True)
class Browsers:
    settings: Settings
    backend: Backend
    boundary: Boundary
    machines: Machines
    memory: Memory
    guests: Guests
    logins: LoginCommands

    def prepare(self, owner: Workload, check: Callable[[], None]) -> str:
        """Return the snapshot of a browser's new machine. The first call builds its image."""
        project = self._project()
        runtime = self.boundary.runtime_for_new(owner, project)
        return self.backend.template(project.machine.shape, lambda _: check(), runtime).id

    @contextmanager
    def open(
        self, owner: Workload, deadline: Deadline, *, may_evict: bool = False
    ) -> Iterator[Browser]:
        """Yield a browser that has the owner's trust, and reaches the hosts that it may."""
        scratch = Scratch(
            id=f"{SCRATCH_PREFIX}browser-{new_id()}",
            owner_id=owner.id,
            purpose="a browser",
            # Its user checks the deadline all the time.
            call_worker=lambda: None,
            may_evict=may_evict,
            is_browser=True,
        )
        is_unwanted = deadline.cancelled
        deadline = replace(
            deadline, cancelled=lambda: is_unwanted() or self.memory.must_sleep(scratch.id)
        )
        template, project = self.prepare(owner, deadline.check), self._project()
        authority = CertificateAuthority(new_authority("previewer tour"))
        relay = Relay(self.backend, authority)
        with self.machines.scratch(scratch) as machine:
            launch = Launch(
                machine=machine, project=project, snapshot_id=template, clone=True, serves=False
            )
            self.machines.start(launch, deadline)
            with (
                self.guests.shell(machine, deadline) as guest,
                DevTools.start(guest, self._command(owner, authority), deadline) as devtools,
            ):
                guest.listen(_RELAY_PORT, relay.take)
                devtools.call("Browser.getVersion", "", START_SECONDS)
                yield Browser(
                    settings=self.settings, devtools=devtools, relay=relay, logins=self.logins
                )

    def _command(self, owner: Workload, authority: CertificateAuthority) -> str:
        name, domain = owner.name, self.settings.domain(owner.isolated)
        labels = (name, f"{name}{SEPARATOR}*", f"*.{name}")
        rules = ", ".join(f"MAP {each}.{domain} 127.0.0.1:{_RELAY_PORT}" for each in labels)
        flags = (
            f"--host-resolver-rules={rules}",
            f"--ignore-certificate-errors-spki-list={authority.public_key_pin}",
        )
        browser = ["s6-setuidgid", GUEST_USER, "chromium-headless-shell", *_FLAGS, *flags]
        return f"HOME=/tmp exec {shlex.join(browser)} 3<&0 4>&1 </dev/null >/dev/null 2>&1"

    def _project(self) -> Project:
        limits = self.settings.limits
        machine = Machine(
            image=BROWSER_IMAGE, cpus=min(CPUS, limits.cpus), memory=MEMORY, disk=DISK
        )
        return Project(machine=machine, processes={"none": Process(port=_RELAY_PORT)})
