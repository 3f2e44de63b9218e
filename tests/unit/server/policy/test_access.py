from datetime import UTC, datetime
from itertools import permutations

import pytest

from previewer.server.policy import (
    may_get_deployment,
    may_take_upload,
    merge_visibility,
    right_to_open,
)
from tests.support.records import preview, project, release, repository

PUBLIC, PRIVATE = 'preview.access = "public"', 'preview.access = "collaborators"'


def test_only_a_trusted_preview_gets_a_deployment():
    assert may_get_deployment(preview(provenance="bot"))
    assert not any(
        may_get_deployment(preview(provenance=p, isolated=True)) for p in ("bot", "fork")
    )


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
    return repository(private=private, surely_private=private, private_as_of=as_of, **fields)


def test_a_new_repository_is_private_until_github_says_otherwise():
    known = merge_visibility(None, told(False, 1), live=False)
    assert known.private
    assert not merge_visibility(known, told(False, 2), live=True).private
    assert not merge_visibility(None, told(False, 1), live=True).private


def test_a_payload_closes_but_never_opens_and_the_rest_of_it_is_taken():
    assert merge_visibility(told(False, 1), told(True, 2), live=False).private
    merged = merge_visibility(told(True, 1), told(False, 2, full_name="acme/new"), live=False)
    expected = told(True, 1, full_name="acme/new", created_at=merged.created_at)
    assert merged == expected.model_copy(update={"surely_private": False})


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
