"""What the gateway allows a visitor. docs/reference/sizes.md lists some of these."""

# A request waits this long at a closed gate.
HOLD_SECONDS = 60.0
# A read waits this long for a deploy to take the snapshot that can answer it.
SNAPSHOT_SECONDS = 20.0
# A page of the default branch waits this long, and then the visitor is told why it is slow.
BASE_SECONDS = 10.0
# Requests in flight get this long to finish when the server stops.
SHUTDOWN_SECONDS = 30.0
# Open connections are then closed once none has had a request for this long.
QUIET_SECONDS = 0.3
# What is cancelled gets this long to say so.
UNWIND_SECONDS = 1.0
# How often a request in flight is checked for having lost its access.
RECHECK_SECONDS = 5.0
# The most requests and streams of one preview, held or in flight. Visitors with a token have as
# many again.
REQUESTS_PER_PREVIEW = 512
