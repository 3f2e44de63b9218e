"""Putting a commit on a machine."""
