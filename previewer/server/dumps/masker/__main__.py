"""Answer one request. All that this prints leaves the machine, so it must never quote a row."""

import json
import os
import pkgutil
from pathlib import Path

from previewer.server.deploy.load_dump import Refused
from previewer.server.deploy.load_dump.files import find_dump
from previewer.server.deploy.load_dump.main import engine_of

from . import Json
from .copying import write_masked
from .engine import ClientFailed, Engine
from .mariadb import MariaDB
from .masks import Masks
from .postgres import Postgres

ENGINES: dict[str | None, type[Engine]] = {"postgres": Postgres, "mariadb": MariaDB}


def answer(request: Json) -> Json:
    dump = find_dump(Path("dump").absolute(), Path.cwd())
    if (name := engine_of(dump)) not in ENGINES:
        raise Refused("Only dumps by pg_dump, mariadb-dump and mysqldump can be masked.")
    engine = ENGINES[name](dump)
    try:
        return _carry_out(request, str(name), engine)
    except ClientFailed as failure:
        raise Refused(
            f"The dump could not be read. {engine.explain_load(failure.errors)}"
        ) from None


def _carry_out(request: Json, name: str, engine: Engine) -> Json:
    if "tables" not in request:
        if request["services"]:
            engine.start(Path(request["services"], name, "run"))
        engine.load_schema()
        engine.check_empty(tables := engine.describe())
        return {"described": {"engine": name, "tables": tables}}
    masks = Masks(bytes.fromhex(request["key"]), request["words"], request["styles"])
    with Path("masked.sql").open("wb") as output:
        rows = write_masked(engine, request["tables"], masks, output, lambda n: say({"tables": n}))
    return {"rows": rows}


def say(message: Json) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    try:
        say(answer(json.loads(pkgutil.get_data(__package__, "request.json") or b"")))
    except Refused as error:
        say({"error": str(error)})
    except OSError as error:
        say({"error": f"The scratch machine failed: {os.strerror(error.errno or 0)}."})
    except Exception as error:
        say({"error": f"The dump could not be masked, because of a {type(error).__name__}."})


if __name__ == "__main__":
    main()
