"""What everything that talks to a guest knows about it. Imports nothing, so the CLI can use it."""

import re

SSH_PORT = 22
GUEST_USER = "preview"
GUEST_CHECKOUT = "/app"
GUEST_LANGUAGES = "/opt/languages"
GUEST_HELPER = "/opt/previewer/previewer-guest"
GUEST_INSTALLER = "/opt/previewer/install-tools"
IMAGE_PYTHON, IMAGE_NODE = "3.13", "20.19"

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """A guest's text without anything that a terminal would act on."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", text)
