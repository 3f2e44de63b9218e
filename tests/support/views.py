"""A public preview with a second host, a base and four checkpoints, for tests of its views."""

from aiohttp import web

from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.model import Base, Checkpoint
from tests.support import records

BROWSER = {"Accept": "text/html"}
TOKEN = {"X-Previewer-Token": "secret"}
API = "preview.subdomains = true\n[processes.main]\nport = 8000\n[processes.api]\nport = 8000"
RELEASE = records.release(text=API)
PRIVATE = records.release(text=f'preview.access = "collaborators"\n{API}')


async def add_preview_with_views(rig):
    rig.heard = []

    async def app(request):
        rig.heard.append(request)
        page = '<p>app <a href="https://shop--api.preview.test/x">'
        return web.Response(text=page, content_type="text/html")

    await rig.guest(app)
    preview = rig.add_preview(release=RELEASE)
    for name in "abcd":
        saved = Checkpoint(
            id=name, preview_id=preview.id, name=name, reason="manual", release=RELEASE
        )
        rig.store.checkpoints.add(saved)
    add_base(rig, preview)
    rig.login = rig.identities.issue(Admin(), "cli", digest_of("secret"))
    return preview


def add_base(rig, preview):
    base = {"origin": preview.origin, "isolated": preview.isolated, "runtime": "gvisor"}
    rig.store.bases.add(Base(release=RELEASE, cold_at=preview.created_at, **base))


def link_to(rig, preview, checkpoint):
    rig.identities.issue(Admin(), "view", digest_of("key"), preview.id, checkpoint_id=checkpoint)


def api_of(page):
    """The address of the second host, as the page gives it."""
    return page.text.partition('href="')[2].partition('"')[0]


def origin_of(page):
    return f"https://{page.url.host}"
