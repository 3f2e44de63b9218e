"""Answers one request: for a survey of every database, or for the hashes of some columns."""

import json
import os
import sys
from contextlib import suppress
from itertools import zip_longest
from typing import Any
from zipimport import zipimporter

from .bookkeeping import is_bookkeeping
from .database import Database, Table, Unreadable
from .digests import frames, summarize
from .discovery import Found, discover

Json = dict[str, Any]


def survey(found: Found, request: Json) -> Json:
    databases = [
        {"engine": engine, "name": name, "unreadable": True} for engine, name in found.unread
    ]
    for each in found.databases:
        try:
            content = _survey_database(each, request)
        except Unreadable:
            content = {"unreadable": True}
        databases.append({"engine": each.engine, "name": each.name, **content})
    return {"databases": databases, "skipped": found.skipped}


def _survey_database(database: Database, request: Json) -> Json:
    if not (tables := [each for each in database.tables() if not is_bookkeeping(each)]):
        return {}
    position, earlier = database.position(), request["positions"].get(database.name)
    locked = database.locked_since(earlier) if earlier else None
    too_large = database.size() > request["max_bytes"]
    return {
        "too_large": too_large,
        "position": position,
        "locked": None if locked is None else sorted(locked),
        "tables": [_survey_table(database, each, too_large) for each in tables],
    }


def _survey_table(database: Database, table: Table, too_large: bool) -> Json:
    rows, sums, role = 0, list[Json](), table.get("role", "data")
    if role != "unread" and not table.get("empty"):
        scan = table["columns"] and not too_large and role != "derived"
        wanted, role = role, "unread"
        with suppress(Unreadable):
            rows, sums = summarize(database, table) if scan else (database.count(table), [])
            role = wanted
    # A definition can hold a value, in a default, a condition or an enum's label.
    columns = [
        each
        | {"sql": None, "options": hash(each.get("options", "")), "sums": own}
        | {"labels": [hash(label.encode()) for label in each.get("labels", ())]}
        for each, own in zip_longest(table["columns"], sums)
    ]
    definitions = {
        part: {name: hash(text) for name, text in table[part].items()}
        for part in ("indexes", "constraints")
    }
    return table | definitions | {"sql": None, "rows": rows, "role": role, "columns": columns}


def send_hashes(found: Found, wanted: list[Json]) -> None:
    by_database: dict[tuple[str, str], dict[str, list[Json]]] = {}
    for each in wanted:
        tables = by_database.setdefault((each["engine"], each["database"]), {})
        tables.setdefault(each["table"], []).append(each)
    for database in found.databases:
        own = by_database.get((database.engine, database.name))
        for table in database.tables() if own else ():
            if own and table["name"] in own:
                sys.stdout.buffer.writelines(frames(database, table, own[table["name"]]))


def main() -> None:
    archive = os.environ["PYTHONPATH"]
    request = json.loads(zipimporter(archive).get_data(f"{archive}/request.json"))
    # Walking the disk is wasted on a request for a server's hashes.
    walk = any(
        each["engine"] == "sqlite" for each in request.get("columns", [{"engine": "sqlite"}])
    )
    found = discover(request["services"], request["folders"] if walk else [])
    if "columns" in request:
        send_hashes(found, request["columns"])
    else:
        json.dump(survey(found, request), sys.stdout)


if __name__ == "__main__":
    main()
