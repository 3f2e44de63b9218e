"""Commands for secrets. No value is ever an argument, or printed."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from previewer.cli.options import AsJson, complete_preview, connect, split_words
from previewer.cli.output import local_time, note_token_loss, print_json, print_table, say
from previewer.common.errors import Invalid

MAX_INPUT = 128 * 1024

app = typer.Typer(
    help="Manage the secrets of a repository, or of one preview.", no_args_is_help=True
)

Repository = Annotated[
    str | None, typer.Argument(metavar="OWNER/REPO", help="Leave it out with --preview.")
]
Name = Annotated[str | None, typer.Argument(metavar="[NAME]")]
OfPreview = Annotated[
    str | None,
    typer.Option(metavar="P", help="For this preview alone.", autocompletion=complete_preview),
]


@app.command("set")
def set_secrets(
    repository: Repository = None,
    name: Name = None,
    env_file: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, dir_okay=False, help="A .env file.")
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--host", metavar="HOST", help="Keep it outside the machine, for HTTPS to this host."
        ),
    ] = None,
    header: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --host. Authorization by default.")
    ] = None,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="With --host: isolated previews may use it too.")
    ] = False,
    preview: OfPreview = None,
) -> None:
    """Set NAME to what stdin holds. Without NAME, set every variable of a .env file or of stdin.

    Nothing in a .env file is substituted, and a value that loaders read in different ways is
    refused. A secret that stays outside keeps its hosts when it gets a new value. If it was
    readable before, change the key, since machines and checkpoints still hold the old value.
    """
    path, name = _place(repository, name, preview)
    named = split_words(hosts)
    if hosts and not named:
        raise typer.BadParameter("it is empty, so nothing was set.", param_hint="--host")
    if name and (env_file or "=" in name):
        raise typer.BadParameter("give NAME alone with its value on stdin, or --env-file.")
    if name and sys.stdin.isatty():
        secrets = {name: _prompt(name)}
    else:
        with env_file.open("rb") if env_file else sys.stdin.buffer as file:
            text = _decode(file.read(MAX_INPUT + 1))
        folders = [Path(), env_file.parent] if env_file else [Path()]
        secrets = {name: parse_value(text)} if name else parse_env(text, folders)
    if not any(secrets.values()):
        raise Invalid("There is no value to set.", "Pipe one in, or give --env-file.")
    options = {"hosts": named, "header": header, "isolated": isolated}
    client = connect()
    were_open = {each["name"] for each in client.get("/previews") if not each["private"]}
    client.send("PATCH", path, json={"secrets": secrets} | {k: v for k, v in options.items() if v})
    outside = {each["name"]: each["hosts"] for each in client.get(path) if each["hosts"]}
    if inside := [each for each in secrets if each not in outside]:
        say(f"Set {', '.join(inside)}. Previews get the change at their next deploy.")
    for each in (each for each in secrets if each in outside):
        say(f"Set {each}. It stays outside, and goes only to {', '.join(outside[each])}.")
    closed = [each["name"] for each in client.get("/previews") if each["private"]]
    if newly := [each for each in closed if each in were_open]:
        say(f"These are now private, since an app can show its secrets: {', '.join(newly)}.")
    if preview:
        note_token_loss(client.preview(preview))


@app.command()
def ls(repository: Repository = None, preview: OfPreview = None, as_json: AsJson = False) -> None:
    """List the names of a repository's or a preview's secrets.

    For a preview, it lists all that the preview gets.
    """
    secrets = connect().get(_place(repository, None, preview)[0])
    if as_json:
        return print_json(secrets)
    rows = [
        (
            each["name"],
            local_time(each["set_at"]),
            " ".join(each["hosts"]) + (" (also isolated)" if each["isolated"] else ""),
            ", ".join(f"{name} {count}" for name, count in each["uses"].items()),
        )
        for each in secrets
    ]
    return print_table([("NAME", "SET", "ONLY FOR", "USES"), *rows])


@app.command()
def rm(repository: Repository = None, name: Name = None, preview: OfPreview = None) -> None:
    """Remove a secret.

    One that stays outside goes at once, and any other at each preview's next deploy.
    """
    path, name = _place(repository, name, preview)
    if not name:
        raise typer.BadParameter("name the secret.", param_hint="NAME")
    connect().send("DELETE", f"{path}/{quote(name, safe='')}")
    say(f"Removed {name}.")


def parse_value(text: str) -> str:
    """Return the secret in what was piped in: one line without its end, or several as they are."""
    if "\n" not in (line := text.rstrip("\r\n")):
        return line
    if line.endswith("-----END OPENSSH PRIVATE KEY-----"):
        # OpenSSH reads its keys in no other form, and a shell's $(...) drops the last newline.
        return line.replace("\r\n", "\n") + "\n"
    return text


def parse_env(text: str, folders: Iterable[Path] = ()) -> dict[str, str]:
    """Parse a .env file, in which nothing is substituted. Its app may be in one of `folders`."""
    from pydantic import TypeAdapter, ValidationError

    from previewer.cli.env_files import OTHER_LOADERS, read_entries
    from previewer.common.config.values import OwnVariable

    secrets, names = {}, TypeAdapter[str](OwnVariable)
    manifests = {name for each in folders for name in OTHER_LOADERS if (each / name).exists()}
    # Ruby's loader, and those of Vite and Next.js, also substitute a $NAME without braces.
    reference = r"\$\{?\w" if manifests else r"\$\{\w"
    source, ruby = "Nothing was set. The input", "Gemfile" in manifests
    for entry in read_entries(text, source, other_loaders=bool(manifests), ruby=ruby):
        if not entry.name:
            continue
        if entry.value is None and not entry.ambiguity:
            raise Invalid(
                f"Line {entry.line} is not NAME=VALUE, so nothing was set.", "Check its quotes."
            )
        try:
            name = names.validate_python(entry.name)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            say(f"Line {entry.line} is left out: {reason}.")
            continue
        if entry.value is None:
            raise Invalid(
                f"Line {entry.line} has {entry.ambiguity}, which .env loaders read in different "
                "ways, so nothing was set.",
                "Write the exact value in single quotes. If it has \\\\ or a single quote, remove "
                f"the line, and pipe the value to `previewer secret set` with the name {name}.",
            )
        if re.search(reference, entry.value) and not re.match(r"[^=]*=\s*'", entry.text):
            say(f"Line {entry.line} names a variable, which is not substituted.")
        secrets[name] = entry.value
    return secrets


def _prompt(name: str) -> str:
    value: str = typer.prompt(name, hide_input=True, err=True)
    if value.startswith("-----BEGIN") and "-----END" not in value:
        raise Invalid("The prompt takes only one line.", "Pipe the key in, as with < FILE.")
    return value


def _decode(data: bytes) -> str:
    if len(data) > MAX_INPUT:
        raise Invalid(f"The input is over {MAX_INPUT // 1024} KiB.", "Set fewer secrets at a time.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid("The input is not UTF-8 text.", "Save it as UTF-8, or use base64.") from None


def _place(repository: str | None, name: str | None, preview: str | None) -> tuple[str, str | None]:
    """Return the API's path and the secret's name. With a preview, the name may come first."""
    from previewer.cli.client import preview_path

    if preview is not None:
        first = repository if repository and "/" not in repository else None
        if first and name:
            raise typer.BadParameter("give NAME alone with its value on stdin, or --env-file.")
        return f"{preview_path(preview)}/secrets", first or name
    if repository is None:
        raise typer.BadParameter("name a repository, or pass --preview.", param_hint="OWNER/REPO")
    if repository.count("/") != 1:
        raise Invalid(f"{repository!r} is not a repository.", "Write it as OWNER/REPO.")
    return f"/repositories/{quote(repository.strip())}/secrets", name
