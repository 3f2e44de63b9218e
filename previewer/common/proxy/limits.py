"""The time and size limits of proxied requests. docs/reference/sizes.md lists some."""

DIAL_SECONDS = 10.0
# How long a request waits for a node that is restarting.
NODE_SECONDS = 60.0
# The wait for the app's response to begin, counted from the last byte of the request.
FIRST_BYTE_SECONDS = 5 * 60.0
# Once the response has begun, the longest time with no byte in either direction.
SILENCE_SECONDS = 30 * 60.0
# The wait for a client's request head. It exceeds the two minutes for which Caddy keeps an idle
# connection, so that the TLS terminator is the side that closes it.
CLIENT_IDLE_SECONDS = 130.0

# Unused connections that are kept to one port of a guest, and up to what age one is used again.
# A node that is stopping waits for them to close.
IDLE_CONNECTIONS = 32
REUSE_SECONDS = 3.0

HEADERS = 128
HEADER_BYTES = 16 * 1024
INTERIM_RESPONSES = 8
# Reading pauses when twice this much of a body has not been passed on.
BUFFER_BYTES = 256 * 1024
# The longest request body that an editor gets to change.
EDITED_BODY_BYTES = 1024 * 1024
