import pytest

from previewer.common.config.branches import matching_branches
from previewer.common.config.project import parse_project
from previewer.common.errors import Invalid
from previewer.common.names import MAX_NAME, branch_name, check_name

NAMES = ["main", "Main", "a/main", "release/1.0", "release/1x0", "release/1/fix", "é"]


def patterns(text):
    return parse_project(f"processes.web.port = 1\npreview.branches = {text}".encode())


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (["main"], ["main"]),
        (["release/1.0"], ["release/1.0"]),
        (["release/*", "main"], ["release/1.0", "release/1x0", "main"]),
        (["*"], ["Main", "main", "é"]),
        (["release/**", "!**0", "*/1.0"], ["release/1/fix", "release/1.0"]),
        (["release"], []),
    ],
)
def test_patterns_match_whole_names(given, found):
    assert matching_branches(given, NAMES) == found


@pytest.mark.parametrize(
    "text",
    ['["refs/heads/main"]', '["a b"]', '["v[12]"]', '["{a,b}"]', '["a/"]', '[""]', str(["a"] * 21)],
)
def test_what_would_never_match_is_refused(text):
    with pytest.raises(Invalid, match=r"preview\.branches"):
        patterns(text)


@pytest.mark.parametrize("text", ['["!main"]', '["!release/old", "release/*"]', '["release/.*"]'])
def test_what_would_not_do_what_it_seems_to_is_refused(text):
    with pytest.raises(Invalid, match=r"preview\.branches"):
        patterns(text)


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (["**"], ["renovated"]),
        (["re*/*", "*bot*"], []),
        (["renovate/*", "dependabot*"], ["renovate/a", "dependabot-pip-a"]),
        (["dependabot/**", "!**/a"], []),
    ],
)
def test_a_bots_branch_matches_only_by_the_bots_name(given, found):
    names = ["dependabot/pip/a", "dependabot-pip-a", "renovate/a", "renovated"]
    assert matching_branches(given, names) == found


def test_stray_spaces_are_dropped():
    assert patterns('[" main "]').preview.branches == ("main",)


@pytest.mark.parametrize("branch", ["main", "pr-1", "a--b---c", "日本語", "x/" * 120 + "x", "-"])
@pytest.mark.parametrize("repository", ["acme/shop", "acme/" + "long-" * 19])
def test_a_previews_name_is_one_that_nobody_can_choose(repository, branch):
    name = branch_name(repository, branch, branch)
    assert len(name) <= MAX_NAME and "--" not in name
    with pytest.raises(Invalid, match="a branch's preview"):
        check_name(name)
