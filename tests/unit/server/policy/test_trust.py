import ast
from pathlib import Path

import pytest

import previewer
from previewer.common.config.project import PreviewOptions
from previewer.server import policy
from previewer.server.model import DefaultBranch, PullRequest
from tests.support.records import A, B, preview, project

TRUSTING = policy.Rules(default_branch=DefaultBranch(project=project('preview.bots = "trusted"')))
WARY = policy.Rules(default_branch=DefaultBranch(project=project()))


@pytest.mark.parametrize(
    ("provenance", "by_default", "with_trusted_bots"),
    [("team", False, False), ("bot", True, False), ("fork", True, True)],
)
def test_who_is_isolated(provenance, by_default, with_trusted_bots):
    assert policy.is_isolated(provenance, WARY.options) is by_default
    assert policy.is_isolated(provenance, TRUSTING.options) is with_trusted_bots


def test_a_bots_secrets_end_with_the_trust_and_do_not_begin_with_it():
    trusted, isolated = (preview(provenance="bot", isolated=each) for each in (False, True))
    assert policy.gets_secrets(trusted, TRUSTING)
    assert not policy.gets_secrets(trusted, WARY)
    assert not policy.gets_secrets(trusted, policy.Rules())
    assert not policy.gets_secrets(isolated, TRUSTING)


def test_a_bot_in_a_fork_is_subject_to_both_rules():
    assert "bots" in policy.unwelcome("fork", PreviewOptions(bots="never"), by_bot=True)
    assert "forks" in policy.unwelcome("fork", PreviewOptions(forks="never"), by_bot=True)
    neither = PreviewOptions(forks="never", bots="never")
    assert policy.unwelcome("team", neither, by_bot=False) is None


def test_only_a_fork_needs_approval_unless_the_default_branch_waives_it():
    needing = [p for p in ("team", "bot", "fork") if policy.needs_approval(p, PreviewOptions())]
    assert needing == ["fork"]
    assert not policy.needs_approval("fork", PreviewOptions(forks="auto"))


@pytest.mark.parametrize(
    ("provenance", "approved", "buildable", "awaits"),
    [
        ("fork", None, None, True),
        ("fork", A, A, True),
        ("fork", B, B, False),
        ("bot", None, B, False),
        ("team", None, B, False),
    ],
)
def test_which_commit_may_run(provenance, approved, buildable, awaits):
    fields = {"provenance": provenance, "approved_sha": approved}
    pull = PullRequest(repository_id="1", number=1, open=True, head_sha=B, **fields)
    assert (policy.buildable_sha(pull), policy.awaits_approval(pull)) == (buildable, awaits)


@pytest.mark.parametrize(("provenance", "who"), [("fork", "forks"), ("bot", "isolated bots")])
def test_forks_and_isolated_bots_need_a_security_boundary(provenance, who):
    def obstacle(runtime):
        return policy.boundary_obstacle(provenance, True, runtime, waived=False)

    assert (obstacle("kvm"), obstacle("gvisor")) == (None, None)
    assert f"{who} get no preview" in obstacle("emulation")


@pytest.mark.parametrize(
    ("provenance", "isolated", "waived"),
    [
        ("fork", True, True),
        ("bot", False, False),
        ("team", True, False),
        ("default_branch", True, False),
    ],
)
def test_other_code_may_be_emulated(provenance, isolated, waived):
    assert policy.boundary_obstacle(provenance, isolated, "emulation", waived=waived) is None


def mentions_of_forks(source):
    """The lines that have the value "fork", or an attribute or import of that name."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Constant) and node.value == "fork")
        or (isinstance(node, ast.Attribute) and node.attr.lower() == "fork")
        or (isinstance(node, ast.alias) and node.name == "FORK")
    ]


def test_nothing_outside_policy_asks_whether_code_is_a_forks():
    sample = 'a.fork\nb in ("bot", "fork")\nfrom c import FORK\nd.forks'
    assert sorted(mentions_of_forks(sample)) == [1, 2, 3]
    root = Path(previewer.__file__).parent
    found = {
        path.relative_to(root).as_posix(): len(lines)
        for path in root.rglob("*.py")
        if root / "server/policy" not in path.parents
        and (lines := mentions_of_forks(path.read_text()))
    }
    # One declares the value, and the other produces it.
    assert found == {"server/model/workload.py": 1, "server/forges/reader.py": 1}
