"""Every command, from the same words as its `--help`."""

import typer

from previewer.cli import app
from scripts.reference.tables import table

# The page explains these once, at its top.
COMMON = ("P", "--json", "--yes, -y", "--config FILE")


def blocks():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## `{name}`\n"
        yield from _describe(command, f"previewer {name}")


def _describe(command, words):
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        yield f"`{' '.join([words, *map(_usage, command.params)])}`\n"
        yield f"{' '.join(command.help.split())}\n"
        explained = [each for each in command.params if each.help and _name(each) not in COMMON]
        if explained:
            rows = [(f"`{_name(each)}`", _meaning(each)) for each in explained]
            yield table(("Takes", "Meaning"), *rows)
    for name, each in subcommands.items():
        yield from _describe(each, f"{words} {name}")


def _name(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value.removeprefix("[").removesuffix("]") if value.endswith("]") else value
    flags = ", ".join(parameter.opts + parameter.secondary_opts)
    return flags if parameter.is_flag else f"{flags} {value}"


def _usage(parameter):
    name = _name(parameter).replace(", ", "|")
    return name if parameter.required or name.startswith("[") else f"[{name}]"


def _meaning(parameter):
    if choices := parameter.type_descriptor.choices:
        listed = ", ".join(f"`{each}`" for each in choices)
        default = f" The default is `{parameter.default}`." if parameter.default else ""
        return f"{parameter.help} One of {listed}.{default}"
    if parameter.default and parameter.default is not True:
        return f"{parameter.help} The default is `{parameter.default}`."
    return parameter.help
