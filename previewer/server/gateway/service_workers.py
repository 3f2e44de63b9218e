"""Keeping an app's service worker from answering previewer's own links.

A worker that answers from its cache lets no request reach the gateway. So its script gets a first
listener, `service_worker.js`, which leaves those requests to the browser.
"""

import re

from previewer.common.proxy.editing import Answer, Body, Editor, asking_for_plain_body, read_head
from previewer.common.proxy.headers import TOKEN_HEADER, Headers
from previewer.common.templating import templates_in
from previewer.server.gateway.bar import has_asked_for_bar
from previewer.server.gateway.visit import Visit

_HEAD_BYTES = 16 * 1024
_BOM = "\ufeff".encode()
# The directive counts only before any statement, so it has to be repeated ahead of ours.
_STRICT = re.compile(rb"""(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*["']use strict["']""")

_templates = templates_in("server/templates")


class _WithListener(Editor):
    def __init__(self, visit: Visit) -> None:
        script = _templates.get_template("service_worker.js").render(
            # A cached page would have no bar.
            skips_pages=visit.view is not None or has_asked_for_bar(visit.request),
            # A browser that a test drives may not add the token to the worker's own requests.
            checks_access=TOKEN_HEADER not in visit.request.headers,
        )
        # On one line, it keeps the line numbers of the app's errors right.
        self._listener = " ".join(script.split()).encode()

    def request(self, fields: Headers) -> Headers:
        return asking_for_plain_body(fields)

    def response(self, answer: Answer) -> None:
        if answer.status == 200 and answer.decode():
            answer.forbid_caching()
            answer.filters.append(self._prepend)

    async def _prepend(self, body: Body) -> Body:
        head = (await read_head(body, _HEAD_BYTES)).removeprefix(_BOM)
        yield (b'"use strict";' if _STRICT.match(head) else b"") + self._listener + head
        async for chunk in body:
            yield chunk


def add_listener(visit: Visit) -> Editor | None:
    """Return the editor for a worker's script, if that is what the browser asks for."""
    return _WithListener(visit) if "Service-Worker" in visit.request.headers else None
