"""The command that checks a host and its configuration."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from previewer.cli.options import AsJson, Config
from previewer.cli.output import print_json, say
from previewer.common.findings import Finding

REPORT = Path("previewer-report.json")
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}

app = typer.Typer()


@app.command()
def doctor(
    config: Config = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Also take a sample through a preview's whole life.")
    ] = False,
    report: Annotated[
        bool, typer.Option("--report", help=f"Also write {REPORT}, for a bug report.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check this host and its configuration, and suggest remedies.

    It exits with 1 if a check fails. A warning does not count.
    """
    from itertools import chain

    from previewer.admin.doctor import examine
    from previewer.admin.report import write_report
    from previewer.cli.deep_check import check_deeply
    from previewer.common.config.settings import config_path, load_settings
    from previewer.node import preflight
    from previewer.node.host import missing_programs

    settings, findings = load_settings(config), []
    for finding in chain(
        () if settings.fleet else preflight.examine(settings),
        preflight.examine_ids(),
        examine(settings, config_path(config), missing_programs()),
        check_deeply(settings) if deep else (),
    ):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json([asdict(finding) for finding in findings])
    if report:
        write_report(settings, config_path(config), findings, REPORT)
        say(f"Wrote {REPORT}. It has no secret, but names your hosts and repositories.")
    if any(finding.status == "fail" for finding in findings):
        raise typer.Exit(1)


def _print(finding: Finding) -> None:
    verdict = typer.style(finding.status.ljust(4), fg=_COLOURS[finding.status])
    typer.echo(f"{verdict}  {finding.check}: {finding.detail}")
    if finding.remedy:
        typer.echo(f"      {finding.remedy}")
