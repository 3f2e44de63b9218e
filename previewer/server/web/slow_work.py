"""The threads on which handlers wait for other programs.

`asyncio.to_thread` is only for the database and the disk.
"""

from previewer.server.runloop.threads import Threads


class SlowWork:
    """A pool of threads for each kind of slow work. docs/reference/api.md states the limits."""

    def __init__(self) -> None:
        # Logins are limited by the client's address, since nobody is known yet.
        self.logins = Threads("logins", 16, each=4)
        # Requests to the code host are limited by repository.
        self.forge = Threads("requests to the code host", 16, each=4)
        self.scripts = Threads("reads of the terminal's scripts", 1, each=1)
        # The rest are limited by caller.
        self.node = Threads("requests to the node", 32, each=4)
        self.uploads = Threads("uploads", 4, each=4)
        self.output = Threads("output streams", 256, each=32, waiting=0)
        self.shells = Threads("openings of shells", 64, each=16, waiting=500)
        self.terminals = Threads("terminals", 64, each=8, waiting=0)
        self.keystrokes = Threads("keystrokes", 64, each=8)
