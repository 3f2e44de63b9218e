"""What `doctor` must not pass over: real rows, and accounts that have machines' ids."""

import grp
import pwd

import pytest

from previewer.admin import doctor
from previewer.common.config.settings import Settings
from previewer.node import preflight
from previewer.node.sandbox import FIRST_UID


@pytest.mark.parametrize(("state", "status"), [("unmasked", "warn"), ("ready", "ok")])
def test_a_dump_without_a_mask_is_not_ok(state, status, monkeypatch):
    listed = [{"repository": "acme/shop", "state": state, "error": None, "masked_at": None}]
    monkeypatch.setattr(doctor, "ask_server", lambda settings, path: listed)
    (finding,) = doctor._dumps(Settings(dumps={"acme/shop": "/srv/shop.dump"}))
    assert finding.status == status


@pytest.mark.parametrize(
    ("id", "clashes"),
    [(1000, False), (FIRST_UID, True), (2_000_000_000, True), (2**32 - 2, False)],
)
def test_an_account_or_a_group_with_a_machines_id_is_named(id, clashes, monkeypatch):
    user = pwd.struct_passwd(("ada", "x", id, 100, "", "/", "/bin/sh"))
    monkeypatch.setattr(pwd, "getpwall", lambda: [user])
    monkeypatch.setattr(grp, "getgrall", lambda: [grp.struct_group(("staff", "x", id, []))])
    found = [(each.status, "ada, staff" in each.detail) for each in preflight.examine_ids()]
    assert found == [("warn", True)] * clashes
