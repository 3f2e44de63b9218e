"""The action's inputs and outputs, and the MCP server's tools, as each describes itself."""

import asyncio
from pathlib import Path

import yaml

from previewer.cli.client import Client
from previewer.cli.mcp.server import server_for
from previewer.cli.mcp.tools import Tools
from scripts.reference.tables import table

ACTION = Path(__file__).parents[2] / ".github/actions/preview/action.yml"


def blocks():
    action = yaml.safe_load(ACTION.read_text())
    yield "## The GitHub action\n"
    inputs = ((f"`{k}`", _default(v), v["description"]) for k, v in action["inputs"].items())
    yield table(("Input", "Default", "Meaning"), *inputs)
    outputs = ((f"`{name}`", each["description"]) for name, each in action["outputs"].items())
    yield table(("Output", "Meaning"), *outputs)
    yield "## The MCP server\n"
    # Listing the tools sends no request.
    tools = asyncio.run(server_for(Tools(Client("http://localhost", "none"))).list_tools())
    yield table(("Tool", "Takes", "Does", "Marked as"), *map(_tool, tools))


def _default(described):
    if described.get("required"):
        return "required"
    return f"`{described['default']}`" if "default" in described else ""


def _tool(tool):
    hints = tool.annotations
    mark = "Read-only" if hints.read_only_hint else "Destructive" if hints.destructive_hint else ""
    takes = ", ".join(f"`{name}`" for name in tool.input_schema["properties"])
    return f"`{tool.name}`", takes, tool.description, mark
