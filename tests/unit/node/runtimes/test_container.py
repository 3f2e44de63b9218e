"""What a container takes from its host, without starting one."""

import os
import platform
import shutil

import pytest

from previewer.common.config.settings import NodeSettings
from previewer.common.errors import NoRoom
from previewer.node.runtimes.container import ids, support
from previewer.node.sandbox import cgroups


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({}, False),
        ({"runtime": "gvisor", "allow_emulated_forks": True}, False),
        ({"allow_containers": True}, True),
        ({"runtime": "container"}, True),
    ],
)
def test_containers_are_allowed_only_by_name(settings, allowed):
    assert NodeSettings(**settings).containers_allowed == allowed


def test_a_range_of_ids_is_claimed_for_as_long_as_its_holder_has_the_descriptor(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(ids, "CLAIMS", tmp_path / "claims")
    monkeypatch.setattr(ids, "RANGES", 2)
    with ids.claim() as (first, descriptor):
        holder = os.dup(descriptor)
    with ids.claim() as (second, _), pytest.raises(NoRoom), ids.claim():
        pass
    os.close(holder)
    with ids.claim() as (again, _):
        assert (first, second, again) == (ids.FIRST, ids.FIRST + ids.COUNT, ids.FIRST)


@pytest.mark.parametrize(
    ("crun", "kernel", "namespaces", "controllers", "remedy"),
    [
        (True, "6.1.0-28-amd64", "1000", "cgroup.controllers", None),
        (False, "6.1.0-28-amd64", "1000", "cgroup.controllers", "apt-get install crun"),
        (True, "5.15.0-130-generic", "1000", "cgroup.controllers", "kernel"),
        (True, "6.8.0", "0", "cgroup.controllers", "user.max_user_namespaces"),
        (True, "6.8.0", "1000", "other", "Mount it"),
    ],
)
def test_what_a_host_lacks_has_a_remedy(
    tmp_path, monkeypatch, crun, kernel, namespaces, controllers, remedy
):
    (tmp_path / "namespaces").write_text(f"{namespaces}\n")
    (tmp_path / controllers).touch()
    monkeypatch.setattr(shutil, "which", lambda *_, **__: crun)
    monkeypatch.setattr(platform, "release", lambda: kernel)
    monkeypatch.setattr(support, "USER_NAMESPACES", tmp_path / "namespaces")
    monkeypatch.setattr(cgroups, "unified_hierarchy", lambda: tmp_path)
    lack = support.find_lack()
    assert (remedy in lack.remedy) if remedy else lack is None
