"""One file for a bug report: versions, findings, settings and recent logs, without any secret."""

import json
import platform
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from previewer import __version__
from previewer.admin.backup.password import Password
from previewer.admin.backup.state import KEPT
from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid
from previewer.common.findings import Finding
from previewer.server.deploy.redaction import Redactor

LOG_LINES = 200
UNITS = ("previewer", "previewer-node", "previewer-certificates", "previewer-backup")


def write_report(settings: Settings, config: Path, findings: Sequence[Finding], path: Path) -> None:
    redact = Redactor(_secrets(settings, config))
    report = {
        "format": 1,
        "previewer": __version__,
        "python": platform.python_version(),
        "system": platform.freedesktop_os_release()["PRETTY_NAME"],
        "kernel": platform.release(),
        "findings": [asdict(each) for each in findings],
        "settings": settings.model_dump(mode="json"),
        "logs": {unit: _journal(unit) for unit in UNITS},
    }
    try:
        path.write_text(redact(json.dumps(report, indent=2)))
    except OSError as error:
        raise Invalid(
            f"{path} cannot be written: {error.strerror}.", "Run it elsewhere."
        ) from error


def _journal(unit: str) -> list[str]:
    line = ["journalctl", "--unit", unit, f"--lines={LOG_LINES}", "--output=cat", "--quiet"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(line, capture_output=True, errors="replace", timeout=60)
        return done.stdout.splitlines()
    return []


def _secrets(settings: Settings, config: Path) -> Iterator[str]:
    """Yield the server's secrets, to be masked although nothing should have logged them.

    Repositories' secrets are masked at their source.
    """
    files = [settings.state_dir / name for name in KEPT]
    files += filter(None, (Password.of(settings, config).file, settings.tls.key_file))
    if forge := settings.forge:
        given = (forge.token, forge.webhook_secret, forge.client_secret)
        yield from (each.get_secret_value() for each in given if each)
    if settings.fleet and settings.fleet.nomad_token_file:
        files.append(settings.fleet.nomad_token_file)
    for file in files:
        with suppress(OSError):
            yield file.read_text(errors="replace").strip()
    for file in filter(None, (settings.tls.dns_credentials_file, settings.backup.environment_file)):
        with suppress(OSError):
            lines = file.read_text(errors="replace").splitlines()
            yield from (each.partition("=")[2].strip(" \"'") for each in lines)
