"""The command that checks a host and its configuration."""

from dataclasses import asdict

import typer

from previewer.cli.options import AsJson, Config
from previewer.cli.output import print_json

app = typer.Typer()


@app.command()
def doctor(config: Config = None, as_json: AsJson = False) -> None:
    """Check this host and the configuration, and say how to mend what is wrong."""
    from previewer.config.settings import load_settings
    from previewer.node.host import missing_programs
    from previewer.operate.doctor import examine

    findings = examine(load_settings(config), missing_programs())
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        colours = {"ok": "green", "warn": "yellow", "fail": "red"}
        for finding in findings:
            verdict = typer.style(finding.status.ljust(4), fg=colours[finding.status])
            typer.echo(f"{verdict}  {finding.check}: {finding.detail}")
            if finding.remedy:
                typer.echo(f"      {finding.remedy}")
    if any(finding.status == "fail" for finding in findings):
        raise typer.Exit(1)
