"""The command that shows previewer at work."""

from typing import Annotated

import typer

from previewer.cli.options import ForgeChoice, need_root
from previewer.common.runtimes import RuntimeChoice

app = typer.Typer()


@app.command()
def demo(
    once: Annotated[
        bool, typer.Option("--once", help="Play it all without prompts, check it, and exit.")
    ] = False,
    runtime: Annotated[RuntimeChoice, typer.Option(help="What runs it.")] = "microvm",
    forge: Annotated[
        ForgeChoice, typer.Option(help="A stand-in for GitHub, or a real Gitea from conda-forge.")
    ] = "github",
) -> None:
    """See a pull request get a microVM.

    Its code host runs on this computer. It needs root.
    """
    from previewer.admin.demo.tour import run

    need_root("The demo")
    run(once=once, runtime=runtime, forge=forge)
