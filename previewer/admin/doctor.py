"""Checks of a host and its configuration, each with a remedy."""

import shutil
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from previewer.admin.backup.checks import examine_backups
from previewer.admin.backup.password import Password
from previewer.admin.domains import domains_of, examine_forks, with_own_certificate
from previewer.common.config import package_tools
from previewer.common.config.addresses import PrivateRange, is_local
from previewer.common.config.mirrors import private_mirror_ranges
from previewer.common.config.settings import FleetSettings, Settings
from previewer.common.errors import OtherRelease, PreviewerError, Unavailable, WrongInstallation
from previewer.common.findings import Finding
from previewer.common.plurals import counted
from previewer.common.protocol import GIB
from previewer.common.runtimes import has
from previewer.server.forges.drivers import connect_forge
from previewer.server.machines.client import NodeClient
from previewer.server.machines.fleet.nomad import Nomad
from previewer.server.machines.installation import find_installation_id
from previewer.server.machines.package_hosts import lacks_pip_files
from previewer.server.policy import is_rule

LOW_DISK = 10 * GIB
CERTIFICATE_DAYS = 14
SECONDS = 10
_DUMP_STATES = {
    "unmasked": "given to previews as it is",
    "masking": "being masked",
    "ready": "masked",
    "stale": "stale, so previews get an earlier one",
    "failed": "of no use, so new previews fail",
}


def examine(settings: Settings, config: Path, missing_programs: Mapping[str, str]) -> list[Finding]:
    return [
        _programs(missing_programs),
        _fleet(settings.fleet) if settings.fleet else _runtime(settings),
        *(
            _storage(folder)
            for folder in dict.fromkeys(filter(None, (settings.state_dir, settings.node.state_dir)))
        ),
        *examine_backups(settings, Password.of(settings, config)),
        _mirrors(settings),
        _server(settings),
        *_orphans(settings),
        *_dumps(settings),
        *map(_names, domains_of(settings)),
        examine_forks(settings),
        *_certificates(settings),
        *_preview_certificates(settings),
        *_private_previews(settings),
        *examine_code_host(settings),
    ]


def answers(url: str) -> bool:
    """Whether the server at this URL passes its health check."""
    try:
        return httpx.get(
            f"{url}/healthz", timeout=SECONDS, verify=ssl.create_default_context()
        ).is_success
    except httpx.HTTPError:
        return False


def ask_server(settings: Settings, path: str) -> list[dict[str, Any]] | None:
    """GET a list from this host's server as the admin, or return None if that fails."""
    try:
        headers = {"Authorization": f"Bearer {settings.admin_token_file.read_text().strip()}"}
        url = f"http://{settings.local_address}/api/v1{path}"
        answer = httpx.get(url, headers=headers, timeout=SECONDS, verify=False, trust_env=False)
        return list(answer.raise_for_status().json())
    except (OSError, httpx.HTTPError):
        return None


def _programs(missing: Mapping[str, str]) -> Finding:
    missing = {**missing, **{each: each for each in ("git", "git-lfs") if not shutil.which(each)}}
    if not missing:
        return Finding("programs", "ok", "all are installed")
    packages = " ".join(sorted(set(missing.values())))
    return Finding(
        "programs", "fail", f"missing: {', '.join(missing)}", f"Run: apt-get install {packages}"
    )


def _runtime(settings: Settings) -> Finding:
    installation = find_installation_id(settings.state_dir)
    try:
        with closing(NodeClient(settings.node_socket, installation=installation)) as node:
            info = node.info()
            if node.mismatch:
                raise node.mismatch
    except OtherRelease as error:
        return Finding("release", "warn", error.message, error.hint)
    except WrongInstallation as error:
        return Finding("installation", "fail", error.message, error.hint)
    except PreviewerError as error:
        return Finding("virtualisation", "warn", error.message, "Start it, and ask again as root.")
    if info.damaged:
        remedy = (
            "Put each file back, or remove its preview, checkpoint or folder. Restart the node."
        )
        return Finding("records", "fail", " ".join([*info.damaged.values()][:10]), remedy)
    detail = f"{info.runtime} ({info.runtime_version}): {info.runtime_reason}"
    if info.on_request:
        detail += f"; on request, {', '.join(info.on_request)}"
    if not has(info.runtime, "own kernel"):
        remedy = (
            "Containers share the host's kernel, so isolated code gets no preview. "
            'Prefer node.runtime = "auto" with node.allow_containers.'
        )
        return Finding("virtualisation", "warn", detail, remedy)
    if not has(info.runtime, "security boundary"):
        remedy = (
            "Emulation is slow, and is no security boundary. Prefer a host with KVM, or gVisor."
        )
        return Finding("virtualisation", "warn", detail, remedy)
    return Finding("virtualisation", "ok", detail)


def _fleet(settings: FleetSettings) -> Finding:
    try:
        with closing(Nomad(settings)) as nomad:
            count = len(nomad.members())
    except PreviewerError as error:
        return Finding("fleet", "fail", error.message, error.hint)
    if not count:
        return Finding(
            "fleet", "fail", "no host has joined", "Run `previewer host install --join`."
        )
    return Finding("fleet", "ok", f"Nomad has {count} nodes; `previewer nodes` shows them")


def _storage(folder: Path) -> Finding:
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    detail = f"{free / GIB:.0f} GiB free for {folder}"
    if free < LOW_DISK:
        return Finding("storage", "warn", detail, "Free some space, or move that folder.")
    return Finding("storage", "ok", detail)


def _mirrors(settings: Settings) -> Finding:
    try:
        ranges = private_mirror_ranges(settings.mirrors)
    except Unavailable as error:
        return Finding("mirrors", "fail", error.message, error.hint)
    closed = [
        entry
        for entry in ranges
        if not any(
            PrivateRange.model_validate(entry).network.subnet_of(allowed.network)
            for allowed in settings.egress.allow_private
        )
    ]
    if closed:
        remedy = f"Add to egress.allow_private: {', '.join(closed)}"
        return Finding("mirrors", "warn", "guests cannot reach this host's package mirrors", remedy)
    try:
        if lacks_pip_files(settings):
            # The answer is not stored, since root writes nothing in the server's folder.
            package_tools.default_pip_files()
    except Unavailable as error:
        return Finding("mirrors", "warn", error.message, error.hint)
    return Finding("mirrors", "ok", "guests may reach this host's package mirrors")


def _server(settings: Settings) -> Finding:
    if answers(settings.url):
        return Finding("server", "ok", f"{settings.url} answers")
    remedy = "Start `previewer serve`, and check that `url` leads to its `listen` address."
    return Finding("server", "warn", f"{settings.url} does not answer", remedy)


def _orphans(settings: Settings) -> Iterator[Finding]:
    if (orphans := ask_server(settings, "/orphans")) is None:
        return
    if count := len(orphans):
        remedy = "Put the right database back, or see `previewer orphans`."
        yield Finding("orphans", "warn", f"{count} machines or snapshots have no record", remedy)
    else:
        yield Finding("orphans", "ok", "every machine and snapshot has its record")


def _dumps(settings: Settings) -> Iterator[Finding]:
    for each in (ask_server(settings, "/dumps") if settings.dumps else None) or ():
        detail = f"that of {each['repository']} is {_DUMP_STATES[each['state']]}"
        if each["error"]:
            yield Finding("dump", "warn" if each["masked_at"] else "fail", detail, each["error"])
        elif each["state"] == "unmasked":
            remedy = (
                "Whoever can push can read every row. If they are real, draft a mask file with "
                "`previewer dump rules`, and name it as `mask` in [dumps]."
            )
            yield Finding("dump", "warn", detail, remedy)
        else:
            yield Finding("dump", "ok", detail)


def _names(domain: str) -> Finding:
    if is_local(domain):
        return Finding("dns", "ok", "browsers and curl resolve *.localhost on this host only")
    try:
        address = socket.getaddrinfo(f"doctor.{domain}", None)[0][4][0]
    except OSError:
        remedy = f"Add a DNS record for *.{domain} that points to this host."
        return Finding("dns", "fail", f"*.{domain} does not resolve", remedy)
    return Finding("dns", "ok", f"*.{domain} resolves to {address}")


def _certificates(settings: Settings) -> Iterator[Finding]:
    url = urlsplit(settings.url)
    if url.scheme == "https":
        yield _certificate(url.hostname or "", url.port or 443)
        wildcards = domains_of(settings) if settings.tls.dns else with_own_certificate(settings)
        for domain in domains_of(settings):
            if domain in wildcards:
                yield _certificate(f"doctor.{domain}", url.port or 443)
            else:
                detail = (
                    f"each preview under {domain} needs its own, and Let's Encrypt issues 50 a week"
                )
                yield Finding("wildcard", "warn", detail, "Set tls.dns, or at least tls.email.")
    elif url.hostname != "localhost":
        remedy = "Give `url` the scheme https, and run `previewer host install`."
        yield Finding("tls", "warn", "tokens and cookies travel unencrypted", remedy)


def _preview_certificates(settings: Settings) -> Iterator[Finding]:
    previews = ask_server(settings, "/previews") or ()
    if lacking := [each["name"] for each in previews if each.get("certificate_error")]:
        yield Finding(
            "certificates",
            "fail",
            f"None was issued for {counted(len(lacking), 'preview')}, such as {lacking[0]}",
            "See `journalctl -u caddy -u previewer-certificates`. A wildcard by tls.dns needs few.",
        )


def _private_previews(settings: Settings) -> Iterator[Finding]:
    """Name the previews that are private although no rule asks for it. An upgrade prints this."""
    previews = [
        *(ask_server(settings, "/previews") or ()),
        *(ask_server(settings, "/previews?closed=true") or ()),
    ]
    private = [each for each in previews if each.get("private") and not is_rule(each["private"])]
    for because in sorted({each["private_because"] for each in private}):
        names = ", ".join(each["name"] for each in private if each["private_because"] == because)
        yield Finding("privacy", "ok", f"each of these is private because {because}: {names}")


def _certificate(host: str, port: int) -> Finding:
    remedy = "Check the name's DNS, that ports 80 and 443 are open, and `journalctl -u caddy`."
    try:
        with (
            socket.create_connection((host, port), SECONDS) as connection,
            ssl.create_default_context().wrap_socket(connection, server_hostname=host) as secured,
        ):
            ends = ssl.cert_time_to_seconds(str((secured.getpeercert() or {})["notAfter"]))
    except OSError as error:
        return Finding("tls", "fail", f"{host}: {error}", remedy)
    days = int((ends - time.time()) // 86400)
    detail = f"the certificate of {host} is good for {days} more days"
    if days < CERTIFICATE_DAYS:
        return Finding("tls", "warn", detail, f"Renew tls.certificate_file if it is that. {remedy}")
    return Finding("tls", "ok", detail)


def examine_code_host(settings: Settings) -> Iterator[Finding]:
    if (table := settings.forge) is None:
        yield Finding("code host", "warn", "not configured", "Run `previewer setup`.")
        return
    try:
        forge = connect_forge(settings)
        assert forge
        manner = ", and polling" if table.polls else ""
        yield Finding(table.table, "ok", f"signed in as {forge.reader.identity()}{manner}")
        yield from forge.examine()
    except PreviewerError as error:
        yield Finding(table.table, "fail", error.message, error.hint)
