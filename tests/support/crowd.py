"""A server in this process, with many sleeping previews and no workers."""

from dataclasses import replace

from previewer.common.config.settings import Settings
from previewer.server import main
from previewer.server.auth.callers import Admin
from previewer.server.auth.identities import digest_of
from previewer.server.core import Outside
from previewer.server.model import Deploy, Phase, PullRequest
from previewer.server.previews.sweep import Sweep
from tests.support import records


class Site:
    def __init__(self, folder, store, backend):
        settings, self.store = Settings(state_dir=folder), store
        self.outside = replace(Outside.real(settings, store), connect=lambda _: backend)
        self.server = main.Server(settings, store, self.outside)
        identities = self.server.core.identities
        identities.issue(Admin(), "browser", digest_of("session"))
        self.headers = {
            "Authorization": f"Bearer {settings.admin_token_file.read_text().strip()}",
            "Cookie": f"{identities.preview_sessions.cookie_name('session')}=session",
            "Host": "localhost:8080",
        }
        self.repository = store.repositories.add(records.repository(id="0"))

    def grow_to(self, count, **fields):
        """Add previews up to this count. `fields` are as for `records.preview`."""
        store = self.store
        with store.transaction():
            for number in range(store.previews.count() + 1, count + 1):
                facts = {"repository_id": "0", "number": number, "head_sha": records.A}
                pull = store.pull_requests.add(PullRequest(id=f"0#{number}", open=True, **facts))
                preview = records.preview(
                    name=f"shop-pr-{number}",
                    origin=self.repository.origin,
                    pull_request_id=pull.id,
                    phase=Phase.ASLEEP,
                    release=records.release(),
                    settled=True,
                    **fields,
                )
                store.previews.add(preview)
                store.deploys.add(Deploy(owner_id=preview.id, sha=records.A, status="succeeded"))

    async def get(self, path):
        response = await self.client.get(path, headers=self.headers, allow_redirects=False)
        assert response.status == 200
        return await response.text()

    async def sweep(self, _):
        """Run the sweep of machines, and return the ids for which it called a worker."""
        called = []
        jobs = (each.job for each in self.server.whole.timers)
        sweep = next(each for each in jobs if getattr(each, "__func__", None) is Sweep.run)
        replace(sweep.__self__, call_worker=called.append).run()
        return called
