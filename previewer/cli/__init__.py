"""The command line. Commands import what they need when they run, so `--help` answers at once."""

import sys

import typer

from previewer.cli import (
    approvals,
    backups,
    builders,
    changes,
    checkpoints,
    copies,
    demo,
    diff,
    doctor,
    dumps,
    egress,
    env,
    exports,
    hosts,
    images,
    machines,
    mcp,
    nodes,
    orphans,
    previews,
    project,
    reports,
    secrets,
    server,
    setup,
    shells,
    tokens,
    uploads,
)
from previewer.cli.help import CommandsByUser
from previewer.cli.output import print_error
from previewer.common.errors import Invalid, PreviewerError

app = typer.Typer(
    name="previewer",
    cls=CommandsByUser,
    help="A persistent microVM and a URL for every pull request.",
    epilog="P is a preview's name, or owner/repo#12. A checkout with one preview needs none. "
    "`login`, or PREVIEWER_URL and PREVIEWER_TOKEN, say which server to use.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# In the order of the manual's reference.
for group in (
    demo,
    project,
    uploads,
    previews,
    builders,
    changes,
    diff,
    reports,
    shells,
    copies,
    exports,
    approvals,
    machines,
    egress,
    tokens,
    mcp,
    server,
    nodes,
    images,
    setup,
    hosts,
    backups,
    doctor,
):
    app.add_typer(group.app)
app.add_typer(checkpoints.app, name="checkpoint")
app.add_typer(env.app, name="env")
app.add_typer(secrets.app, name="secret")
app.add_typer(dumps.app, name="dump")
app.add_typer(orphans.app, name="orphans")


def main() -> None:
    try:
        app(prog_name="previewer")
    except PreviewerError as error:
        print_error(error)
        sys.exit(1)
    except UnicodeEncodeError as error:
        problem = f"The character {error.object[error.start]!a} is not valid in {error.encoding}."
        print_error(Invalid(problem, "Give arguments in UTF-8, and use a UTF-8 locale."))
        sys.exit(1)
