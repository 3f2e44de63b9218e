"""The pages that say why a copy does not answer."""

from previewer.server.gateway.pages import Page

ENDED = Page(410, "quiet", "This test copy has ended", "A copy lasts only as long as its test run.")
STARTING = Page(503, "busy", "This test copy is starting", "Try again in a moment.", transient=True)
NO_HOST = Page(404, "quiet", "This test copy has no such host", "Check the address.")
NO_PAGE = Page(
    404,
    "quiet",
    "A test copy has no such page",
    "Of previewer's own pages it has only /.previewer/enter and /.previewer/as/LOGIN.",
)
NEEDS_TOKEN = Page(
    401,
    "quiet",
    "This test copy needs its own token",
    "Send PREVIEW_TOKEN as X-Previewer-Token, or first open /.previewer/enter?token= with it.",
)
FOREIGN = Page(403, "quiet", "Another site sent this request", "A copy answers only its own pages.")
NO_MAIL = Page(
    403,
    "quiet",
    "A copy's inbox is as guarded as its preview's",
    "Its maker needs write permission, and a limited token needs the scope exec.",
)
STRAY = Page(
    403,
    "warn",
    "A test run cannot reach the preview itself",
    "Use PREVIEW_URL. The app may have made this address in a way that cannot be translated.",
)
