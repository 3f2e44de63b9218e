"""Commands for a repository's previewer.toml."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from previewer.cli.options import AsJson
from previewer.cli.output import print_json
from previewer.common.errors import Invalid
from previewer.common.terminal import plain

if TYPE_CHECKING:
    from previewer.common.config.project import Project

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", exists=True, file_okay=False)] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace one that exists.")] = False,
    stack: Annotated[
        str | None, typer.Option(help="Take it for this kind of project, such as compose.")
    ] = None,
) -> None:
    """Look at a repository, and write a previewer.toml for it."""
    from previewer.cli.init import draft_for
    from previewer.common.config.project import FILE_NAME, parse_project

    if os.path.lexists(path := folder / FILE_NAME) and not force:
        raise Invalid(f"{path} exists already.", "Pass --force to replace it.")
    draft = draft_for(folder, stack)
    text = draft.render()
    project = parse_project(text.encode())
    gaps = _gaps(text, project)
    try:
        # A link could lead anywhere on this computer.
        path.unlink(missing_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        hint = "Check the folder's permissions."
        raise Invalid(f"{path} cannot be written: {error.strerror}.", hint) from error
    typer.echo(f"Wrote {path} for {' and '.join(draft.found) or 'a project of an unknown kind'}.")
    if project.preview.access == "collaborators":
        typer.echo("It says how to log in, so its preview.access admits only collaborators.")
    for gap in gaps:
        typer.echo(gap)
    typer.echo("Commit it, then run `previewer up` or open a pull request.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of previewer.toml, for editors."""
    from previewer.common.config.schema import project_schema

    print_json(project_schema())


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="The file, or its folder.")] = Path("previewer.toml"),
    as_json: AsJson = False,
) -> None:
    """Check a previewer.toml, and name what is left to fill in."""
    from previewer.common.config.project import FILE_NAME, MAX_BYTES, parse_project

    path = file / FILE_NAME if file.is_dir() else file
    try:
        with path.open("rb") as stream:
            project = parse_project(data := stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise Invalid(
            f"{path} cannot be read: {error.strerror}.",
            "docs/reference/configuration.md has an example.",
        ) from error
    if as_json:
        print_json(project.model_dump(mode="json"))
    else:
        typer.echo(f"{path} is valid.")
        typer.echo(f"Steps: {', '.join(project.steps) or 'none'}")
        typer.echo(f"Processes: {', '.join(project.processes)}")
    for gap in _gaps(data.decode("utf-8-sig"), project):
        typer.echo(gap, err=as_json)


def _gaps(text: str, project: "Project") -> list[str]:
    from previewer.cli.init.gaps import open_gaps

    return [f"To fill in: {plain(gap)}" for gap in open_gaps(text, project)]
