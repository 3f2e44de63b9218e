import pytest

from previewer.model import Command, Deploy, State, now
from previewer.previews.decide import Action, Situation, decide
from previewer.protocol import Machine
from tests.support.records import A, B, preview, project, release

UNFINISHED = Deploy(preview_id="p", sha=B)


def machine(state="running"):
    return Machine(id="p", state=state, shape=project().machine.shape, runtime="emulation")


def commands(*kinds):
    return tuple(Command(preview_id="p", kind=kind) for kind in kinds)


def next_action(record=None, has_slot=True, **situation):
    serving = {"state": State.RUNNING, "release": release(A), "settled_sha": A}
    situation = {"machine": machine(), "gate_open": True} | situation
    return decide(Situation(preview(**serving | (record or {})), **situation), has_slot=has_slot)


def test_a_preview_that_serves_the_wanted_commit_rests():
    assert next_action() is Action.REST


def test_a_push_is_deployed_once_there_is_a_slot():
    assert next_action({"wanted_sha": B}) is Action.DEPLOY
    assert next_action({"wanted_sha": B}, has_slot=False) is Action.REST


def test_a_commit_that_failed_is_tried_again_only_on_request():
    failed = {"wanted_sha": B, "settled_sha": B}
    assert next_action(failed) is Action.REST
    assert next_action(failed, commands=commands("redeploy")) is Action.DEPLOY


def test_removal_comes_before_everything():
    record = {"removed_at": now(), "wanted_sha": B}
    assert next_action(record, unfinished=UNFINISHED) is Action.TEAR_DOWN


def test_an_interrupted_deploy_is_rolled_back_before_anything_is_served_or_deployed():
    action = next_action({"wanted_sha": B}, unfinished=UNFINISHED, visitor_waiting=True)
    assert action is Action.CONCLUDE


def test_after_a_restart_the_gate_opens_on_the_same_machine():
    assert next_action(gate_open=False) is Action.SERVE


def test_a_machine_that_stopped_with_its_host_is_started():
    assert next_action(machine=machine("stopped")) is Action.SERVE


@pytest.mark.parametrize("state", ["asleep", "stopped"])
def test_a_sleeping_preview_wakes_only_for_a_visitor_and_needs_no_slot(state):
    asleep = {"record": {"state": State.ASLEEP, "wanted_sha": B}, "has_slot": False}
    assert next_action(**asleep, machine=machine(state)) is Action.REST
    assert next_action(**asleep, machine=machine(state), visitor_waiting=True) is Action.SERVE


def test_a_parked_preview_gets_no_deploy():
    assert next_action({"parked": True, "wanted_sha": B}) is Action.REST


def test_a_shell_gets_into_a_failed_preview_only_if_it_has_a_machine():
    failed = {"state": State.FAILED, "release": None}
    assert next_action(failed, visitor_waiting=True) is Action.SERVE
    assert next_action(failed, machine=None, visitor_waiting=True) is Action.REFUSE_VISITORS


def test_a_lost_machine_is_noticed():
    assert next_action(machine=None) is Action.FORGET_MACHINE


def test_a_visitor_keeps_an_idle_preview_awake_but_not_one_that_is_crowded_out():
    assert next_action(idle=True) is Action.SLEEP
    assert next_action(idle=True, visitor_waiting=True, gate_open=False) is Action.SERVE
    assert next_action(crowded_out=True, visitor_waiting=True) is Action.SLEEP


def test_a_preview_that_waits_to_deploy_does_not_expire():
    assert next_action(overdue=True) is Action.EXPIRE
    assert next_action({"wanted_sha": B}, overdue=True, has_slot=False) is Action.REST


def test_an_expired_preview_comes_back_for_a_push_and_not_for_a_visitor():
    expired = {"state": State.EXPIRED, "release": None}
    assert next_action(expired) is Action.DROP_MACHINE
    assert next_action(expired, machine=None, visitor_waiting=True) is Action.REFUSE_VISITORS
    assert next_action(expired | {"wanted_sha": B}, machine=None) is Action.DEPLOY
