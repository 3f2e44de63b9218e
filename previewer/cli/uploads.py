"""The command that previews a local checkout."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from previewer.cli.maker_link import with_maker_link
from previewer.cli.options import AsJson, Isolated, Public, connect
from previewer.cli.output import print_preview, say
from previewer.common.errors import Invalid, NotFound

if TYPE_CHECKING:
    from previewer.cli.checkout import Checkout
    from previewer.cli.client import Client, Json

app = typer.Typer()


@app.command()
def up(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A git checkout.")] = Path(),
    name: Annotated[
        str | None, typer.Option(help="Defaults to the folder's name, and your login.")
    ] = None,
    dirty: Annotated[
        bool,
        typer.Option(
            "--dirty",
            help="Include what is not committed, but for ignored files and an untracked .env.",
        ),
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="As --dirty, and again whenever a file is saved.")
    ] = False,
    repository: Annotated[
        str | None,
        typer.Option("--repo", metavar="OWNER/REPO", help="Defaults to that of the remote origin."),
    ] = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Give it that repository's secrets.")
    ] = False,
    isolated: Isolated = False,
    public: Public = False,
    as_json: AsJson = False,
) -> None:
    """Preview a checkout, without a pull request. Again with the same name, it redeploys.

    Each run sets --secrets and --public anew. Leaving out --secrets does not erase them from the
    machine. The preview stops, and keeps its data, if you lose write permission.
    """
    from previewer.cli.checkout import Checkout
    from previewer.cli.own_previews import remember_upload
    from previewer.cli.transfer import send_checkout

    checkout, client = Checkout(folder), connect()
    name, repository = destination(client, checkout, name, repository, secrets)

    def deploy() -> "Json":
        command = send_checkout(
            client,
            checkout,
            name,
            isolated=isolated,
            repository=repository,
            secrets=secrets,
            public=public,
        )
        remember_upload(client, checkout, client.preview(name))
        client.finish(command)
        return with_maker_link(client, client.preview(name))

    with tempfile.TemporaryDirectory(prefix="previewer-") as scratch:
        if watch:
            from previewer.cli.watching import deploy_each_save

            return deploy_each_save(checkout, Path(scratch), deploy, as_json)
        if dirty:
            checkout.include_changes(Path(scratch))
            if checkout.omission:
                say(checkout.omission)
        elif checkout.dirty:
            say(f"Previewing {checkout.sha[:7]}; uncommitted changes are left out without --dirty.")
        return print_preview(deploy(), as_json)


def destination(
    client: "Client", checkout: "Checkout", name: str | None, repository: str | None, secrets: bool
) -> tuple[str, str | None]:
    """Return the preview's name and repository. Only the admin's upload needs no repository."""
    from previewer.common.names import ADMIN_NAME, MAX_NAME, check_name, slug

    login = client.get("/me")["login"]
    if name is None:
        suffix = "" if login == ADMIN_NAME else f"-{slug(login, MAX_NAME // 2)}"
        name = slug(checkout.root.name, MAX_NAME - len(suffix)) + suffix
    check_name(name)
    if repository is None:
        with suppress(NotFound):
            upload = client.preview(name)["upload"]
            repository = upload and upload["repository"]
    needed = secrets or login != ADMIN_NAME
    if needed and not (repository := repository or checkout.repository):
        raise Invalid("This checkout has no remote origin.", "Name its repository with --repo.")
    return name, repository
