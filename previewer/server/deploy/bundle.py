"""All that a deploy sends to a guest, as one archive: the helper, scripts and the commit.

The helper goes with each deploy, so a machine that an older release made understands a newer one.
The commit goes as git objects, so nothing is unpacked on the host and no token enters a guest.
"""

import io
import shlex
import tarfile
import tempfile
from collections.abc import Mapping
from importlib.resources import files
from typing import IO
from urllib.parse import urlsplit

from previewer.common.config.project import Machine, Process, Step
from previewer.common.config.schedule import schedule_pattern
from previewer.common.config.services import POSTGRES
from previewer.common.guest import (
    GUEST_BUCKET_SETUP,
    GUEST_CHECKOUT,
    GUEST_HELPER,
    GUEST_INSTALLER,
    GUEST_POSTGRES_INSTALLER,
    SELF_HOST,
)
from previewer.common.templating import templates_in
from previewer.server.deploy.bucket import AWS_CONFIG
from previewer.server.deploy.plan import Plan, substitute
from previewer.server.deploy.programs import pack_program
from previewer.server.deploy.tools import node_folder, other_postgres, path_folders, prefixes
from previewer.server.model import Release
from previewer.server.source.commit import Checkout

HOME = GUEST_HELPER.rpartition("/")[0]
# Unpacking runs one program, as starting each is slow. It makes the folders, and removes the last
# release's.
UNPACK = "tar -xmf - -C / --recursive-unlink"
_PYTHON_HOOK = "python/sitecustomize.py"

_PROGRAMS = (GUEST_HELPER, GUEST_INSTALLER, GUEST_POSTGRES_INSTALLER, GUEST_BUCKET_SETUP)
_templates = templates_in("server/deploy/templates")


def write_bundle(plan: Plan, known: Release | None, certificate: str, output: IO[bytes]) -> None:
    """Write the archive for a plan, without the objects that the `known` release has sent.

    `certificate` is that of the authority which the guest is to trust.
    """
    held = {"": known.sha, **known.submodules} if known else {}
    dropped = (
        plan.previous.submodules.keys() if plan.previous else set()
    ) - plan.release.submodules.keys()
    with tarfile.open(fileobj=output, mode="w") as archive:
        (folder := tarfile.TarInfo(f"{HOME[1:]}/release")).type = tarfile.DIRTYPE
        folder.mode = 0o755
        archive.addfile(folder)
        for name in (each.rpartition("/")[2] for each in _PROGRAMS):
            with files("previewer.server.deploy").joinpath(name).open("rb") as program:
                _add(archive, name, program, mode=0o755)
        for service in files("previewer.server.deploy").joinpath("offered").iterdir():
            for script in service.iterdir():
                with script.open("rb") as program:
                    _add(archive, f"release/offered/{service.name}/{script.name}", program, 0o755)
        _add(archive, "release/bin/load-dump", io.BytesIO(load_dump_program()), mode=0o755)
        with files("previewer.server.deploy").joinpath(_PYTHON_HOOK).open("rb") as program:
            _add(archive, f"release/{_PYTHON_HOOK}", program)
        for name, text in (release_scripts(plan) | {"authority": certificate}).items():
            _add(archive, f"release/{name}", io.BytesIO(text.encode()))
        _add(archive, "release/dropped", _fields(*dropped))
        for number, checkout in enumerate(plan.checkouts):
            _add_checkout(archive, f"release/parts/{number:03}", checkout, held.get(checkout.path))


def release_scripts(plan: Plan) -> dict[str, str]:
    machine = plan.project.machine
    installed, curlrc = prefixes(machine), _curlrc(plan)
    env = _templates.get_template("env.sh.j2").render(
        variables=plan.variables,
        checkout=GUEST_CHECKOUT,
        release=f"{HOME}/release",
        path_folders=path_folders(machine),
        tools=installed[0] if machine.tools else None,
        node_folder=node_folder(installed),
        has_curlrc=bool(curlrc),
        has_bucket=plan.project.has_bucket,
    )
    scripts = {"env": env, ".curlrc": curlrc, "aws-config": AWS_CONFIG}
    scripts |= {f"services/{name}": "" for name in _supervised(machine)}
    scripts |= {f"spared/{name}": "" for name in plan.spared}
    scripts |= {"undisturbed": ""} if plan.restarts_nothing else {}
    scripts |= {"in_place": ""} if plan.in_place else {}
    for each in plan.steps:
        scripts[f"steps/{each.name}"] = _script(plan, each.step, {})
    for name, process in plan.project.processes.items():
        if process.schedule:
            timer = ["exec", GUEST_HELPER, "on_schedule", name, schedule_pattern(process.schedule)]
            scripts[f"jobs/{name}"] = _script(plan, process, {})
            scripts[f"processes/{name}"] = f"{shlex.join(timer)}\n"
        elif process.run:
            port = {"PORT": str(process.port)} if process.port else {}
            scripts[f"processes/{name}"] = _script(plan, process, port)
            if process.port:
                scripts[f"ports/{name}"] = f"{process.port}\n"
    return scripts


def load_dump_program() -> bytes:
    """Return the package load_dump as one executable file."""
    main = {"__main__.py": "from load_dump.main import main\nmain()"}
    packed = pack_program({"previewer.server.deploy.load_dump": "load_dump"}, main)
    return b"#!/usr/bin/python3 -IS\n" + packed


def _supervised(machine: Machine) -> list[str]:
    """Return the names under which the guest's supervisor is offered the machine's services."""
    names = {POSTGRES: "other-postgres"} if other_postgres(machine) else {}
    return [names.get(each, each) for each in machine.service_names]


def _curlrc(plan: Plan) -> str:
    """Return a .curlrc that lets curl in the guest reach the preview's own *.localhost URLs.

    curl takes every *.localhost for the guest's loopback, without asking a name server.
    """
    urls = (urlsplit(url) for name, url in plan.variables.items() if name.startswith("PREVIEW_URL"))
    return "".join(
        f'connect-to = "{url.hostname}::{SELF_HOST}:"\n'
        for url in urls
        if (url.hostname or "").endswith(".localhost")
    )


def _script(plan: Plan, command: Step | Process, extra: Mapping[str, str]) -> str:
    return _templates.get_template("command.sh.j2").render(
        release=f"{HOME}/release",
        variables={**extra, **substitute(command.env, plan.variables)},
        dir=f"./{command.dir}",
        run=command.run,
    )


def _add_checkout(
    archive: tarfile.TarFile, folder: str, checkout: Checkout, known: str | None
) -> None:
    if (mirror := checkout.mirror) is None:
        return
    _add(
        archive,
        f"{folder}/place",
        _fields(
            checkout.path,
            checkout.sha,
            "lfs" if checkout.large_files else "",
            "" if known else "whole",
        ),
    )
    with tempfile.TemporaryFile() as pack:
        mirror.pack(checkout.sha, known, pack)
        _add(archive, f"{folder}/pack", pack)
    sent = mirror.large_files(known) if checkout.large_files and known and mirror.has(known) else {}
    for oid in checkout.large_files - sent.keys():
        with mirror.large_file(oid).open("rb") as file:
            _add(archive, f"{folder}/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}", file)


def _fields(*values: str) -> IO[bytes]:
    return io.BytesIO("".join(f"{value}\0" for value in values).encode())


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes], mode: int = 0o644) -> None:
    member = tarfile.TarInfo(f"{HOME[1:]}/{name}")
    member.mode, member.size = mode, content.seek(0, io.SEEK_END)
    content.seek(0)
    archive.addfile(member, content)
