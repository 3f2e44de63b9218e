"""previewer's bar on an app's pages. Views have one, and so has a reviewer who asks for it."""

import re
import secrets
from urllib.parse import urlencode

from aiohttp import web

from previewer.common.names import COOKIE_PREFIX
from previewer.common.proxy.editing import Answer, Body, Editor, asking_for_plain_body, read_head
from previewer.common.proxy.exchange import target_of
from previewer.common.proxy.headers import Headers
from previewer.common.templating import templates_in
from previewer.server.gateway.cookies import has_cookie

BAR_COOKIE = f"{COOKIE_PREFIX}bar"
_HEAD_BYTES = 256
_DOCTYPE = re.compile(rb"<!doctype[^>]*>", re.IGNORECASE)
_SCRIPT_RULE = re.compile(r"\b(default-src|script-src|script-src-elem)(?![\w-])([^;,]*)", re.I)
_NONCE_OR_HASH = re.compile("'(nonce-|sha[0-9]+-|strict-dynamic)", re.I)

_templates = templates_in("server/templates", "server")


class Bar(Editor):
    """The editor that adds a bar to a tab's page. The template extends `bar.html`."""

    def __init__(self, request: web.BaseRequest, template: str, **values: object) -> None:
        self._template = template
        self._values = values | {"here": urlencode({"next": target_of(request)}, errors="replace")}
        self._nonce = secrets.token_urlsafe()

    def request(self, fields: Headers) -> Headers:
        return asking_for_plain_body(fields)

    def response(self, answer: Answer) -> None:
        is_html = answer.header("content-type").startswith("text/html")
        is_shown = "attachment" not in answer.header("content-disposition")
        if is_html and is_shown and answer.status // 100 != 3 and answer.decode():
            answer.forbid_caching()
            answer.fields = [(name, self._widen(name, value)) for name, value in answer.fields]
            answer.filters.append(self._insert)

    def _widen(self, name: str, value: str) -> str:
        is_policy = name.lower() == "content-security-policy"
        return allow_script(value, self._nonce) if is_policy else value

    async def _insert(self, body: Body) -> Body:
        """Put the script ahead of the app's scripts and `<meta>` policy, and the markup last."""
        html = _templates.get_template(self._template).render(self._values, nonce=self._nonce)
        # The page may be in any encoding that extends ASCII.
        script, tag, markup = html.encode("ascii", "xmlcharrefreplace").partition(b"<aside")
        head = await read_head(body, _HEAD_BYTES)
        # Anything ahead of the doctype would change how the page is laid out.
        if doctype := _DOCTYPE.search(head):
            head, script = head[: doctype.end()] + script + head[doctype.end() :], b""
        yield head
        async for chunk in body:
            yield chunk
        yield script + tag + markup


def has_asked_for_bar(request: web.BaseRequest) -> bool:
    return has_cookie(request, BAR_COOKIE)


def allow_script(policy: str, nonce: str) -> str:
    """Return the app's Content-Security-Policy, with room for one more inline script."""

    def widen(rule: re.Match[str]) -> str:
        # A nonce would switch 'unsafe-inline' off for the app's own scripts.
        if "'unsafe-inline'" in rule[2].lower() and not _NONCE_OR_HASH.search(rule[2]):
            return rule[0]
        return f"{rule[0]} 'nonce-{nonce}'"

    return _SCRIPT_RULE.sub(widen, policy)
