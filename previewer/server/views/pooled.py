"""What a view needs if its name is published, and passes from one view to the next."""

import re

from previewer.common.proxy.editing import Answer, Editor

_COOKIE_PATH = re.compile(r";\s*path\s*=[^;]*", re.IGNORECASE)


class PooledHost(Editor):
    """The editor for such a view's answers.

    The bar's script has calls to the view's other hosts send their cookies, since the key is no
    secret. The answers must allow that. Cookies go to all paths, so that the next view finds and
    clears them.
    """

    def __init__(self, origin: str | None) -> None:
        """Prepare the editor for a request with this Origin, which the guard has checked."""
        self._origin = origin

    def response(self, answer: Answer) -> None:
        if self._origin and answer.header("access-control-allow-origin") in ("*", self._origin):
            answer.replace_header("Access-Control-Allow-Origin", self._origin)
            answer.replace_header("Access-Control-Allow-Credentials", "true")
        answer.fields = [
            (
                name,
                f"{_COOKIE_PATH.sub('', value)}; Path=/" if name.lower() == "set-cookie" else value,
            )
            for name, value in answer.fields
        ]
