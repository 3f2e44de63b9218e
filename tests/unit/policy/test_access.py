from datetime import UTC, datetime
from itertools import permutations

import pytest

from previewer.model import DefaultBranch
from previewer.policy import (
    Rules,
    hides_output,
    is_open,
    is_private,
    may_get_deployment,
    may_take_upload,
    merge_visibility,
    right_to_open,
)
from tests.support.records import preview, project, release, repository

PUBLIC, PRIVATE = 'preview.access = "public"', 'preview.access = "collaborators"'
HOOKS = 'preview.public_paths = ["/hooks/"]'


def rules(private, text=""):
    return Rules(repository(private=private), DefaultBranch(project=project(text)))


def of_repository(text=""):
    return preview(origin=repository().origin, release=release(text=text))


@pytest.mark.parametrize(
    ("private", "default", "own", "expected"),
    [
        (False, "", "", False),
        (True, "", "", True),
        (False, PRIVATE, "", True),
        (True, PUBLIC, "", False),
        (False, "", PRIVATE, True),
        (True, PUBLIC, PRIVATE, True),
        (True, "", PUBLIC, True),
        (False, PRIVATE, PUBLIC, True),
    ],
)
def test_the_default_branch_decides_and_a_commit_can_only_close(private, default, own, expected):
    assert is_private(of_repository(own), rules(private, default)) is expected


def test_a_preview_is_private_until_both_its_repository_and_its_default_branch_are_read():
    for unread in (Rules(), Rules(repository()), Rules(None, DefaultBranch())):
        assert is_private(of_repository(PUBLIC), unread)
    assert not is_private(of_repository(), Rules(repository(), DefaultBranch(project=None)))


def test_an_upload_follows_its_own_file():
    assert not is_private(preview(release=release()), Rules())
    private = preview(release=release(text=f"{PRIVATE}\n{HOOKS}"))
    assert [is_open(private, Rules(), path) for path in ("/", "/hooks/a")] == [False, True]


def test_an_adopted_orphan_is_private():
    assert is_private(preview(provenance="unknown", release=release(text=PUBLIC)), Rules())


def test_a_commit_cannot_open_a_path_of_its_own():
    assert not is_open(of_repository(HOOKS), rules(True), "/hooks/a")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/hooks", True),
        ("/hooks/a", True),
        ("/hooksa", False),
        ("/hooks/../admin", False),
        ("/hooks/%2E%2e/admin", False),
        ("/hooks/a;b", False),
    ],
)
def test_a_public_path_opens_only_what_is_under_it(path, expected):
    assert is_open(of_repository(), rules(True, HOOKS), path) is expected


def test_only_a_trusted_preview_gets_a_deployment():
    assert may_get_deployment(preview(provenance="bot"))
    assert not any(
        may_get_deployment(preview(provenance=p, isolated=True)) for p in ("bot", "fork")
    )


def test_output_is_hidden_unless_a_release_shows_the_preview_to_be_public():
    assert not hides_output(of_repository(), rules(False))
    assert hides_output(of_repository(), rules(True))
    assert hides_output(of_repository(PRIVATE), rules(False))
    assert hides_output(preview(origin=repository().origin), rules(False))


@pytest.mark.parametrize(
    ("source", "origin", "present", "uploaded", "expected"),
    [
        ("upload", "upload-same", PRIVATE, "", True),
        ("upload", "upload-other", "", "", True),
        ("upload", "upload-other", PRIVATE, "", False),
        ("upload", "upload-other", PRIVATE, PRIVATE, True),
        ("copy", "upload-same", "", "", True),
        ("copy", "upload-same", PRIVATE, "", False),
        ("copy", "upload-same", PRIVATE, PUBLIC, False),
        ("copy", "upload-same", PRIVATE, PRIVATE, True),
        ("copy", "github-1", "", "", False),
        ("copy", "github-1", PRIVATE, PRIVATE, False),
        ("pull_request", "github-1", "", PRIVATE, False),
        ("empty", "empty", "", "", True),
    ],
)
def test_an_upload_opens_no_data_but_its_own(source, origin, present, uploaded, expected):
    target = preview(source=source, origin=origin, release=release(text=present))
    assert may_take_upload(target, "upload-same", project(uploaded)) is expected


def test_an_adopted_orphan_takes_no_upload():
    adopted = preview(source="copy", origin="orphan", provenance="unknown", release=release())
    assert not may_take_upload(adopted, "upload-same", project(PRIVATE))


def told(private, second, **fields):
    as_of = datetime(2030, 1, 1, 0, 0, second, tzinfo=UTC)
    return repository(private=private, private_as_of=as_of, **fields)


def test_a_new_repository_is_private_until_github_says_otherwise():
    known = merge_visibility(None, told(False, 1), live=False)
    assert known.private
    assert not merge_visibility(known, told(False, 2), live=True).private
    assert not merge_visibility(None, told(False, 1), live=True).private


def test_a_payload_closes_but_never_opens_and_the_rest_of_it_is_taken():
    assert merge_visibility(told(False, 1), told(True, 2), live=False).private
    merged = merge_visibility(told(True, 1), told(False, 2, full_name="acme/new"), live=False)
    assert merged == told(True, 1, full_name="acme/new", created_at=merged.created_at)


def test_a_payload_that_cannot_open_does_not_outdate_an_answer_that_can():
    known = merge_visibility(told(True, 1), told(False, 3), live=False)
    assert not merge_visibility(known, told(False, 2), live=True).private


def test_a_record_from_before_visibility_had_a_time_can_open():
    assert not merge_visibility(repository(private=True), told(False, 1), live=True).private


@pytest.mark.parametrize("live", [False, True])
def test_an_answer_to_an_older_question_never_undoes_a_closing(live):
    news = [(told(False, 1), True), (told(True, 2), True), (told(False, 3), True)]
    for order in permutations([*news, (told(True, 4), live), (told(False, 5), False)]):
        known = told(False, 0)
        for each, is_live in order:
            known = merge_visibility(known, each, live=is_live)
        assert known.private, order


@pytest.mark.parametrize(
    ("news", "expected"),
    [
        ([(True, 1, "answer")], "read"),
        ([(False, 1, "answer")], "write"),
        ([(True, 1, "payload")], "write"),
        ([(False, 1, "answer"), (True, 2, "payload")], "write"),
        ([(False, 1, "answer"), (True, 2, "payload"), (True, 3, "answer")], "read"),
        ([(False, 2, "answer"), (True, 1, "answer")], "write"),
        ([(True, 1, "answer"), (True, 2, "payload")], "read"),
        ([(True, 1, "answer"), (False, 2, "payload")], "write"),
        ([(True, 1, "answer"), (False, 2, "payload"), (True, 3, "payload")], "write"),
        ([(True, 1, "answer"), (False, 2, "answer")], "write"),
    ],
)
def test_readers_get_in_only_while_githubs_answer_that_it_is_private_stands(news, expected):
    known = None
    for private, second, kind in news:
        known = merge_visibility(known, told(private, second), live=kind == "answer")
    assert right_to_open(known) == expected
