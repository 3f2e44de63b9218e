import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from previewer.config.project import parse_project
from previewer.config.settings import Settings
from previewer.lifecycle.comment import render_comment
from previewer.lifecycle.standing import Standing
from previewer.model import Deploy, Keys, Preview, PullRequest, Release, StepResult, now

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
STEPS = (
    StepResult(name="install", status="skipped"),
    StepResult(name="migrate", status="passed", seconds=75.2),
)


def render(*, pull=(), preview=(), deploy=(), options=(), log=""):
    options = PROJECT.preview.model_copy(update=dict(options))
    release = Release(sha=A, project=PROJECT.model_copy(update={"preview": options}))
    standing = Standing(
        PullRequest(repository_id="1", number=12, open=True, head_sha=A).model_copy(
            update=dict(pull)
        ),
        Preview(
            name="shop-pr-12",
            source="pull_request",
            origin="o",
            keys=Keys(host_key="", client_key="", random=""),
            wanted_sha=A,
            settled_sha=A,
            release=release,
        ).model_copy(update=dict(preview)),
        Deploy(preview_id="p", sha=A, status="succeeded", steps=STEPS).model_copy(
            update=dict(deploy)
        ),
    )
    return render_comment(Settings(), "acme/shop", standing, log)


def with_text(text, steps=1):
    """Each kind of comment, with this text wherever a repository or a guest can put any."""
    failed = {"status": "failed", "steps": [StepResult(name=text, status="failed")] * steps}
    options = {"note": text, "open": f"/{text}"}
    return [
        render(preview={"error": text, "notice": text}, deploy=failed, options=options, log=text),
        render(pull={"refusal": text}, options=options),
        render(pull={"refusal": text, "refusal_is_fault": True}, options=options),
    ]


def test_a_ready_preview_shows_its_links_note_steps_and_runtime():
    assert (
        render(preview={"runtime": "emulation"})
        == """\
<!-- previewer -->
### ✅ Preview ready

<http://shop-pr-12.localhost:8080/admin/> is serving `aaaaaaa`.

- `mail`: <http://shop-pr-12--mail.localhost:8080/>
- `api`: <http://shop-pr-12.localhost:8080/api>

**Note:** Log in as demo / demo

**Steps:** `install` skipped · `migrate` 1 min 15 s

<sub>This preview runs under emulation, so it is slower than it would be with KVM.</sub>"""
    )


def test_a_first_deploy_that_fails_offers_no_link():
    comment = render(preview={"release": None, "error": "install failed"})
    assert "Nothing is serving" in comment and "http" not in comment


def test_a_commit_that_broke_after_its_deploy_is_not_said_to_be_serving():
    comment = render(preview={"error": "After the machine restarted: no answer"})
    assert "is not healthy" in comment and "still serving" not in comment


def test_a_preview_that_a_person_removed_says_how_to_bring_it_back():
    assert "previewer redeploy acme/shop#12" in render(preview={"removed_at": now()})


def test_a_parked_preview_says_what_is_serving():
    comment = render(pull={"head_sha": B, "refusal": "A draft."}, preview={"parked": True})
    assert "No preview of `bbbbbbb`" in comment and "still serving `aaaaaaa`" in comment


PIECES = ["`", "```", "~~~", "\n", "\r", " ", "\\", "|", "<img src=x>", "</details>", "<!--", "x"]
PIECES += ["@octocat", "#1", "GH-1", "[a](//evil)", "www.evil.example", "**", "_a_", ">", "&#64;a"]


def structure(comment):
    """Everything that is rendered as more than words or code."""
    found = []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(comment):
        for part in [token, *(token.children or [])]:
            is_url = part.content.startswith("http://shop-pr-12")
            if part.type == "text" and not is_url:
                found += re.findall(r"@|#\d|GH-\d|evil", part.content)
            elif part.type not in ("text", "code_inline"):
                found.append(part.type)
    return found


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
@example("`" * 300 + "\n@octocat")
def test_a_strangers_text_adds_no_markup_or_mention(text):
    assert list(map(structure, with_text(text))) == list(map(structure, with_text("x")))


def test_no_text_makes_a_comment_too_long():
    for piece in ("🎉", "` ", "@ ", "`", "x\n"):
        for comment in with_text(piece * 20_000, steps=100):
            assert len(comment.encode()) < 60_000
