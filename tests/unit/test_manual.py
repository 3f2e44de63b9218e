"""The manual against the code, and against itself."""

import re
import shlex

import pytest
import typer
from markdown_it import MarkdownIt

from previewer.cli import app
from previewer.server.dumps import rules
from scripts.reference import DOCS, generated
from tests.support.packaging import ROOT

PAGES = sorted([*DOCS.parent.glob("*.md"), *DOCS.rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        yield from (block, *(block.children or ()))


def links(page):
    targets = (each.attrGet("href") or each.attrGet("src") for each in tokens(page))
    for target in (each for each in targets if each and ":" not in each):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_generated_parts_are_current():
    for path, content in generated().items():
        assert path.read_text() == content, "Run: python -m scripts.reference"


def test_the_index_leads_to_every_page():
    listed = {path for path, _ in links(DOCS / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "README.md"}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in links(page):
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{path}#{anchor}"


@each_page
def test_every_command_and_option_that_is_shown_exists(page):
    shown = "".join(each.content for each in tokens(page) if each.info in ("sh", "console"))
    for line in re.findall(r"(?:^|[ /])previewer (.*)", shown.replace("\\\n", ""), re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while words and getattr(command, "commands", None):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in each.opts + each.secondary_opts}
        own = words[: words.index("--")] if "--" in words else words
        assert {word for word in own if word.startswith("-")} <= flags, line


def test_every_page_that_the_code_names_exists():
    source = "".join(each.read_text() for each in DOCS.parent.glob("previewer/**/*.py"))
    named = set(re.findall(r"docs/([\w/]+\.md)", source))
    assert named and all((DOCS / each).exists() for each in named), named


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/reliability.md", "CONTRIBUTING.md"])
def test_every_source_file_that_is_named_exists(page):
    named = re.findall(r"`([a-z\d_/]+/[a-z\d_]+\.py)`", (ROOT / page).read_text())
    folders = (ROOT, ROOT / "previewer", ROOT / "previewer/server", ROOT / "tests/simulation")
    missing = [each for each in named if not any((folder / each).exists() for folder in folders)]
    assert named and not missing


def test_every_mask_rule_is_described():
    page = (DOCS / "reference/masking.md").read_text()
    names = (rules.KEEP, rules.NULL, *rules.INVENTED, *rules.SCRAMBLED)
    assert [each for each in names if f"`{each}`" not in page] == []


def test_no_command_needs_sudo_to_keep_every_variable():
    """sudo-rs, which is Ubuntu's sudo, ignores -E and a bare --preserve-env."""
    scripts = [each for each in (ROOT / "scripts").iterdir() if each.is_file()]
    for file in (*(each for each in PAGES if each.name != "CHANGELOG.md"), *scripts):
        assert not re.search(r"sudo +(-\w*E|--preserve-env(?!=))", file.read_text()), file
