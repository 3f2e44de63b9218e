"""With events shuffled, repeated and dropped, the server still ends up agreeing with GitHub."""

import itertools

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.world import running_world

PULLS = st.integers(0, 1)


class Events(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.pending, self.changes = world, [], itertools.count()
        self.repo = world.repository()
        self.repo.push("main", {})
        with world.github.withholding_webhooks() as webhooks:
            self.pulls = [world.open({"a": "a"}, self.repo, branch) for branch in "ab"]
        self.pending += webhooks

    @rule(which=PULLS, force=st.booleans())
    def push(self, which, force):
        self._happen(lambda: self.pulls[which].push({"a": str(next(self.changes))}, force=force))

    @rule(which=PULLS)
    def close_or_reopen(self, which):
        pull = self.pulls[which]
        self._happen(pull.close if pull.open else pull.reopen)

    @precondition(lambda self: self.pending)
    @rule(place=st.integers(0), fate=st.sampled_from(["delivered", "repeated", "dropped"]))
    def take_an_event(self, place, fate):
        webhook = self.pending.pop(place % len(self.pending))
        if fate != "dropped":
            self.world.github.deliver(webhook)
        if fate == "repeated":
            self.pending.append(webhook)

    @rule()
    def converge(self):
        wanted = {pull.number: pull.head_sha for pull in self.pulls if pull.open}

        def agrees():
            listed = self.world.server.api("/previews").json()
            ours = [each for each in listed if each["repository"] == self.repo.full_name]
            assert len({each["pull_request"] for each in ours}) == len(ours)
            return {each["pull_request"]: each["wanted_sha"] for each in ours} == wanted

        self.world.wait_for(f"previews of {wanted}", agrees, 60)
        assert all(len(pull.comments) <= 1 for pull in self.pulls)

    def teardown(self):
        self.converge()
        for pull in self.pulls:
            if pull.open:
                pull.close()

    def _happen(self, change):
        with self.world.github.withholding_webhooks() as webhooks:
            change()
        self.pending += webhooks


def test_each_open_pull_request_ends_with_one_preview_of_its_head(tmp_path):
    without_a_node = {"node.socket": str(tmp_path / "none"), "sweep_interval": "1s"}
    quick = settings(
        max_examples=8,
        stateful_step_count=20,
        phases=[Phase.generate],
    )
    with running_world(tmp_path, without_a_node) as world:
        run_state_machine_as_test(lambda: Events(world), settings=quick)
