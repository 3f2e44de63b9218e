import pytest

from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Conflict
from previewer.server.forges.binding import bind_forge
from tests.support import records

KEYS = {"token": "t", "repositories": ["acme/shop"]}
GITHUB, GITEA = GitHubSettings(**KEYS), GiteaSettings(url="https://git.test", **KEYS)


def test_a_state_folder_serves_the_code_host_that_filled_it(store):
    bind_forge(store, GITHUB)
    bind_forge(store, GITEA)
    store.repositories.add(records.repository())
    bind_forge(store, None)
    with pytest.raises(Conflict, match=r"made with \[gitea\], and cannot serve GitHub"):
        bind_forge(store, GITHUB)
    with pytest.raises(Conflict, match=r"moved_from = .https://git\.test."):
        bind_forge(store, moved := GiteaSettings(url="https://code.test", **KEYS))
    bind_forge(
        store, GiteaSettings(url="https://code.test", moved_from="https://git.test/", **KEYS)
    )
    bind_forge(store, moved)
    with pytest.raises(Conflict):
        bind_forge(store, GITEA)


def test_a_name_belongs_to_the_repository_that_the_code_host_last_gave_it(store):
    for id in ("1", "2", "1"):
        store.remember(records.repository(id=id, full_name="acme/shop"), live=True)
        assert store.repositories.ids(full_name="Acme/Shop") == [id]
