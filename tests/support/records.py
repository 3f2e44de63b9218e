"""Records with every required field filled in."""

from previewer.config.project import parse_project
from previewer.model import Keys, Preview, Release

A, B = "a" * 40, "b" * 40
PROCESS = '[processes.web]\nrun = "serve"\nport = 8000\n'


def project(text=""):
    return parse_project(f"{text}\n{PROCESS}".encode())


def release(sha=A, text="", **fields):
    return Release(sha=sha, project=project(text), **fields)


def preview(**fields):
    keys = Keys(host_key="host", client_key="client", random="random")
    defaults = {"name": "shop", "source": "upload", "origin": "o", "keys": keys, "wanted_sha": A}
    return Preview(**defaults | fields)
