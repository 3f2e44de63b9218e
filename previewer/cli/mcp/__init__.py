"""The command that offers previews to an MCP client."""

import typer

from previewer.cli.options import connect

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Be an MCP server on standard input and output. Give it a token from `token create`."""
    from previewer.cli.mcp.server import server_for
    from previewer.cli.mcp.tools import Tools

    server_for(Tools(connect())).run()
