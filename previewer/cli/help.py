"""The list of commands in `previewer --help`, grouped by who uses them."""

from typing import Any

from typer.core import TyperGroup

HEADINGS = {
    "Getting started": "demo login init check schema up",
    "For reviewers": "ls show share approve keep reset changes diff reports checkpoint",
    "For developers": "logs ssh exec run cp forward test export env secret egress redeploy "
    "restart sleep wake clone rm",
    "For scripts and agents": "new token mcp",
    "For operators": "setup host doctor serve node nodes image bases dump orphans audit "
    "backup backups recover",
}


class CommandsByUser(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in HEADINGS.items():
            # With no limit, a narrow terminal wraps a summary and does not cut it.
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=1000))
                for name in names.split()
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)
