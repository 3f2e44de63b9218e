import pytest

from previewer.config.project import Project
from previewer.config.settings import Settings
from previewer.gateway.routes import Hosts, find_route, routes_of

HOSTS = Hosts(Settings(url="https://ci.preview.test:8443", preview_domain="preview.test"))


@pytest.mark.parametrize(
    ("host", "port"), [("shop.preview.test", "8443"), ("Shop.PREVIEW.test.:81", "81")]
)
def test_a_previews_host_is_found_in_any_spelling(host, port):
    address = HOSTS.find(host)
    assert (address.label, address.hostname, address.port) == ("shop", "shop.preview.test", port)


@pytest.mark.parametrize(
    "host",
    ["", "preview.test", "CI.preview.test.:1", "a.b.preview.test", "a.preview.test.x", "[::1]:80"],
)
def test_other_hosts_are_the_servers(host):
    assert HOSTS.find(host) is None


@pytest.mark.parametrize(
    ("target", "port"),
    [("/", 8000), ("*", 8000), ("/api?x", 8001), ("/apix", 8000), ("/api/v2/", 8002)],
)
def test_the_longest_prefix_of_whole_segments_wins(target, port):
    processes = {
        "web": {"port": 8000},
        "api": {"port": 8001, "path": "/api"},
        "next": {"port": 8002, "path": "/api/v2"},
        "worker": {"run": "work"},
    }
    routes = routes_of("shop", Project.model_validate({"processes": processes}))
    assert find_route(routes, "shop", target).port == port
    assert find_route(routes, "shop--worker", target) is None
