"""`previewer demo`: the story in a terminal, led by a person or run once with checks."""

import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.prompt import Prompt

from previewer.admin.demo.gitea import LocalGitea, install_gitea
from previewer.admin.demo.gitea_state import GiteaPull
from previewer.admin.demo.github import StandIn
from previewer.admin.demo.github_state import MAINTAINER
from previewer.admin.demo.installation import Installation, free_port
from previewer.admin.demo.story import REPOSITORY, Story
from previewer.common.config.settings import Settings
from previewer.common.errors import PreviewerError

ENTRY = "Signed during the demo"
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOST_REDIRECTS = 10

console = Console(highlight=False)


def run(*, once: bool, runtime: str, forge: str) -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        # The folder is not in /tmp, which may be held in memory.
        scratch = tempfile.TemporaryDirectory(prefix="previewer-demo-", dir="/var/tmp")
        folder = Path(stack.enter_context(scratch))
        start = _start_with_gitea if forge == "gitea" else _start_with_stand_in
        host, server = start(stack, folder, {"node.runtime": runtime})
        stack.callback(_begin_clean_up)
        story = Story(host, server, lambda step: console.print(f"  {step}", style="dim"))
        _heading(f"Opening {REPOSITORY}#1. The first machine has to boot, so it takes longest")
        story.open()
        _show_comment(story)
        if once:
            _run_checks(story, server)
        else:
            with suppress(EOFError, KeyboardInterrupt):
                _run_menu(story, server)
    console.print("Nothing is left running.")


def _start_with_stand_in(
    stack: ExitStack, folder: Path, settings: dict[str, object]
) -> tuple[StandIn, Installation]:
    github = stack.enter_context(StandIn(folder / "github"))
    _heading("Starting the server, a node and a stand-in for GitHub")
    settings |= {
        "github.api_url": github.api_url,
        "github.pause_between_writes": False,
        "github.token": github.token,
        "github.webhook_secret": github.webhook_secret,
        "github.repositories": [REPOSITORY],
    }
    server = stack.enter_context(Installation(folder, settings))
    github.webhook_url = server.webhook_url
    return github, server


def _start_with_gitea(
    stack: ExitStack, folder: Path, settings: dict[str, object]
) -> tuple[LocalGitea, Installation]:
    _heading("Starting Gitea, the server and a node")
    program, port = install_gitea(Settings().cache_dir), free_port()
    gitea = stack.enter_context(LocalGitea(folder / "gitea", program))
    table = gitea.connect(f"http://localhost:{port}")
    settings |= {"listen": f"127.0.0.1:{port}"} | {f"gitea.{key}": table[key] for key in table}
    return gitea, stack.enter_context(Installation(folder, settings))


def _run_menu(story: Story, server: Installation) -> None:
    console.print(f"The dashboard is at {server.url}. Log in with the token below.", style="dim")
    console.print("To use the command line from another terminal:", style="dim")
    variables = " ".join(f"{name}={value}" for name, value in server.environment.items())
    console.print(f"  export {variables}", style="dim", soft_wrap=True)
    while True:
        if isinstance(pull := story.pull, GiteaPull):
            console.print(
                f"\nThe pull request is at [bold]{pull.url}[/]. Sign in there as {MAINTAINER}, "
                f"with the password {pull.repo.password}, and comment [bold]/preview help[/].",
                soft_wrap=True,
            )
        if story.pull.open:
            console.print(f"\nOpen [bold]{story.url}[/] in a browser.")
            actions: dict[str, Callable[[], None]] = {
                "p": story.push,
                "f": story.push_bad_migration,
                "d": story.push_destructive_migration,
                "v": partial(_show_view, story),
                "u": story.undo_by_comment,
                "c": story.close,
            }
            menu = (
                "(p)ush a change, push a (f)ailing or a (d)estructive migration,\n"
                "(v)iew the data from before it, (u)ndo it with a comment,\n"
                "(c)lose the pull request or (q)uit?"
            )
        else:
            actions, menu = {"r": story.reopen}, "\n(r)eopen the pull request or (q)uit?"
        choice = Prompt.ask(menu, choices=[*actions, "q"], show_choices=False, case_sensitive=False)
        if choice == "q":
            return
        actions[choice]()
        if choice != "v":
            _show_comment(story)


def _show_view(story: Story) -> None:
    if link := story.link_to_view():
        console.print(f"Open [bold]{link}[/] in a browser.", soft_wrap=True)


def _run_checks(story: Story, server: Installation) -> None:
    def page() -> str:
        return server.request("GET", story.url).text

    _check("the comment links to the preview", story.url in story.pull.comment)
    _check("the preview shows the branch", story.title in page())
    _check("it runs on its own kernel", "Linux " in page() and os.uname().release not in page())
    server.request("POST", story.url, data={"message": ENTRY})
    _check("an entry is saved in its database", ENTRY in page())

    _heading("Pushing a change")
    story.push()
    _check("the new code serves the old data", story.title in page() and ENTRY in page())

    _heading("Pushing a migration that deletes every entry and then fails")
    serving = story.pull.head_sha[:7]
    story.push_bad_migration()
    _show_comment(story)
    _check("the comment shows the failure", "no_such_column" in story.pull.comment)
    _check("the previous commit serves every entry", serving in page() and ENTRY in page())

    _heading("Pushing a migration that deletes every entry and succeeds")
    story.push_destructive_migration()
    _show_comment(story)
    _check("the entries are gone", ENTRY not in page())
    _check("the comment warns of the line that did it", "002_tidy.sql" in story.pull.comment)
    _check("and counts what was lost", "had 2 rows deleted" in story.pull.comment)
    view = _follow(server, story.link_to_view() or story.url)
    _check("a link shows them as they were", ENTRY in view and ENTRY not in page())
    story.undo_by_comment()
    _check("one comment brings them back", ENTRY in page())

    _heading("Closing the pull request")
    story.close()
    _show_comment(story)
    _check("the URL says that it is gone", server.request("GET", story.url).status_code == 410)
    _check("the comment says how long its data waits", "waits until" in story.pull.comment)
    _check("previewer replied only to the restore", len(story.pull.replies) == 1)


def _follow(server: Installation, url: str) -> str:
    """Return the page to which a link leads, with each host's cookies kept as a browser would."""
    cookies: dict[str, str] = {}
    for _ in range(_MOST_REDIRECTS):
        host = urlsplit(url).netloc
        answer = server.request("GET", url, {"Cookie": cookies.get(host, "")})
        if not answer.is_redirect:
            break
        cookies[host] = "; ".join(map("=".join, answer.cookies.items()))
        url = answer.headers["Location"]
    return answer.text


def _check(claim: str, holds: bool) -> None:
    if not holds:
        raise PreviewerError(f"The demo could not confirm that {claim}.", "Run `previewer doctor`.")
    console.print(f"  [green]ok[/] {claim}")


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")


def _show_comment(story: Story) -> None:
    title = f"The comment on {REPOSITORY}#{story.pull.number}"
    console.print(Panel(Markdown(story.pull.comment), title=title))


def _begin_clean_up() -> None:
    # A second Ctrl-C must not leave a machine behind.
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)
    with suppress(OSError):
        _heading("Cleaning up")
