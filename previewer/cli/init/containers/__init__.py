"""Compose files, Dockerfiles and their scripts, read as a description of how an app runs."""
