"""Commands for running strangers' code: approvals, empty machines and egress."""

from typing import Annotated

import typer

from previewer.cli.options import AsJson, Isolated, P, connect
from previewer.cli.output import print_json, print_preview, print_table

app = typer.Typer()


@app.command()
def approve(
    preview: P,
    sha: Annotated[str, typer.Argument(metavar="SHA", help="All 40 characters.")],
    as_json: AsJson = False,
) -> None:
    """Have a fork's head built. Each new push needs a new approval."""
    from previewer.cli.client import preview_path

    client = connect()
    client.send("POST", f"{preview_path(preview)}/approvals", json={"sha": sha})
    print_preview(client.await_deploy(preview), as_json)


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    isolated: Isolated = False,
    as_json: AsJson = False,
) -> None:
    """Make an empty machine, for `cp` and `exec`. An isolated one starts with no network."""
    client = connect()
    client.finish(
        client.send("POST", "/previews", json={"name": name, "isolated": isolated}).json()
    )
    print_preview(client.preview(name), as_json)


@app.command()
def egress(
    preview: P,
    hosts: Annotated[
        list[str] | None, typer.Argument(metavar="[HOSTS|none]", help="The new list.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Follow previewer.toml again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or change which hosts a preview may reach. A change applies at once."""
    from previewer.cli.client import preview_path

    client, path = connect(), f"{preview_path(preview)}/egress"
    names = ",".join(hosts or ()).replace(",", " ").lower().split()
    if (reset and names) or ("none" in names and len(names) > 1):
        raise typer.BadParameter("give hosts, or none, or --reset.")
    if hosts or reset:
        allow = None if reset else [name for name in names if name != "none"]
        rules = client.send("PUT", path, json={"allow": allow}).json()
    else:
        rules = client.get(path)
    if as_json:
        return print_json(rules)
    rows = [
        ("Allowed", " ".join(rules["allow"]) or "none"),
        ("During steps, also", " ".join(rules["during_steps"])),
        ("Blocked", " ".join(rules["blocked"])),
    ]
    return print_table(row for row in rows if row[1])
