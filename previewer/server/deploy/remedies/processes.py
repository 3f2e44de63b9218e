"""Processes that end, or want the same port."""

import re

from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject

causes = Causes()


@causes.add(r"does not stay up: ([\w-]+) exited with status 0\.", in_containers=True)
def _not_a_server(match: re.Match[str], _: Circumstances) -> str:
    return (
        f"{subject(match)} ends without an error. Its command must start a server and stay in the "
        "foreground. A task that ends belongs in [steps], or needs a schedule."
    )


@causes.add(r"EADDRINUSE|[Aa]ddress already in use")
def _port_taken(_: re.Match[str], given: Circumstances) -> str | None:
    if re.search(r"\.sock(?:et)?\b|\bunix:", given.output):
        return None  # a socket's file that was left behind gives the same error
    return "Two programs want one port. Give each process its own, and have it listen on $PORT."
