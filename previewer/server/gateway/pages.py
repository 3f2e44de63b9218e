"""What the gateway says when the app cannot answer. The URL is public, so the words are fixed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from aiohttp import web

from previewer.common.proxy.exchange import SAFE_METHODS, SENT
from previewer.common.proxy.headers import NO_INDEX
from previewer.common.proxy.routes import Address
from previewer.common.runtimes import RUNTIMES
from previewer.common.templating import templates_in
from previewer.server.model import Preview

RETRY_SECONDS = 2
UNSHARED = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
# No cache may keep one of these in the place of the app's own page or script.
_HEADERS = [NO_INDEX, ("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]

_templates = templates_in("server/templates", "server")


@dataclass(frozen=True)
class Page:
    status: int
    # One of the colours of base.html.
    tone: str
    title: str
    advice: str
    # The page points to the logs.
    logs: bool = False
    # Browsers reload it by themselves, and other clients are told when to.
    transient: bool = False
    # Text from the guest, for a visitor who may read its logs.
    output: str = ""
    # The part of the advice that is also given after a write, which must not simply be repeated.
    cause: str = ""


DEPLOYING = Page(
    503,
    "busy",
    "This preview is being deployed",
    "It will be here as soon as it is healthy.",
    logs=True,
    transient=True,
)
NOT_READY = Page(
    503, "busy", "This preview is not ready", "Try again in a moment.", logs=True, transient=True
)
CROWDED = Page(
    503,
    "busy",
    "This preview has too many open requests",
    "Close some of its tabs or streams, or try again in a moment.",
    transient=True,
)
FAILED = Page(
    503, "bad", "This preview failed to deploy", "Deploy a fix to bring it up.", logs=True
)
HALTED = Page(
    503,
    "bad",
    "This preview's machine does not run",
    "Its data is kept. Restore, reset or redeploy it.",
    logs=True,
)
NOT_ANSWERING = Page(
    502,
    "bad",
    "The app is not answering",
    "It may have crashed, or be restarting. Try again in a moment.",
    logs=True,
)
CRASHING = Page(
    502,
    "bad",
    "The app keeps crashing",
    "One of its processes exits each time that it is started. Its developer has to mend that.",
    logs=True,
)
PRIVATE_ERROR = Page(
    500,
    "bad",
    "The app answered with an error",
    "This preview is private, so that is not shown.",
    logs=True,
)
TIMED_OUT = Page(504, "bad", "The app took too long to answer", "Try again in a moment.", logs=True)
GONE = Page(410, "quiet", "This preview is gone", "It was removed, and its data with it.")
DISMISSED = Page(
    410,
    "quiet",
    "This preview is gone",
    "It was removed, and its data with it. A push or the comment /preview deploy builds a new one.",
)
PURGED = Page(
    410,
    "quiet",
    "This preview is gone",
    "Its pull request was closed or merged, and no data is left. Reopening it builds a new one.",
)
CLOSED = Page(410, "quiet", "This preview is closed", "Its pull request was closed or merged.")
SUSPENDED = Page(
    503,
    "quiet",
    "This preview is not being built",
    "Its pull request no longer asks for one, as when it is a draft. The comment there says why.",
)
BRANCH_CLOSED = replace(CLOSED, advice="Its branch was deleted, or is no longer previewed.")
BRANCH_DISMISSED = replace(GONE, advice=f"{GONE.advice} A push to its branch builds a new one.")
BRANCH_PURGED = replace(GONE, advice=f"{BRANCH_CLOSED.advice} No data is left.")
BRANCH_SUSPENDED = replace(SUSPENDED, advice="The status of its branch's newest commit says why.")
NO_FORK_DOMAIN = Page(
    503,
    "quiet",
    "This server does not serve forks",
    "They need a domain of their own. Once its operator has set isolated_domain, this preview "
    "comes back there, with any data that it has.",
)
EXPIRED = Page(
    410,
    "quiet",
    "This preview has expired",
    "A push brings it back. So does the comment /preview deploy, or the command previewer wake.",
)
UNAPPROVED = Page(
    503,
    "quiet",
    "This preview waits for approval",
    "The comment on its pull request says how to give it.",
)
ASLEEP = Page(503, "quiet", "This preview is asleep", "It wakes when a person opens it.")
UNKNOWN = Page(
    404,
    "quiet",
    "There is no preview here",
    "Check the address against the link that you were given.",
)
NO_TENANT = Page(
    404,
    "quiet",
    "There is no preview here",
    "A name below a preview's own reaches it only with subdomains = true in its [preview] table.",
)
UNAVAILABLE = Page(
    503, "bad", "This preview's host is unreachable", "It comes back with its data.", transient=True
)
PRIVATE = Page(
    401,
    "quiet",
    "This preview is private",
    "Open its link in a browser to log in, or send a token in X-Previewer-Token.",
)
LINK_ENDED = Page(
    401,
    "quiet",
    "Your link to this preview has ended",
    "It expired or was revoked, or the preview was built anew. Ask for a new link.",
)
STALE_TICKET = Page(
    401,
    "quiet",
    "This address worked only for a moment",
    "Open the link that you were given again. If that has ended too, ask for a new link.",
)
FORBIDDEN = Page(403, "quiet", "That token does not open this preview", "Ask for a share link.")
NOT_YOUR_MAIL = Page(
    403,
    "quiet",
    "This inbox needs write permission",
    "Its mail can reset the app's passwords. Ask for a share link.",
)
FOREIGN = Page(
    403, "quiet", "Another site sent this request", "A private preview answers only its own pages."
)
UNVERIFIED = Page(
    503,
    "busy",
    "The code host cannot say who may see this",
    "Try again in a moment.",
    transient=True,
)
NOT_OURS = Page(404, "quiet", "previewer has no such page", "Its own page is at /.previewer/.")
NO_TUNNELS = Page(405, "quiet", "CONNECT is not served here", "Request the preview's URL directly.")


NOT_SAVED = "What you sent was not saved."
MAYBE_SAVED = "What you sent may have been saved. Look for it before you send it again."


def unknown(address: Address) -> Page:
    """Return the page for an address that no preview answers."""
    return NO_TENANT if address.is_tenant else UNKNOWN


def closed(preview: Preview) -> Page:
    return BRANCH_CLOSED if preview.branch_id else CLOSED


def refused_response(reason: str) -> Page:
    """Return the page for a response that was not passed on. The reason must quote none of it."""
    advice = f"{reason} The app's developer has to mend that."
    return Page(502, "bad", "The app's answer cannot be passed on", advice, logs=True, cause=reason)


def is_navigation(request: web.BaseRequest) -> bool:
    return request.method == "GET" and _takes_html(request)


def redirect(url: str) -> web.Response:
    return web.Response(status=302, headers={"Location": url, **UNSHARED})


def render(template: str, status: int = 200, **values: object) -> web.Response:
    html = _templates.get_template(template).render(values)
    response = web.Response(status=status, headers=_HEADERS, text=html, content_type="text/html")
    # A notice stands in for the app's own page, which may be in a frame.
    if template != "notice.html":
        response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return response


def respond(
    request: web.BaseRequest,
    page: Page,
    preview: Preview | None = None,
    links: Mapping[str, str] = {},
) -> web.Response:
    """Return the page as HTML or text. After a write, the page says what became of the write."""
    wrote = request.method not in SAFE_METHODS
    if maybe_saved := wrote and request.get(SENT, False):
        page = replace(page, advice=f"{page.cause} {MAYBE_SAVED}".lstrip(), transient=False)
    elif wrote:
        page = replace(page, advice=f"{NOT_SAVED} {page.advice}")
    if _takes_html(request):
        response = render(
            "notice.html",
            page.status,
            page=page,
            preview=preview,
            links=links,
            reload_after=RETRY_SECONDS if page.transient and not wrote else None,
            maybe_saved=maybe_saved,
            resendable=wrote and not maybe_saved and page.status not in (404, 409, 410),
        )
    else:
        response = web.Response(status=page.status, headers=_HEADERS, text=_text(page, preview))
    if page.transient:
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


def _text(page: Page, preview: Preview | None) -> str:
    lines = [f"{page.title}. {page.advice}", *filter(None, [page.output])]
    if preview and page.logs:
        where = "see the pull request, or run" if preview.pull_request_id else "run"
        lines.append(f"For details, {where}: previewer logs {preview.name}")
    if preview and (runtime := preview.status.runtime) and "full speed" in RUNTIMES[runtime].lacks:
        lines.append(f"Runtime: {runtime}, which is slower than KVM.")
    return "\n".join(lines) + "\n"


def _takes_html(request: web.BaseRequest) -> bool:
    return "text/html" in request.headers.get("Accept", "").lower()
