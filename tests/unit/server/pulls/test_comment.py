import re
from dataclasses import astuple
from datetime import UTC, datetime
from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from previewer.common.config.project import parse_project
from previewer.common.config.settings import Settings
from previewer.server.bug_reports.posts import render_bug_report
from previewer.server.forges.slash import command_lines
from previewer.server.model import (
    BugReport,
    Checkpoint,
    ColumnChange,
    Comparison,
    DatabaseChange,
    Deploy,
    MergeCheck,
    MergeResult,
    OldCode,
    Phase,
    PullRequest,
    Release,
    Repository,
    Rewind,
    Risk,
    SlashCommand,
    StepResult,
    TableChange,
    now,
)
from previewer.server.policy import Privacy
from previewer.server.pulls.check import check_of
from previewer.server.pulls.comment import render_comment, render_reply
from previewer.server.pulls.status import PullStatus
from tests.support import records

A, B = "a" * 40, "b" * 40
PROJECT = parse_project(b"""
[processes.web]
run = "serve"
port = 8000
[processes.mail]
run = "mail"
port = 8025
[processes.api]
run = "api"
port = 9000
path = "/api"
[processes.queue]
run = "work"
[preview]
note = "Log in as demo / demo"
open = "/admin/"
""")
PRIVATE = Privacy("secrets", "secrets")
STEPS = (
    StepResult(name="install", status="skipped"),
    StepResult(name="migrate", status="passed", seconds=75.2),
)


SHOP = Repository(
    full_name="acme/shop",
    clone_url="https://git.example/acme/shop.git",
    default_branch="main",
    private=False,
)
DROP = Risk(path="db/2 (new).sql", line=3, kind="drop", detail="column orders.total")


def compared(table="orders", column="total", lost=1204, tables=1, **fields):
    dropped = ColumnChange(
        name=column,
        change="dropped",
        old_name=None,
        type_before="text",
        type_after=None,
        values_lost=lost,
        lost_by={"dropped": lost},
        moved_to=(),
    )
    altered = TableChange(
        name=table,
        change="altered",
        old_name=None,
        rows_before=lost,
        rows_after=lost,
        columns=[dropped],
        indexes=(),
        constraints=(),
        rewritten=True,
        locked=True,
    )
    database = DatabaseChange(
        engine="postgres", name=table, unmeasured=None, tables=[altered] * tables
    )
    defaults = {"databases": [database], "measured": True, "migrations": {DROP.path: "id"}}
    return Comparison(preview_id="p", deploy_id="d", after=records.release(), **defaults | fields)


def merge_check(**result):
    return MergeCheck(sha=A, migrations_key="", result=MergeResult(onto=B, **result))


def stand(*, pull=(), preview=(), deploy=(), options=(), checkpoints=(), **measured):
    options = PROJECT.preview.model_copy(update=dict(options))
    project = PROJECT.model_copy(update={"preview": options})
    release = Release(sha=A, project=project, migrations={DROP.path: "id"})
    serving = records.preview(
        name="shop-pr-12",
        source="pull_request",
        active_at=datetime(2030, 1, 1, tzinfo=UTC),
        phase=Phase.RUNNING,
        release=release,
        settled=True,
    )
    last = Deploy(owner_id="p", sha=A, status="succeeded", steps=STEPS, release=release)
    last = last.model_copy(update=dict(deploy))
    return PullStatus(
        PullRequest(repository_id="1", number=12, open=True, head_sha=A).model_copy(
            update=dict(pull)
        ),
        records.changed(serving, **dict(preview)),
        last,
        tuple(
            Checkpoint(preview_id="p", name=name, reason="migration", release=release)
            for name in checkpoints
        ),
        history=(last,),
        **measured,
    )


def render(*, log="", **parts):
    return render_comment(
        Settings(github={"token": "t", "repositories": ["acme/shop"]}), SHOP, stand(**parts), log
    )


def with_text(text, steps=1):
    """Each kind of comment, with this text wherever a repository or a guest can put any."""
    failed = {
        "status": "failed",
        "error": text,
        "steps": [StepResult(name=text, status="failed")] * steps,
    }
    options = {"note": text, "open": f"/{text}"}
    migrated = {
        "checkpoint": text,
        "rewind": Rewind(paths=[text] * steps, target=text),
        "risks": [Risk(path=text[:150], line=1, kind="drop", detail=text)] * steps,
    }
    command = SlashCommand(
        repository_id="1",
        number=1,
        pull_request_id="1#1",
        author="a",
        lines=[text] * 6,
        refusal=text,
        needs_help=True,
    )
    report = BugReport(
        preview_id="p",
        pull_request_id="1#1",
        author=text,
        text=text,
        path=f"/{text}"[:1000],
        sha=A,
        command_id="c",
    )
    old_code = OldCode(sha=A, error=text)
    lossy = [compared(text, text, tables=steps, skipped=[text] * steps, old_code=old_code)] * steps
    fails = merge_check(status="fails", error=text)
    conflicts = merge_check(status="conflicts", conflicts=[text] * steps, conflict_count=steps)
    saved = stand(checkpoints=["report"])
    return [
        *(
            render_bug_report(Settings(), report, saved.preview, saved.checkpoints[0], each)
            for each in (Privacy(), PRIVATE)
        ),
        render(deploy=migrated, checkpoints=[text] * steps, comparisons=lossy, privacy=PRIVATE),
        render(deploy=migrated, checkpoints=[text] * steps, options=options, comparisons=lossy),
        render(deploy=migrated, options=options, comparisons=lossy, merge=fails),
        render(merge=conflicts),
        render(comparisons=[compared(error=text)]),
        render(preview={"restored": text}),
        render_reply(command, [text] * 5),
        render(preview={"error": text, "notice": text}, deploy=failed, options=options, log=text),
        render(pull={"refusal": text}, options=options),
        render(pull={"refusal": text}, preview={"phase": Phase.BROKEN, "fault": text}),
        render(pull={"refusal": text, "refusal_is_fault": True}, options=options),
    ]


@pytest.mark.parametrize("pull", [{"refusal": "typo"}, {"provenance": "fork", "head_sha": B}, {}])
def test_a_machine_that_does_not_run_says_why_whatever_became_of_the_newest_commit(pull):
    comment = render(pull=pull, preview={"phase": Phase.BROKEN, "fault": "It does not boot."})
    assert comment.count("Its machine does not run") == comment.count("It does not boot.") == 1


def test_a_ready_preview_shows_its_links_note_steps_and_runtime():
    assert (
        render(preview={"runtime": "emulation"})
        == """\
<!-- previewer -->
### ✅ Preview ready

<http://shop-pr-12.localhost:8080/admin/> is serving `aaaaaaa`.

- `mail`: <http://shop-pr-12--mail.localhost:8080>
- `api`: <http://shop-pr-12.localhost:8080/api>

[Report a bug](http://shop-pr-12.localhost:8080/.previewer/)

**Note:** Log in as demo / demo

**Steps:** `install` skipped · `migrate` 1 min 15 s

<sub>If unused, it expires on 2030-01-08 (UTC), and its data then waits for 14d. \
`/preview keep` prevents that.</sub>

<sub>This preview runs under emulation, so it is slower than it would be with KVM.</sub>"""
    )


def test_blocked_mail_is_answered_with_the_service_and_is_not_among_the_hosts_to_allow():
    body = render(preview={"blocked": ("smtp.test:587", "cdn.test")})
    assert "**Blocked mail:** `smtp.test:587`" in body and '`services = ["mail"]`' in body
    assert 'allow = ["cdn.test"]' in body
    assert "Blocked mail" not in render(preview={"blocked": ("cdn.test",)})


def test_a_first_deploy_that_fails_offers_no_link():
    comment = render(preview={"phase": Phase.FAILED, "release": None, "error": "install failed"})
    assert "Nothing is serving" in comment and "http" not in comment


def test_a_commit_that_broke_after_its_deploy_is_not_said_to_be_serving():
    comment = render(preview={"error": "After the machine restarted: no answer"})
    assert "is not healthy" in comment and "still serving" not in comment


def test_a_preview_that_a_person_removed_says_how_to_bring_it_back():
    assert "`/preview deploy`" in render(preview={"removed_at": now()})


def test_a_suspended_preview_says_what_is_serving():
    comment = render(pull={"head_sha": B, "refusal": "A draft."}, preview={"suspended": True})
    assert "No preview of `bbbbbbb`" in comment and "still serving `aaaaaaa`" in comment


def test_a_migration_shows_its_risks_and_the_way_back():
    deploy = {"checkpoint": "before-a", "risks": [DROP], "steps": (), "migrates": True}
    at = "http://shop-pr-12.localhost:8080/.previewer/at"
    comment = render(deploy=deploy, checkpoints=["old", "before-a"])
    assert comment.partition("\n\n<sub>")[0].endswith(f"""demo / demo

A checkpoint was kept before this deploy: [see the preview before this migration]({at}/before-a). \
To go back to it, comment `/preview restore before-a`.

**⚠️ These migrations can lose data:**

- Drop: `column orders.total` in [`db/2 (new).sql` line 3]\
(https://git.example/acme/shop/blob/{A}/db/2%20%28new%29.sql#L3)

<details><summary>Checkpoints (2)</summary>

- [`before-a`]({at}/before-a) at `aaaaaaa`, before a migration, \
kept until there are 10 newer automatic ones: `/preview restore before-a`
- [`old`]({at}/old) at `aaaaaaa`, before a migration, \
kept until there are 10 newer automatic ones: `/preview restore old`

</details>""")


def test_losses_come_first_and_each_risk_gets_its_count():
    lossy = compared("shop_orders", checkpoint="was", seconds=2.5)
    parts = {"deploy": {"risks": [DROP]}, "checkpoints": ["was"], "preview": {"isolated": True}}
    comment = render(comparisons=[lossy], **parts)
    assert (
        "lost data:**\n\n- `shop_orders.total` dropped: 1,204 values lost\n- Rewritten" in comment
    )
    assert "#L3): 1,204 values lost\n" in comment and "forged" in comment
    assert "2.5 s" not in comment and "data back, comment `/preview restore was`" in comment


@pytest.mark.parametrize(
    ("fields", "words", "conclusion"),
    [
        ({"measured": False}, "are being measured", None),
        ({"lost": 0}, "lost no values", "success"),
        ({}, "/preview accept-loss aaaaaaaaaaaa", "failure"),
        ({"accepted_by": "robin"}, "`robin` has accepted", "success"),
        ({"error": "No base.", "databases": ()}, "could not be measured.** No base.", "failure"),
    ],
)
def test_a_gated_check_follows_the_comparison(fields, words, conclusion):
    status = stand(comparisons=[compared(**fields)], gated=True)
    assert words in (comment := render_comment(Settings(), SHOP, status, ""))
    assert check_of(status, comment, None).conclusion == conclusion


@pytest.mark.parametrize(
    ("fields", "conclusion", "title"),
    [
        ({"measured": False, "lost": 0}, "success", "The preview is ready"),
        ({"lost": 0}, "success", "The preview is ready"),
        ({}, "neutral", "A migration loses data. The comment says which"),
        ({"accepted_by": "robin"}, "success", "A migration loses data, and that was accepted"),
    ],
)
def test_a_check_that_only_reports_still_names_a_loss(fields, conclusion, title):
    check = check_of(stand(comparisons=[compared(**fields)]), "", None)
    assert (check.conclusion, check.title) == (conclusion, title)


@pytest.mark.parametrize(
    "since",
    [
        {"preview": {"restored": "before-a", "release": records.release(B)}},
        {"preview": {"phase": Phase.EXPIRED, "release": None}},
        {"preview": {"phase": Phase.BROKEN, "fault": "It does not boot."}},
        {"preview": {"suspended": True}, "pull": {"refusal": "A draft."}},
        {"preview": {"closed_at": now()}, "pull": {"open": False}},
    ],
)
@pytest.mark.parametrize("gated", [True, False])
def test_a_commits_verdict_stands_whatever_the_preview_serves(since, gated):
    measured = {"comparisons": [compared()], "gated": gated}
    before, after = stand(**measured), stand(**measured, **since)
    assert check_of(after, "", None) == check_of(before, "", None)
    assert "1,204 values lost" in render_comment(Settings(), SHOP, after, "")


def test_a_conversion_fails_only_a_gated_check_and_is_never_called_a_loss():
    fields = compared(lost=0).model_dump()
    fields["databases"][0]["tables"][0]["columns"][0]["values_converted"] = 3

    def check(gated, **more):
        comparisons = [Comparison(**fields | more)]
        status = stand(preview={"isolated": True}, comparisons=comparisons, gated=gated)
        return astuple(check_of(status, "", None))[:2]

    passes = "success", "A migration converts values. The comment says which"
    assert check(False) == check(True, accepted_by="robin") == passes
    assert check(True) == ("failure", "A migration converts values, and needs /preview accept-loss")


@pytest.mark.parametrize(("inconclusive", "conclusion"), [(None, "failure"), ("Busy.", "neutral")])
def test_accepting_a_loss_lifts_no_merge_check(inconclusive, conclusion):
    merge = merge_check(status="fails", inconclusive=inconclusive)
    parts = {"comparisons": [compared(accepted_by="robin")], "merge": merge}
    assert check_of(stand(**parts), "", None).conclusion == conclusion
    assert check_of(stand(**parts, gated=True), "", None).conclusion == "failure"


def test_a_gated_commit_that_was_never_deployed_is_not_skipped():
    parts = {"pull": {"head_sha": B}, "preview": {"restored": "good", "sha": B}}
    assert check_of(stand(**parts, gated=True), "", None).conclusion == "failure"


def test_an_isolated_previews_own_counts_do_not_pass_the_gate():
    for accepted_by, conclusion in [(None, "failure"), ("robin", "success")]:
        clean = compared(lost=0, accepted_by=accepted_by)
        status = stand(preview={"isolated": True}, comparisons=[clean], gated=True)
        comment = render_comment(Settings(), SHOP, status, "")
        assert check_of(status, comment, None).conclusion == conclusion
        assert ("/preview accept-loss" in comment) == (accepted_by is None)


def test_a_checkpoint_that_is_gone_is_not_offered():
    assert "restore" not in render(deploy={"checkpoint": "before-a"})


def test_a_rewind_says_what_changed_and_where_the_data_went():
    for target, words in [("first", "the checkpoint `first`"), (None, "a newly seeded database")]:
        deploy = {"checkpoint": "was", "rewind": Rewind(paths=["db/1.sql"], target=target)}
        assert (
            f"removed: `db/1.sql`. It went back to {words}. "
            "To get the replaced data back, comment `/preview restore was`.\n"
        ) in render(deploy=deploy, checkpoints=["was"])


def test_a_failed_migration_lists_risks_and_offers_a_reset_but_tells_of_no_rewind():
    rewind = Rewind(paths=["x"], target=None)
    deploy = {"status": "failed", "error": "failed", "risks": [DROP] * 12, "rewind": rewind}
    comment = render(preview={"error": "failed"}, deploy=deploy | {"migrates": True})
    assert "`/preview reset`" in comment and "rewound" not in comment
    assert comment.count("orders.total") == 10 and "and 2 more" in comment
    assert "reset" not in render(preview={"error": "failed"}, deploy=deploy)


def test_a_restored_preview_says_so_and_passes_only_the_commit_that_it_serves():
    for head, conclusion in [(A, "success"), (B, "skipped")]:
        preview = {"restored": "good", "sha": head}
        status = stand(pull={"head_sha": head}, preview=preview, deploy={"risks": [DROP]})
        comment = render_comment(Settings(), SHOP, status, "")
        assert "serving `aaaaaaa`, restored from the checkpoint `good`" in comment
        assert "orders.total" not in comment
        assert check_of(status, comment, None).conclusion == conclusion


def test_nothing_that_previewer_writes_is_a_command_even_without_its_marker():
    for comment in with_text("/preview destroy\n\n/preview destroy"):
        assert command_lines(comment.partition("\n")[2]) == ()


PIECES = ["`", "```", "~~~", "\n", "\r", " ", "\\", "|", "<img src=x>", "</details>", "<!--", "x"]
PIECES += ["@octocat", "#1", "GH-1", "[a](//evil)", "www.evil.example", "**", "_a_", ">", "&#64;a"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def structure(comment):
    """Everything that is rendered as more than words or code."""
    found = []
    for token in MARKDOWN.parse(comment):
        for part in [token, *(token.children or [])]:
            is_url = part.content.startswith("http://shop-pr-12")
            if part.type == "text" and not is_url:
                found += re.findall(r"@|#\d|GH-\d|evil", part.content)
            elif part.type not in ("text", "code_inline"):
                found.append(part.type)
    return found


@cache
def plain_structures():
    return list(map(structure, with_text("x")))


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
@example("`" * 300 + "\n@octocat")
def test_a_strangers_text_adds_no_markup_or_mention(text):
    assert list(map(structure, with_text(text))) == plain_structures()


def test_no_text_makes_a_comment_too_long():
    for piece in ("🎉", "` ", "@ ", "`", "x\n"):
        for comment in with_text(piece * 20_000, steps=100):
            assert len(comment.encode()) < 60_000
