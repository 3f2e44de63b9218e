"""Exchanging a preview's host names for a view's, since the app believes that it is the preview.

Cookies' values, WebSocket messages and names that a script puts together are not translated, so
`views/stray_requests.py` keeps those from reaching the preview. A text's length changes, which
breaks a format that states its own lengths, as React Server Components do for a long string.
"""

import re
import string

from previewer.common.names import SEPARATOR
from previewer.common.proxy.editing import Answer, Body, Editor
from previewer.common.proxy.headers import Headers, without
from previewer.server.gateway.view_hosts import ViewHosts

# A name begins after any other character, or after an escape such as %2F. After `@` it is mail's.
_START = r"(?:(?<![\w@%\\-])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u002[Ff])|(?<=\\x2[Ff])|(?<=\\[nt]))"
_END = r"(?![\w-]|\.\w)"
# A script that was translated no longer has the hash that its page gives for it.
_INTEGRITY = re.compile(rb"""integrity(?==["']?sha[0-9]+-)""")
# A chunk is cut only after some other byte, so that no pattern here can span two chunks.
_UNBROKEN = (string.ascii_letters + string.digits + "_-.@%\\=\"'").encode()
_LONGEST_RUN = 64 * 1024
_TEXT_TYPE = re.compile(r"$|text/|[^;]*(json|script|xml|mpegurl)")
_COOKIE_DOMAIN = re.compile(r";\s*domain\s*=[^;]*", re.IGNORECASE)


class Translation(Editor):
    """The editor that translates a view's requests and answers."""

    # A form may send back a signed value that holds a URL.
    edits_request_body = True

    def __init__(self, hosts: ViewHosts) -> None:
        self._hosts = hosts
        domain = re.escape(f".{hosts.domain}") + _END
        tenant, process = r"(?:[a-z0-9_-]{1,63}\.){0,3}", rf"(?:{SEPARATOR}[a-z0-9-]{{1,20}})?"
        label = f"{tenant}{hosts.preview_name}{process}"
        self._of_preview = re.compile(f"{_START}({label})(?={domain})", re.ASCII)
        self._of_view = re.compile(rf"{hosts.name}[\w-]{{0,50}}(?={domain})", re.ASCII)

    def for_view(self, text: str) -> str:
        # Most text has no such name, and this test is much quicker than the pattern.
        if self._hosts.preview_name not in text:
            return text
        return self._of_preview.sub(lambda found: self._hosts.for_view(found[1]), text)

    def for_preview(self, text: str) -> str:
        return self._of_view.sub(lambda found: self._hosts.for_preview(found[0]) or found[0], text)

    def target(self, target: str) -> str:
        return self.for_preview(target)

    def request(self, fields: Headers) -> Headers:
        kept = without(fields, "accept-encoding")
        # A cookie may be signed, so its value passes unchanged both ways.
        translated = [(k, v if k.lower() == "cookie" else self.for_preview(v)) for k, v in kept]
        return [*translated, ("Accept-Encoding", "identity")]

    def request_body(self, body: bytes) -> bytes:
        return self.for_preview(body.decode("latin-1")).encode("latin-1")

    def response(self, answer: Answer) -> None:
        answer.fields = [(name, self._header(name, value)) for name, value in answer.fields]
        if _TEXT_TYPE.match(answer.header("content-type")) and answer.decode():
            answer.filters.append(self._translate)

    def _header(self, name: str, value: str) -> str:
        is_cookie = name.lower() == "set-cookie"
        return _COOKIE_DOMAIN.sub("", value) if is_cookie else self.for_view(value)

    async def _translate(self, body: Body) -> Body:
        held = b""
        async for chunk in body:
            held += chunk
            cut = len(held.rstrip(_UNBROKEN))
            if len(held) - cut > _LONGEST_RUN:
                cut = len(held)
            if cut:
                yield self._bytes_for_view(held[:cut])
                held = held[cut:]
        if held:
            yield self._bytes_for_view(held)

    def _bytes_for_view(self, data: bytes) -> bytes:
        # Latin-1 maps each byte to one character and back, whatever the real encoding is.
        text = self.for_view(data.decode("latin-1"))
        return _INTEGRITY.sub(b"unchecked", text.encode("latin-1"))
