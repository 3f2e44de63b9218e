"""What each release in tests/releases stored still opens. A record is never edited."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from previewer.admin.demo.installation import Installation
from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Conflict
from previewer.node.storage.records import MachineRecord, SnapshotRecord
from previewer.server.forges.binding import bind_forge
from previewer.server.store import Store
from previewer.server.store.table import Table
from previewer.server.store.vault import Vault
from tests.support.release import RELEASES, SECRET

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


@pytest.fixture
def state(release, tmp_path):
    (state := tmp_path / "state").mkdir()
    with closing(sqlite3.connect(state / "previewer.db")) as database:
        database.executescript((release / "previewer.sql").read_text())
    shutil.copy(release / "secrets-key", state)
    return state


def only_as_in(old, new):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return {key: only_as_in(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [only_as_in(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_its_database_gives_the_same_answers(release, state):
    stored = json.loads((release / "stored.json").read_text())
    settings = {"url": stored["url"], "node.socket": str(state / "none")}
    with Installation(state.parent, settings) as server:
        for path, old in stored["answers"].items():
            if path.endswith("/checkpoints"):
                # It is the rule of retention in words, and follows that rule.
                old = [{key: each[key] for key in each if key != "kept"} for each in old]
            assert only_as_in(old, server.api(path).json()) == old


def test_its_rows_and_secrets_open(release, state):
    with closing(Store(state / "previewer.db")) as store:
        for table in (each for each in vars(store).values() if isinstance(each, Table)):
            assert len(table.all()) == table.count()
        origin = store.repositories.last().origin
        secrets = store.secrets.all(origin=origin, current=True)
        assert Vault(store, state / "secrets-key").values(secrets) == SECRET


def test_its_machines_and_snapshots_are_recognised(release):
    records = json.loads((release / "stored.json").read_text())["records"]
    for kind, model in (("machines", MachineRecord), ("snapshots", SnapshotRecord)):
        assert records[kind]
        for old in records[kind]:
            migrated = model.model_validate(old).model_dump(mode="json")
            assert only_as_in(old, migrated | {"format": old["format"]}) == old


def test_its_state_folder_is_githubs(release, state):
    keys = {"token": "t", "repositories": ["acme/shop"]}
    with closing(Store(state / "previewer.db")) as store:
        with pytest.raises(Conflict, match="cannot serve Gitea"):
            bind_forge(store, GiteaSettings(url="https://git.test", **keys))
        # 0.1 and 0.2 did not record the address.
        if recorded := store.code_hosts.get("github").url:
            keys["moved_from"] = recorded
        bind_forge(store, GitHubSettings(api_url="https://github.test/api/v3", **keys))
        assert store.code_hosts.get("github").url == "https://github.test"
