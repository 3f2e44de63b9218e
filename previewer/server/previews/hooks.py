"""The events of previews to which features listen. The core calls a feature in no other way."""

from collections.abc import Callable, Sequence

from previewer.common.protocol import Machine
from previewer.server.deploy.outcome import Succeeded
from previewer.server.model import Command, CommandKind, Deploy, Preview
from previewer.server.runloop.hook import Hook


class Hooks:
    def __init__(self) -> None:
        # These three get the id, after the transaction commits. Listeners must not block.
        self.preview_changed = Hook[[str]]()
        self.pull_request_changed = Hook[[str]]()
        self.branch_changed = Hook[[str]]()
        # These three get a repository's id. The first is called in the transaction that records
        # the new rules, and the last after each webhook, poll or sweep of the whole repository.
        self.rules_changed = Hook[[str]]()
        self.rules_wanted = Hook[[str]]()
        self.repository_synced = Hook[[str]]()
        # Called before the success is recorded, and before visitors' requests go on.
        self.deploy_succeeded = Hook[[Preview, Deploy, Succeeded]]()
        # Called with the preview's id, however the deploy has ended.
        self.deploy_ended = Hook[[str]]()
        # Called with the id of a preview that is awake, before someone gets a shell in it.
        self.shell_opening = Hook[[str]]()
        self.machines_listed = Hook[[Sequence[Machine]]]()
        # Each says whether a label under a domain, which is no preview's, may get a certificate.
        self.certificate_checks: list[Callable[[str, str], bool]] = []
        # Commands that a preview's worker hands over. A handler finishes its command.
        self.commands: dict[CommandKind, Callable[[Preview, Command], None]] = {}
        # Verbs of `/preview` comments. A handler gets the argument, and the author's login.
        self.comment_verbs: dict[str, Callable[[Preview, str, str], None]] = {}
