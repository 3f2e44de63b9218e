"""Each folder of examples/, used as its reader would."""

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.cli import Checkout
from tests.support.internet import small_internet
from tests.support.packaging import ROOT
from tests.support.registry import serving_images
from tests.support.world import running_world

EXAMPLES = ROOT / "examples"
USE_MIRROR = """[steps]
mirror = { watch = [], run = '''
echo '{"registry-mirrors": ["http://registry.test:5000"], "insecure-registries": ["registry.test:5000"]}' |
    sudo tee /etc/docker/daemon.json
sudo s6-svc -wr -r /run/service/docker
until docker info &>/dev/null; do sleep 1; done''' }
"""  # noqa: E501


def test_django_hands_orders_to_its_worker_and_a_restore_takes_them_back(world, tmp_path):
    url = world.cli.json("up", Checkout(tmp_path / "orders", EXAMPLES / "django").path)["url"]
    world.cli("checkpoint", "save", "orders", "empty")
    with chromium() as new_page:
        (page := new_page()).goto(url)
        page.get_by_label("Item").fill("tea")
        page.get_by_role("button").click()
        expect(page.get_by_role("listitem")).to_contain_text("tea")
    world.wait_for(
        "the worker", lambda: "tea: shipped" in world.server.request("GET", url).text, 60
    )
    world.cli("checkpoint", "restore", "orders", "empty", "--yes")
    assert "tea" not in world.server.request("GET", url).text


def test_the_vite_front_end_calls_its_own_api(world, tmp_path):
    urls = world.cli.json("up", Checkout(tmp_path / "votes", EXAMPLES / "vite").path)["urls"]
    with chromium() as new_page:
        (page := new_page()).goto(urls["web"])
        expect(page.get_by_role("status")).to_have_text("0 votes")
        page.get_by_role("button").click()
        expect(page.get_by_role("status")).to_have_text("1 votes")
    assert world.get(urls["api"])["node"].startswith("v22.")


def test_compose_keeps_its_volume_its_layer_cache_and_the_egress_rules(tmp_path):
    toml = (EXAMPLES / "compose/previewer.toml").read_text().replace("[steps]\n", USE_MIRROR)
    toml += '[egress]\nallow = ["registry.test", "allowed.test"]\n'
    with (
        small_internet(tmp_path) as internet,
        serving_images(tmp_path, internet.remote),
        running_world(tmp_path, {}) as world,
    ):
        repo, cli = world.repository(EXAMPLES / "compose"), world.cli
        repo.push("main", {"previewer.toml": toml})
        assert not world.bases(repo)["error"], cli("logs", world.bases(repo)["builder"]).stdout
        preview = world.deployed(pull := world.open({"README": "x"}, repo))
        name, url = preview["name"], preview["url"]

        def count(method="GET"):
            return world.server.request(method, url).text

        assert preview["deploy"]["base"] and "CACHED" in cli("logs", name).stdout
        assert count("POST") == "Count: 1\n" and list(preview["urls"]) == ["web"]
        assert world.server.request("GET", url.replace(name, f"{name}--db")).status_code == 404
        script = (EXAMPLES / "compose/index.cgi").read_text()
        pull.push({"index.cgi": script.replace("Count", "Total")})
        world.deployed(pull)
        cli("checkpoint", "save", name, "one")
        assert count("POST") == "Total: 2\n"
        cli("checkpoint", "restore", name, "one", "--yes")
        cli("sleep", name)
        assert count() == "Total: 1\n"
        fetch = "for h in allowed denied; do wget -qO- http://$h.test || echo refused; done"
        assert cli.shell(name, f"docker exec app-web-1 sh -c '{fetch}'") == "hellorefused\n"
