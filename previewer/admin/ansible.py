"""Running one of the playbooks against one host."""

import os
import re
import shlex
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import ansible_runner

from previewer.common.errors import Invalid, PreviewerError

TIMEOUT_SECONDS = 2 * 3600
_TARGET = re.compile(r"(?:(\w[\w.-]*)@)?(\w[\w.:-]*)", re.ASCII)

# A host's entry in Ansible's inventory.
Host = dict[str, object]


@dataclass(frozen=True)
class Played:
    """The result of a playbook's run."""

    # How many tasks changed something, and each command's result by its command line.
    changed: int
    commands: dict[str, dict[str, Any]]


def host_of(target: str | None, ssh_config: Path | None) -> Host:
    """Return the inventory entry for `[USER@]HOST`, or for this host if there is no target."""
    entry: Host = {"ansible_python_interpreter": "/usr/bin/python3"}
    if target is None:
        return entry | {"ansible_connection": "local", "ansible_become": os.geteuid() != 0}
    if not (match := _TARGET.fullmatch(target)):
        raise Invalid(f"{target!r} is not a host.", "Write it as HOST or USER@HOST.")
    options = ["-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new"]
    options += ["-F", str(ssh_config.absolute())] if ssh_config else []
    return entry | {
        "ansible_host": match[2],
        "ansible_become": match[1] != "root",
        "ansible_ssh_common_args": shlex.join(options),
        **({"ansible_user": match[1]} if match[1] else {}),
    }


def is_remote(host: Host) -> bool:
    return host.get("ansible_connection") != "local"


def play(
    playbook: str, host: Host, variables: Mapping[str, object], say: Callable[[str], None]
) -> Played:
    """Run a playbook on the host, printing each task's name. Raise if the run fails."""
    faults: list[str] = []
    commands: dict[str, dict[str, Any]] = {}

    def follow(event: dict[str, Any]) -> bool:
        data = event.get("event_data", {})
        if event["event"] == "playbook_on_task_start":
            say(data["task"])
        elif event["event"] == "runner_on_skipped":
            say("  skipped")
        elif event["event"] == "runner_on_ok" and isinstance(data["res"].get("cmd"), list):
            commands[" ".join(data["res"]["cmd"])] = data["res"]
        elif event["event"] == "error":
            faults.append(event.get("stdout", ""))
        elif event["event"] in ("runner_on_failed", "runner_on_unreachable"):
            # `script` and `raw` tasks run on a terminal, so their errors are in their output.
            on_terminal = data["task_action"].endswith(("script", "raw"))
            keys = ("stdout",) if on_terminal and data["res"].get("stdout") else ("msg", "stderr")
            faults.extend(str(data["res"].get(key) or "")[-2000:] for key in keys)
        return bool(event["event"] == "playbook_on_stats")

    with tempfile.TemporaryDirectory() as folder:
        run = ansible_runner.run(
            private_data_dir=folder,
            project_dir=str(files("previewer.admin") / "playbooks"),
            playbook=playbook,
            inventory={"all": {"hosts": {"host": host}}},
            extravars=dict(variables),
            envvars={
                "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
                "ANSIBLE_PIPELINING": "1",
                "ANSIBLE_TIMEOUT": "60",
                # Ansible shares connections by the host's name, which another --ssh-config may
                # give to another host.
                "ANSIBLE_SSH_CONTROL_PATH_DIR": folder,
            },
            event_handler=follow,
            cancel_callback=lambda: False,
            timeout=TIMEOUT_SECONDS,
            quiet=True,
        )
        if run.status != "successful":
            lacks_root = any("sudo" in each.lower() for each in faults)
            raise PreviewerError(
                f"It stopped ({run.status}). {' '.join(faults).strip()}",
                "Mend that, and run this again."
                + (" It needs root, or sudo without a password." if lacks_root else ""),
            )
        return Played(int(sum(run.stats["changed"].values())), commands)
