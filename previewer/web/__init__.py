"""The webhook and the API."""
