"""A submodule on another host than GitHub, which the guest has to fetch itself."""

import threading
from contextlib import contextmanager

from previewer.admin.demo.git import BareRepository
from previewer.admin.demo.github_http import Server
from tests.support.internet import ALLOWED, small_internet
from tests.support.world import running_world

PORT = 8418
URL = f"http://allowed.test:{PORT}/library.git"


class PublicServer(Server):
    def server_bind(self):
        self.socket.bind((ALLOWED, PORT))


@contextmanager
def serving(library, network):
    """Yields the requests that arrive."""
    requests = []

    def respond(request):
        requests.append(request)
        return library.serve(request, request.path.removeprefix("/library.git"))

    with network.entered():
        server = PublicServer(respond)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield requests
        finally:
            server.shutdown()


def test_it_arrives_without_credentials_and_follows_its_link(tmp_path):
    library = BareRepository(tmp_path / "library.git")
    first = library.commit("refs/heads/main", None, {"code": "1"}, "One")
    second = library.commit("refs/heads/main", first, {"code": "2"}, "Two")
    with (
        small_internet(tmp_path) as internet,
        serving(library, internet.remote) as requests,
        running_world(tmp_path, {}) as world,
    ):
        pull = world.open({})
        for sha, code in ((first, "1"), (second, "2")):
            pull.repo.link("topic", lib=(URL, sha))
            name = world.deployed(pull)["name"]
            assert world.cli.shell(name, "cat lib/code") == code
        assert requests and not any("Authorization" in each.headers for each in requests)

        pull.repo.link("topic", lib=(URL, "1" * 40))
        world.deployed(pull, "failed")
        world.comment(pull, "lib cannot be fetched")
        assert world.cli.shell(name, "cat lib/code") == "2"
