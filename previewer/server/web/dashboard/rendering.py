"""Turning a template into a page that no other site can frame or script."""

import re
import secrets
from datetime import datetime

from aiohttp import web
from markupsafe import Markup, escape

from previewer.common.errors import PreviewerError
from previewer.common.guest import MAIL_REMEDY, is_mail
from previewer.common.plurals import counted
from previewer.common.templating import templates_in
from previewer.server.auth.callers import Admin
from previewer.server.model import now
from previewer.server.web.access import CALLER
from previewer.server.web.routing import PLAIN_TEXT, Routes

open_routes = Routes()

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; "
        "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_UNITS = {"day": 86400, "hour": 3600, "minute": 60}


def _relative(time: datetime | str) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    seconds = (moment - now()).total_seconds()
    for unit, length in _UNITS.items():
        if abs(seconds) >= length:
            amount = counted(round(abs(seconds) / length), unit)
            return f"in {amount}" if seconds > 0 else f"{amount} ago"
    return "within a minute" if seconds > 0 else "just now"


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def for_browser(text: str) -> str:
    """Return the text without the sentences that send their reader to the command line."""
    sentences = re.split(r"(?<=\.) ", text)
    return " ".join(each for each in sentences if "`previewer " not in each)


_templates = templates_in("server/templates", "server")
_templates.filters.update(relative=_relative, prose=_prose, for_browser=for_browser)
_templates.tests["mail"] = is_mail
_templates.globals.update(mail_remedy=MAIL_REMEDY)
# A page passes a fault only to show a refused form again.
_templates.globals.update(fault=None)


def render(request: web.Request, name: str, status: int = 200, **values: object) -> web.Response:
    caller = request.get(CALLER)
    html = _templates.get_template(name).render(
        values,
        visitor=caller and caller.name,
        is_admin=isinstance(caller, Admin),
        once=secrets.token_urlsafe(16),
    )
    return web.Response(status=status, text=html, content_type="text/html", headers=HEADERS)


def message_page(
    request: web.Request,
    title: str,
    advice: str,
    *,
    status: int = 200,
    link: tuple[str, str] = ("All previews", "/"),
) -> web.Response:
    tone = "good" if status == 200 else "bad"
    return render(request, "message.html", status, title=title, advice=advice, tone=tone, link=link)


def error_page(request: web.Request, error: PreviewerError, status: int) -> web.Response:
    advice = for_browser(error.hint or "")
    return message_page(request, error.message.removesuffix("."), advice, status=status)


def download_headers(name: str) -> dict[str, str]:
    return {**HEADERS, **PLAIN_TEXT, "Content-Disposition": f'attachment; filename="{name}.log"'}


def script(name: str) -> web.Response:
    text = _templates.get_template(name).render()
    return web.Response(text=text, content_type="text/javascript", headers=HEADERS)


@open_routes.get("/dashboard.js")
async def dashboard_script() -> web.Response:
    return script("dashboard.js")
