"""A persistent microVM and a URL for every pull request. Every module here is internal."""

__version__ = "0.3.0"
