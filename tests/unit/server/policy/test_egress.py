from typing import get_args

import pytest

from previewer.server.model import Builder, DefaultBranch, Provenance
from previewer.server.policy import PUBLIC, Rules, allowed_hosts, allowed_in_step
from tests.support.records import KEYS, A, preview, project

OWN, DEFAULT = 'egress.allow = ["own.test"]', 'egress.allow = ["default.test"]'
TRUSTING = 'preview.bots = "trusted"'
PACKAGES, LEARNED = ("packages.test",), ("learned.test",)


def rules(text):
    return Rules(default_branch=DefaultBranch(project=project(text)), learned=LEARNED)


def hosts(owner, own, rules):
    """At all times, and during steps."""
    own = None if own is None else project(own)
    in_steps = allowed_in_step(owner, own, rules, PACKAGES, step=None, dump=False)
    return allowed_hosts(owner, own, rules, dump=False), in_steps


def builder(isolated):
    return Builder(
        name="b", origin="o", keys=KEYS, provenance="default_branch", isolated=isolated, sha=A
    )


TRUSTED = [preview(), builder(isolated=False)]
ISOLATED = [preview(provenance=p, isolated=True) for p in ("team", "bot", "fork", "unknown")]
trusted, isolated = (
    pytest.mark.parametrize("owner", owners, ids=lambda owner: owner.provenance)
    for owners in (TRUSTED, ISOLATED)
)


@trusted
def test_trusted_code_follows_its_own_file(owner):
    assert hosts(owner, OWN, rules(DEFAULT)) == (("own.test",), ("own.test", *PACKAGES))
    assert hosts(owner, "", rules(DEFAULT)) == (PUBLIC, PUBLIC)
    assert hosts(owner, "egress.allow = []", Rules()) == ((), PACKAGES)


@trusted
def test_a_machine_whose_commit_is_unknown_reaches_nothing(owner):
    assert allowed_hosts(owner, None, rules(DEFAULT), dump=False) == ()


@isolated
@pytest.mark.parametrize("own", [OWN, "", None])
def test_isolated_code_follows_the_default_branch_whatever_its_own_file_says(owner, own):
    assert hosts(owner, own, rules(DEFAULT)) == (("default.test",), ("default.test", *LEARNED))
    assert hosts(owner, own, rules("")) == ((), LEARNED)


@isolated
@pytest.mark.parametrize("unknown", [Rules(), Rules(default_branch=DefaultBranch())])
def test_isolated_code_reaches_nothing_without_rules(owner, unknown):
    assert hosts(owner, OWN, unknown) == ((), ())


def test_a_fork_is_confined_even_if_its_record_says_trusted():
    assert hosts(preview(provenance="fork"), "", rules("")) == ((), LEARNED)


def test_the_isolated_builder_is_open_only_during_steps_so_that_it_can_learn():
    assert hosts(builder(isolated=True), "", rules("")) == ((), PUBLIC)


def test_a_bot_loses_its_hosts_with_the_default_branchs_trust():
    bot = preview(provenance="bot")
    assert hosts(bot, "", rules(f"{DEFAULT}\n{TRUSTING}")) == (PUBLIC, PUBLIC)
    assert hosts(bot, "", rules(DEFAULT)) == (("default.test",), ("default.test", *LEARNED))
    assert hosts(bot, "", Rules()) == ((), ())


@pytest.mark.parametrize("provenance", get_args(Provenance))
@pytest.mark.parametrize("override", [(), ("chosen.test",)])
def test_an_override_is_all_there_is_also_during_steps(provenance, override):
    for each in (False, True):
        owner = preview(provenance=provenance, isolated=each, egress=override)
        assert hosts(owner, OWN, rules(DEFAULT)) == (override, override)


@trusted
@pytest.mark.parametrize("listed", [(), ("own.test",)])
def test_with_a_dump_no_step_reaches_more_than_listed_hosts_and_mirrors(owner, listed):
    steps = ("install", "migrate", "build", "seed", "reindex")
    own = project("\n".join([*(f'steps.{each} = "x"' for each in steps), OWN if listed else ""]))
    others = (None, "Debian packages", "install", "build", "reindex")
    found = {
        each: allowed_in_step(owner, own, rules(""), PACKAGES, step=each, dump=True)
        for each in (*others, *steps)
    }
    assert found == {
        **dict.fromkeys(others, (*listed, *PACKAGES)),
        **dict.fromkeys(("migrate", "seed"), listed),
    }
    assert allowed_hosts(owner, own, rules(""), dump=True) == listed


def test_a_commit_that_drops_seed_and_migrate_does_not_open_the_network_of_a_dump():
    own = project('steps.install = "x"')
    assert allowed_in_step(preview(), own, Rules(), PACKAGES, step="install", dump=True) == PACKAGES


def test_a_distrusted_bot_that_holds_a_dump_keeps_only_the_mirrors_among_the_learned_hosts():
    bot, mirrors = preview(provenance="bot"), (*PACKAGES, "unused.test")
    learned = Rules(default_branch=rules("").default_branch, learned=(*LEARNED, *PACKAGES))
    assert allowed_in_step(bot, project(""), learned, mirrors, step="x", dump=True) == PACKAGES
