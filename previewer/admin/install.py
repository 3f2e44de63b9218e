"""`previewer host install`: stage a host's files here, and have playbooks/host.yml put them there.

No setting's free text becomes an Ansible variable, since Ansible would treat it as a template.
"""

import hashlib
import re
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from previewer.admin.ansible import Host, is_remote, play
from previewer.admin.backup.password import CONFIRMATION, FILE, Password, confirmation_of
from previewer.admin.domains import with_own_certificate
from previewer.admin.host_password import agree_on_password, read_host_password
from previewer.admin.setup.config_file import read_document
from previewer.admin.upgrade_check import HEALTHY, HOLD_SECONDS
from previewer.admin.wheel import CONSTRAINTS, requirements, write_wheel
from previewer.common.config.forge import SECRET_KEYS
from previewer.common.config.settings import Settings, TlsSettings
from previewer.common.errors import Invalid, PreviewerError
from previewer.common.templating import templates_in
from previewer.server.machines.fleet.authority import Authority
from previewer.server.store.keyfile import read_key

NODE_PORT = 7443
DEFAULTS = {
    "socket": "/run/previewer/node.sock",
    "socket_group": "previewer",
    # This is outside the server's folder, so that its user cannot redirect what root writes.
    "state_dir": "/var/lib/previewer-node",
}
_UNITS = (
    "previewer.service",
    "previewer-node.service",
    "previewer-certificates.service",
    "previewer-backup.service",
    "previewer-backup.timer",
    "caddy.service.d/previewer.conf",
)


def install(
    settings: Settings,
    config: Path,
    host: Host,
    join: str | None,
    say: Callable[[str], None],
    *,
    stopped: bool = False,
    check: bool = True,
) -> int:
    """Install a server on the host, or a node with `join`.

    Return how many tasks changed something.
    """
    tls = settings.tls
    with tempfile.TemporaryDirectory() as folder:
        if join:
            stage_node(settings, config, join, Path(folder))
        else:
            _check_settings(settings, config)  # before anything connects to the host
            ours, theirs = Password.of(settings, config), read_host_password(host, say)
            agree_on_password(ours, theirs, say, remote=is_remote(host), recovering=stopped)
            stage(settings, config, Path(folder), remote=is_remote(host))
        variables = {
            "stage": folder,
            "fleet": bool(settings.fleet),
            "stopped": stopped,
            "check": check,
            "packages": [
                "caddy",
                *(["certbot", f"python3-certbot-dns-{tls.dns}"] if tls.dns else []),
            ],
            "optional_units": {
                "previewer-certificates.service": bool(tls.dns),
                "previewer-backup.timer": bool(settings.backup.place),
            },
        }
        played = play("join.yml" if join else "host.yml", host, variables, say)
    if doctor := played.commands.get("/usr/local/bin/previewer doctor --deep"):
        say(doctor["stdout"])
        if doctor["rc"]:
            raise PreviewerError(
                f"previewer is installed, but its check failed. {doctor['stderr'][-2000:]}".strip(),
                "Mend what is marked above, and run `sudo previewer doctor --deep` on the host.",
            )
    return played.changed


def stage(settings: Settings, config: Path, folder: Path, *, remote: bool = False) -> None:
    """Write a server's files into a folder. `remote` says that the host is another computer."""
    _check_settings(settings, config)
    _stage_release(folder)
    (folder / "units/caddy.service.d").mkdir(parents=True)
    _stage_configuration(settings, config, folder / "etc")
    # The units carry the digest, so they change and restart whenever what they run changes.
    values = {
        "settings": settings,
        "host": urlsplit(settings.url).hostname,
        "version": _digest(folder),
        "release": (folder / "release/version").read_text(),
        "wildcards": with_own_certificate(settings),
        "healthy": HEALTHY,
        "hold_seconds": HOLD_SECONDS,
    }
    for name in (*(f"units/{each}" for each in _UNITS), "Caddyfile", "release.sh"):
        template = templates_in("admin/templates").get_template(f"{Path(name).name}.j2")
        (folder / name).write_text(template.render(values))
    # The password is left out of the digest, since no service reads it as it starts.
    _stage_password(Password.of(settings, config), folder / "etc", remote=remote)


def stage_node(settings: Settings, config: Path, address: str, folder: Path) -> None:
    """Write a node's files into a folder: its own configuration, and no secret of the server's."""
    if settings.fleet is None:
        raise Invalid(f"{config} has no [fleet].", "See docs/operators/operations.md.")
    if not re.fullmatch(r"[\w.-]+", address, re.ASCII):
        raise Invalid(f"{address!r} is not an address.", "Give an IPv4 address or a host name.")
    _stage_release(folder)
    authority = settings.fleet.authority_file
    # The node's certificate is kept, so that the next run changes nothing.
    kept = authority.with_name(f"node-{address}.pem")
    (folder / "etc/node.pem").write_text(
        read_key(kept, lambda: Authority(authority).for_node(address))
    )
    source = read_document(config).unwrap()
    document: dict[str, Any] = {
        key: source[key]
        for key in ("cache_dir", "log_format", "egress", "images", "mirrors")
        if key in source
    }
    listen = f"{address}:{NODE_PORT}"
    own: dict[str, object] = {
        "runtime": settings.node.runtime,
        "listen": listen,
        "certificate_file": "node.pem",
    }
    if settings.node.allow_containers:
        own["allow_containers"] = True
    document["node"] = own | {key: DEFAULTS[key] for key in ("socket", "state_dir")}
    (folder / "etc/node.toml").write_text(tomlkit.dumps(document))
    _share_with_server(folder / "etc")
    client = templates_in("admin/templates").get_template("nomad.hcl.j2")
    (folder / "previewer.hcl").write_text(client.render(listen=listen, version=_digest(folder)))


def _check_settings(settings: Settings, config: Path) -> None:
    url = urlsplit(settings.url)
    if url.scheme != "https" or url.port or settings.preview_domain == "localhost":
        raise Invalid(
            "A host needs a `url` with https and no port, and a `preview_domain`.",
            f"Set them in {config}, or run `previewer setup`.",
        )
    _check_certificate(settings.tls)


def _check_certificate(tls: TlsSettings) -> None:
    """Raise unless the certificate and its key match, since Caddy would not start otherwise."""
    try:
        if tls.certificate_file:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                tls.certificate_file, tls.key_file, ""
            )
    except OSError as error:
        hint = "Check tls.certificate_file and tls.key_file."
        raise Invalid(f"The wildcard certificate cannot be used: {error}.", hint) from error


def _stage_release(folder: Path) -> None:
    for name in ("etc", "release"):
        (folder / name).mkdir(parents=True)
    write_wheel(folder / "release")
    (folder / "release/requirements.txt").write_text("\n".join([*requirements(), ""]))
    (folder / "release/constraints.txt").write_bytes(CONSTRAINTS.read_bytes())
    (folder / "release/version").write_text(_digest(folder / "release"))


def _stage_configuration(settings: Settings, config: Path, folder: Path) -> None:
    """Write config.toml, with every secret as a file beside it, wherever the secret came from."""
    document: Any = read_document(config)
    github, tls = settings.github, settings.tls
    carried = [
        ("tls", "certificate", "tls.crt", tls.certificate_file),
        ("tls", "key", "tls.key", tls.key_file),
        ("tls", "dns_credentials", "dns-credentials", tls.dns_credentials_file),
        ("backup", "environment", "backup.env", settings.backup.environment_file),
    ]
    if settings.backup.password_file:
        document["backup"]["password_file"] = FILE
    if fleet := settings.fleet:
        Authority(fleet.authority_file)
        for key in ("authority", "nomad_token", "nomad_ca", "nomad_certificate"):
            carried.append(("fleet", key, key.replace("_", "-"), getattr(fleet, f"{key}_file")))
    if github:
        carried.append(("github", "private_key", "app.pem", github.private_key_file))
    if forge := settings.forge:
        for key in SECRET_KEYS:
            if secret := getattr(forge, key):
                (folder / (name := key.replace("_", "-"))).write_text(secret.get_secret_value())
                document[forge.table].pop(key, None)
                document[forge.table][f"{key}_file"] = name
    for table, key, name, source in carried:
        if source:
            try:
                (folder / name).write_bytes(source.read_bytes())
            except OSError as error:
                hint = f"Correct {table}.{key}_file."
                raise Invalid(f"{source} cannot be read: {error.strerror}.", hint) from error
            document[table][f"{key}_file"] = name
    for key, value in DEFAULTS.items():
        document.setdefault("node", {}).setdefault(key, value)
    (folder / "config.toml").write_text(tomlkit.dumps(document))
    _share_with_server(folder)


def _share_with_server(folder: Path) -> None:
    """Let the server's group read these files, whose modes the host keeps."""
    for file in folder.iterdir():
        file.chmod(0o640)


def _stage_password(password: Password, folder: Path, *, remote: bool) -> None:
    """Write the backups' password, which only root may read on the host.

    If the host is another computer, this one has a copy, so the password counts as confirmed.
    """
    if password.is_missing:
        return
    files = {FILE: f"{password.read()}\n".encode()}
    if remote or password.is_confirmed:
        files[CONFIRMATION] = confirmation_of(password.read())
    for name, content in files.items():
        (folder / name).touch(0o600)
        (folder / name).write_bytes(content)


def _digest(folder: Path) -> str:
    contents = (each.read_bytes() for each in sorted(folder.rglob("*")) if each.is_file())
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
