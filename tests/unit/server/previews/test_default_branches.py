from contextlib import closing
from unittest.mock import Mock

from previewer.server.model import upload_origin
from previewer.server.previews.default_branches import DefaultBranches
from previewer.server.store import Store
from tests.support import records


def test_new_rules_reach_the_uploads_of_the_repository_too(tmp_path):
    with closing(Store(tmp_path / "previewer.db")) as store:
        repository = store.repositories.add(records.repository())
        origins = {
            "pull": repository.origin,
            "upload": upload_origin(repository.id, "ann"),
            "other": upload_origin("999", "ann"),
        }
        for name, origin in origins.items():
            store.previews.add(records.preview(id=name, name=name, origin=origin))
        mirror = Mock(default_sha=lambda: records.A, project=lambda sha: records.project())
        called = []
        branches = DefaultBranches(
            store=store,
            mirrors={repository.origin: mirror},
            hooks=Mock(),
            call_firewall=called.append,
            call_worker=Mock(),
        )
        branches.read(repository.origin)
    assert called == ["pull", "upload"]
