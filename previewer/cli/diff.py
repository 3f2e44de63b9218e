"""The command that shows what has changed in a preview's databases."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from previewer.cli.optional_preview import OnPreview
from previewer.cli.options import AsJson, P, complete_checkpoint, connect
from previewer.cli.output import print_json, short
from previewer.common.errors import PreviewerError
from previewer.common.terminal import plain

if TYPE_CHECKING:
    from previewer.cli.client import Client

app = typer.Typer()

Json = dict[str, Any]

_OUTCOMES = {
    "lost": "Values were lost.",
    "not measured": "Not everything was measured, so values may have been lost.",
    "converted": "Values were converted. Check that they still mean the same.",
    "kept": "No value was lost.",
}


@app.command(cls=OnPreview)
def diff(
    preview: P,
    checkpoint: Annotated[
        str | None,
        typer.Argument(
            metavar="[CHECKPOINT]",
            help="Compare the present data with this.",
            autocompletion=complete_checkpoint,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what the last migration did to a preview's databases.

    Given a checkpoint, it shows what has changed in them since.
    """
    found = await_comparison(connect(), preview, checkpoint)
    if as_json:
        print_json(found)
    lines = describe(found)  # with --json too, since a comparison that failed is an error
    if not as_json:
        typer.echo("\n".join(lines))


def await_comparison(client: "Client", preview: str, checkpoint: str | None) -> Json:
    from previewer.cli.client import preview_path

    if checkpoint is None:
        found: Json = client.get(f"{preview_path(preview)}/diff")
    else:
        found = client.get(f"/comparisons/{client.command(preview, 'diff', checkpoint)['id']}")
    with client.waiting(preview, "the comparison, which runs once builds and memory allow"):
        while found["status"] != "finished":
            time.sleep(0.2)
            found = client.get(f"/comparisons/{found['id']}")
    return found


def describe(found: Json) -> list[str]:
    if found["error"]:
        raise PreviewerError(f"The data could not be compared. {plain(found['error'])}")
    return [plain(line).replace("\n", " ") for line in _lines(found)]


def _outcome(found: Json) -> str:
    if not found["databases"]:
        return "There is no SQL database that can be measured."
    if found["outcome"] == "kept" and found["skipped"]:
        return "No measured value was lost."
    return _OUTCOMES[found["outcome"]]


def _lines(found: Json) -> Iterator[str]:
    start = found["checkpoint"] or "the base"
    outcome = _outcome(found)
    yield f"From {start} at {short(found['sha_before'])}, to {short(found['sha_after'])}. {outcome}"
    for database in found["databases"]:
        notable = [each for each in database["tables"] if _is_notable(each)]
        verdict = database["unmeasured"] or ("" if notable else "No change.")
        yield f"{database['engine']} {database['name']}: {verdict}".rstrip()
        for table in notable:
            yield from _table_lines(table)
    for how, words in found["conversions"].items():
        yield f"A column that is marked {how} {words}."
    if found["skipped"]:
        yield f"Never measured: {', '.join(found['skipped'])}."
    if old := found["old_code"]:
        yield f"The old code on the new schema: {old['error'] or _trial(old)}"
        if old["untoured"]:
            yield "No browser could run, so nothing behind a login was tried."
        for each in old["paths"] or ():
            yield f"  {each['url']}: {each['before']}, now {each['after'] or 'no answer'}"
    if found["caveat"]:
        yield found["caveat"]
    if found["forgeable"]:
        yield "The preview is isolated, and its own code could have forged these counts."


def _trial(old: Json) -> str:
    if not old["tried"]:
        return "Nothing was learned. Every path only redirected or was refused, as behind a login."
    rest = f"{old['inconclusive']} more only redirected or were refused."
    rest = rest if old["inconclusive"] else "No other was tried."
    return f"{old['failing']} of {old['tried']} paths fail. {rest}"


def _is_notable(table: Json) -> bool:
    flags = (table[each] for each in ("unmeasured", "rewritten", "locked", "writes_locked"))
    unknown = (each["values_lost"] is None for each in table["columns"])
    return table["change"] != "none" or any(flags) or any(unknown)


def _table_lines(table: Json) -> Iterator[str]:
    facts = [_change(table), f"rows {table['rows_before']:,} -> {table['rows_after']:,}"]
    facts += [] if table["bytes"] is None else [f"{table['bytes']:,} bytes before"]
    facts += ["new keys"] if table["rekeyed"] else []
    facts += ["rewritten"] if table["rewritten"] else []
    if table["locked"]:
        facts.append("locked against reads")
    elif table["writes_locked"]:
        reads = " and perhaps reads" if table["locked"] is None else " only"
        facts.append(f"locked against writes{reads}")
    yield f"  {table['name']}: {', '.join(facts)}"
    if table["unmeasured"]:
        yield f"    Not measured. {table['unmeasured']}"
    for column in table["columns"]:
        if column["change"] != "none" or (
            column["values_lost"] is None and not table["unmeasured"]
        ):
            yield f"    {column['name']}: {', '.join(_column_facts(column))}"
    for kind, key in (("index", "indexes"), ("constraint", "constraints")):
        yield from (f"    {kind} {each['name']}: {each['change']}" for each in table[key])


def _column_facts(column: Json) -> Iterator[str]:
    yield _change(column)
    types = dict.fromkeys(filter(None, (column["type_before"], column["type_after"])))
    yield from [" -> ".join(types)] if types else []
    yield from (f"moved to {each}" for each in column["moved_to"])
    yield from (f"values lost ({how}): {count:,}" for how, count in column["lost_by"].items())
    for how, count in column["converted_by"].items():
        yield f"values converted ({how}): {count:,}"
    if column["values_lost"] is None:
        yield "losses not measured"
    elif parent := column["refers_to"]:
        rows = "each row still points" if column["relation_holds"] else "some rows no longer point"
        yield f"{rows} to the same row of {parent}"


def _change(part: Json) -> str:
    change = "unchanged" if part["change"] == "none" else str(part["change"])
    return f"renamed from {part['old_name']}" if part["old_name"] else change
