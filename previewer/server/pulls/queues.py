"""The queues of all that talks to the code host, so that an outage there stops no other worker."""

from previewer.server.model import Delivery, SlashCommand, pull_request_id
from previewer.server.runloop.loop import Loop
from previewer.server.runloop.queue import WorkQueue


class PullQueues:
    def __init__(self, loop: Loop) -> None:
        self.intake = WorkQueue("intake", loop, workers=8)
        self.repositories = WorkQueue("repository", loop, workers=2)
        self.reports = WorkQueue("reporter", loop, workers=4)
        self.slash_commands = WorkQueue("slash_command", loop, workers=4)
        self.replies = WorkQueue("reply", loop, workers=2)
        self.polls = WorkQueue("poll", loop, workers=1)

    def enqueue(self, delivery: Delivery | SlashCommand) -> None:
        """Queue a delivery or a comment for the worker that handles it."""
        if isinstance(delivery, SlashCommand):
            self.slash_commands.add(delivery.pull_request_id)
        elif delivery.number is None:
            self.repositories.add(delivery.repository_id)
        else:
            self.intake.add(pull_request_id(delivery.repository_id, delivery.number))

    def report(self, pull_request_id: str) -> None:
        self.reports.add(pull_request_id)
        self.replies.add(pull_request_id)
