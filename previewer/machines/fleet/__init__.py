"""The server's way to machines."""
