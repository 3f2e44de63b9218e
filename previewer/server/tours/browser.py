"""Chromium in one machine, and its tabs on an app in another."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from previewer.common.certificates import CertificateAuthority, new_authority
from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.guest import GUEST_USER
from previewer.common.names import SEPARATOR, process_label
from previewer.server.deploy.guests import Guests
from previewer.server.deploy.login_command import LoginCommands, LoginFailed
from previewer.server.machines.launch import Instance
from previewer.server.machines.sites import site_of
from previewer.server.model import Release, Workload
from previewer.server.runloop.deadline import Deadline
from previewer.server.tours.devtools import DevTools
from previewer.server.tours.relay import Relay
from previewer.server.tours.tab import Tab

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
        login = self.logins.run(app, command, self.devtools.deadline)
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


@contextmanager
def start_browser(
    guests: Guests, logins: LoginCommands, machine: Instance, deadline: Deadline
) -> Iterator[Browser]:
    """Run the browser in a machine of its image. Its owner's host names lead to the relay."""
    name, domain = machine.owner.name, guests.settings.domain(machine.owner.isolated)
    authority = CertificateAuthority(new_authority("previewer tour"))
    labels = (name, f"{name}{SEPARATOR}*", f"*.{name}")
    rules = ", ".join(f"MAP {each}.{domain} 127.0.0.1:{_RELAY_PORT}" for each in labels)
    program = [
        *("s6-setuidgid", GUEST_USER, "chromium-headless-shell", *_FLAGS),
        f"--host-resolver-rules={rules}",
        f"--ignore-certificate-errors-spki-list={authority.public_key_pin}",
    ]
    command = f"HOME=/tmp exec {shlex.join(program)} 3<&0 4>&1 </dev/null >/dev/null 2>&1"
    relay = Relay(guests.backend, authority)
    with (
        guests.shell(machine, deadline) as guest,
        DevTools.start(guest, command, deadline) as devtools,
    ):
        guest.listen(_RELAY_PORT, relay.take)
        devtools.call("Browser.getVersion", "", START_SECONDS)
        yield Browser(settings=guests.settings, devtools=devtools, relay=relay, logins=logins)
