"""The command that runs tests against scratch copies of a preview."""

from typing import Annotated, Any

import typer

from previewer.cli.optional_preview import OnPreviewWithCommand
from previewer.cli.options import P, complete_checkpoint, connect
from previewer.common.errors import Invalid

app = typer.Typer()


class _OnPreviewWithOptions(OnPreviewWithCommand):
    """A command that takes `P [OPTIONS] -- CMD`."""

    def lacks_preview(self, given: dict[str, Any], args: list[str]) -> bool:
        if "--" not in args:
            return False
        # If the arguments are just the words after `--`, none came before it.
        return 1 + len(given.get("command") or ()) == len(args) - args.index("--") - 1


@app.command(cls=_OnPreviewWithOptions)
def test(
    preview: P,
    command: Annotated[list[str], typer.Argument(metavar="-- CMD [ARGS]...")],
    copies: Annotated[
        int, typer.Option(metavar="N", min=1, max=8, help="How many copies, and runs of CMD.")
    ] = 1,
    checkpoint: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="CHECKPOINT",
            help="Begin from this in place of the present data.",
            autocompletion=complete_checkpoint,
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Begin from fresh seed data.")] = False,
) -> None:
    """Run a command here, once for each scratch copy of a preview. Exits as the command does.

    It gets PREVIEW_URL, PREVIEW_TOKEN and PREVIEW_SHARD. The copy of a run that fails is kept as a
    checkpoint.
    """
    import shutil

    from previewer.cli.copy_runs import CopyRun

    if not shutil.which(command[0]):
        raise Invalid(f"There is no program {command[0]!r} here.", "For a script, use `sh -c`.")
    client = connect()
    # Tests that follow a push are meant for that commit.
    found = client.preview(preview) if checkpoint else client.await_deploy(preview)
    asked = {"count": copies, "checkpoint": checkpoint, "fresh": fresh}
    raise typer.Exit(CopyRun(client, found["name"], command).run(asked))
