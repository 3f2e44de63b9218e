"""Commands for a repository's previewer.toml."""

from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import AsJson
from previewer.cli.output import print_json
from previewer.errors import Invalid

app = typer.Typer()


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
