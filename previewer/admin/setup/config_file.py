"""Writing the server's configuration file, and the secrets beside it."""

import os
from pathlib import Path

import tomlkit

from previewer.common.config.document import parse_document
from previewer.common.config.domains import fork_domain_fault, fork_domain_remedy
from previewer.common.config.settings import Settings, load_settings
from previewer.common.errors import Invalid


def write_addresses(
    path: Path, url: str | None, preview_domain: str | None, isolated_domain: str | None = None
) -> Settings:
    """Write the URL and the domains into the configuration, and return its settings.

    This comes first, so that a file that cannot be written loses no credentials.
    """
    named = {"url": url, "preview_domain": preview_domain, "isolated_domain": isolated_domain}
    given = {key: value for key, value in named.items() if value}
    parse_document(Settings, tomlkit.dumps(given).encode(), "The command line")
    if path.exists():
        load_settings(path)
    document = read_document(path)
    document.update(given)
    if not {"url", "preview_domain"} <= document.keys():
        raise Invalid(
            "The code host has to know where the server will be.",
            "Give --url https://previewer.example.com --preview-domain previews.example.net",
        )
    addresses = Settings.model_validate({key: document.unwrap().get(key) for key in named})
    if isolated_domain and (fault := fork_domain_fault(addresses)):
        raise Invalid(f"That does not keep forks apart: {fault}.", fork_domain_remedy(addresses))
    write_private(path, tomlkit.dumps(document))
    return load_settings(path)


def read_document(path: Path) -> tomlkit.TOMLDocument:
    """Parse a TOML file with its comments, so that writing it back loses nothing."""
    return tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")


def write_private(path: Path, text: str, *, secret: bool = False) -> None:
    """Write a file that only its owner can read, if it is new or holds a secret."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if secret:
                os.fchmod(file.fileno(), 0o600)
            file.write(text)
    except OSError as error:
        hint = "Use sudo, or name another file with --config."
        raise Invalid(f"{path} cannot be written: {error.strerror}.", hint) from error
