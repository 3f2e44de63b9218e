"""What the gateway allows a client or a guest. docs/gateway.md states each of these."""

# A request waits this long at a closed gate.
HOLD_SECONDS = 60.0
DIAL_SECONDS = 10.0
# Until the app's response begins, counted from the last byte of the request.
FIRST_BYTE_SECONDS = 5 * 60.0
# After that, with no byte in either direction.
SILENCE_SECONDS = 30 * 60.0
# For a client to send a request's head. Longer than the two minutes for which Caddy keeps an idle
# connection, so that the TLS terminator is the side that closes it.
CLIENT_IDLE_SECONDS = 130.0
# Requests in flight get this long to finish when the server stops.
SHUTDOWN_SECONDS = 1.0

# How often a request in flight is checked for having lost its access.
RECHECK_SECONDS = 5.0

# Requests and streams of one preview, held or in flight. Those with a token have as many again.
REQUESTS_PER_PREVIEW = 512
# Unused connections that are kept to one port of a guest, and for how long.
IDLE_CONNECTIONS = 32
IDLE_SECONDS = 30.0

HEADERS = 128
HEADER_BYTES = 16 * 1024
INTERIM_RESPONSES = 8
# Reading pauses when twice this much of a body has not been passed on.
BUFFER_BYTES = 256 * 1024
