"""Commands for trying previewer out."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from previewer.cli.options import AsJson, Isolated, connect
from previewer.cli.output import print_json, print_preview
from previewer.errors import Invalid

app = typer.Typer()


@app.command()
def demo(
    once: Annotated[
        bool, typer.Option("--once", help="Play it all without prompts, check it, and exit.")
    ] = False,
    runtime: Annotated[
        Literal["microvm", "kvm", "gvisor", "emulation", "auto"], typer.Option(help="What runs it.")
    ] = "microvm",
) -> None:
    """See a pull request get a microVM, with a local stand-in for GitHub. Needs root."""
    from previewer.demo.tour import run

    run(once=once, runtime=runtime)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", exists=True, file_okay=False)] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace one that exists.")] = False,
) -> None:
    """Look at a repository, and write a previewer.toml for it."""
    from previewer.config.project import FILE_NAME
    from previewer.scaffold import draft_for

    if (path := folder / FILE_NAME).exists() and not force:
        raise Invalid(f"{path} exists already.", "Pass --force to replace it.")
    draft = draft_for(folder)
    path.write_text(draft.render(), "utf-8")
    typer.echo(f"Wrote {path} for {' and '.join(draft.found) or 'a project of an unknown kind'}.")
    for gap in draft.gaps:
        typer.echo(f"To fill in: {gap}")
    typer.echo("Commit it, then run `previewer up` or open a pull request.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of previewer.toml, for editors."""
    from previewer.config.schema import project_schema

    print_json(project_schema())


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="The file, or its folder.")] = Path("previewer.toml"),
    as_json: AsJson = False,
) -> None:
    """Check a previewer.toml."""
    from previewer.config.project import FILE_NAME, MAX_BYTES, parse_project

    path = file / FILE_NAME if file.is_dir() else file
    try:
        with path.open("rb") as stream:
            project = parse_project(stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise Invalid(
            f"{path} cannot be read: {error.strerror}.", "docs/configuration.md has an example."
        ) from error
    if as_json:
        print_json(project.model_dump(mode="json"))
    else:
        typer.echo(f"{path} is valid.")
        typer.echo(f"Steps: {', '.join(project.steps) or 'none'}")
        typer.echo(f"Processes: {', '.join(project.processes)}")


@app.command()
def up(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A git checkout.")] = Path(),
    name: Annotated[str | None, typer.Option(help="Defaults to the folder's name.")] = None,
    isolated: Isolated = False,
    as_json: AsJson = False,
) -> None:
    """Preview a checkout's HEAD, without GitHub. Again with the same name, it redeploys."""
    from previewer.cli.checkout import Checkout
    from previewer.names import check_name

    checkout, client = Checkout(folder), connect()
    name = check_name(checkout.default_name if name is None else name)
    if checkout.dirty:
        typer.echo(f"Previewing {checkout.sha[:7]}; uncommitted changes are left out.", err=True)
    with tempfile.TemporaryFile() as pack:
        checkout.pack(pack)
        query = {
            "name": name,
            "sha": checkout.sha,
            "project": checkout.project,
            "isolated": str(isolated),
        }
        query |= {"default_sha": checkout.default_sha} if checkout.default_sha else {}
        command = client.send("POST", "/uploads", params=query, content=pack).json()
    client.finish(command)
    print_preview(client.preview(name), as_json)
