"""Checks of a host and its configuration, each with a remedy."""

import shutil
import socket
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import httpx

from previewer.config.settings import Settings
from previewer.errors import PreviewerError
from previewer.fleet.client import NodeClient
from previewer.github.client import GitHub
from previewer.protocol import GIB

LOW_DISK = 10 * GIB


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


def examine(settings: Settings, missing_programs: Mapping[str, str]) -> list[Finding]:
    return [
        _programs(missing_programs),
        _disk(settings),
        _runtime(settings),
        _server(settings),
        _names(settings),
        _github(settings),
    ]


def _programs(missing: Mapping[str, str]) -> Finding:
    missing = {**missing, **{each: each for each in ("git", "git-lfs") if not shutil.which(each)}}
    if not missing:
        return Finding("programs", "ok", "all are installed")
    packages = " ".join(sorted(set(missing.values())))
    return Finding(
        "programs", "fail", f"missing: {', '.join(missing)}", f"Run: apt-get install {packages}"
    )


def _disk(settings: Settings) -> Finding:
    state = settings.state_dir.absolute()
    free = shutil.disk_usage(next(p for p in (state, *state.parents) if p.exists())).free
    detail = f"{free / GIB:.0f} GiB free for {state}"
    if free < LOW_DISK:
        return Finding("disk", "warn", detail, "Free some space, or move state_dir.")
    return Finding("disk", "ok", detail)


def _runtime(settings: Settings) -> Finding:
    try:
        with closing(NodeClient(settings.node_socket)) as node:
            info = node.info()
    except PreviewerError as error:
        return Finding("node", "warn", error.message, "`previewer serve` starts one.")
    detail = f"{info.runtime} ({info.runtime_version}): {info.runtime_reason}"
    if info.runtime == "emulation":
        remedy = "Emulation is slow, and is no security boundary. Prefer a host with working KVM."
        return Finding("node", "warn", detail, remedy)
    return Finding("node", "ok", detail)


def _server(settings: Settings) -> Finding:
    try:
        httpx.get(f"{settings.url}/healthz", timeout=5).raise_for_status()
    except httpx.HTTPError as error:
        remedy = "Start `previewer serve`, and check that `url` leads to its `listen` address."
        return Finding("server", "warn", f"{settings.url} does not answer: {error}", remedy)
    return Finding("server", "ok", f"{settings.url} answers")


def _names(settings: Settings) -> Finding:
    wildcard = f"*.{settings.preview_domain}"
    if settings.preview_domain == "localhost":
        return Finding("dns", "ok", f"browsers and curl resolve {wildcard} on this host only")
    try:
        address = socket.getaddrinfo(f"doctor.{settings.preview_domain}", None)[0][4][0]
    except OSError:
        remedy = f"Add a DNS record for {wildcard} that points to this host."
        return Finding("dns", "fail", f"{wildcard} does not resolve", remedy)
    return Finding("dns", "ok", f"{wildcard} resolves to {address}")


def _github(settings: Settings) -> Finding:
    if settings.github is None:
        remedy = "Only `previewer up` makes previews until the configuration has [github]."
        return Finding("github", "warn", "not configured", remedy)
    try:
        return Finding("github", "ok", f"signed in as {GitHub(settings.github).identity()}")
    except PreviewerError as error:
        return Finding("github", "fail", error.message, error.hint)
