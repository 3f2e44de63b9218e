"""A newcomer's first deploy: `init` and `up`, native dependencies, and what a failure says."""

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.cli import Checkout

# It answers only the host names in HOSTS, and listens where ADDRESS and LISTEN say.
SERVER = """
import http.server, os

os.environ["API_KEY"]

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["Host"] in os.environ["HOSTS"].split() else 400)
        self.end_headers()

port = int(os.environ.get("LISTEN", os.environ["PORT"]))
print(f"Listening on port {port}")
http.server.HTTPServer((os.environ.get("ADDRESS", ""), port), Handler).serve_forever()
"""
ADDON = {
    "package.json": '{"scripts": {"start": "node server.js"}, "gypfile": true}',
    "binding.gyp": "{'targets': [{'target_name': 'answer', 'sources': ['answer.c']}]}",
    "answer.c": """#include <node_api.h>
NAPI_MODULE_INIT() { napi_value n; napi_create_int32(env, 42, &n); return n; }""",
    "server.js": """const answer = require("./build/Release/answer.node");
require("http").createServer((_, out) => out.end(`${answer} ${process.env.JWT_SECRET.length}`))
  .listen(process.env.PORT);""",
    ".env.example": "JWT_SECRET=\n",
}
HEADERS = ("Python.h", "libpq-fe.h", "mysql.h", "sqlite3.h", "openssl/ssl.h", "ffi.h", "yaml.h")


def test_init_and_up_build_a_native_addon_with_no_network(world, tmp_path):
    cli, checkout = world.cli, Checkout(tmp_path / "addon")
    checkout.commit(ADDON)
    assert "for Node.js" in cli("init", checkout.path).stdout
    toml = (checkout.path / "previewer.toml").read_text()
    (checkout.path / "previewer.toml").unlink()
    (checkout.path / "previewer.toml").symlink_to("ci/preview.toml")
    checkout.commit({"ci/preview.toml": f"{toml}[egress]\nallow = []\n"})
    assert world.server.request("GET", cli.json("up", checkout.path)["url"]).text == "42 64"

    source = "".join(f"#include <{each}>\n" for each in HEADERS)
    flags = "$(pkg-config --cflags python3 libpq mysqlclient)"
    cli.shell("addon", f"g++ -fsyntax-only {flags} -x c++ - <<<'{source}'")


def test_each_failure_names_its_remedy_and_following_them_serves(world, tmp_path):
    cli, checkout = world.cli, Checkout(tmp_path / "picky")

    def failure(env="", process=""):
        toml = f'[env]\n{env}\n[processes.web]\nrun = "python3 app.py"\nport = 8000\n{process}'
        checkout.commit({"app.py": SERVER, "previewer.toml": toml})
        printed = cli("up", checkout.path, status=1).stderr
        error = world.preview("picky")["error"]
        assert error in printed and "took longer" not in error
        return error

    error = failure()
    assert "KeyError: 'API_KEY'" in error and "API_KEY is not set" in error
    assert "Traceback" not in error
    env = 'API_KEY = "k"\nHOSTS = "127.0.0.1"\n'
    assert "listens on port 5000" in failure(f'{env}LISTEN = "5000"')
    assert "listens on 127.0.1.1 alone" in failure(f'{env}ADDRESS = "127.0.1.1"')
    assert 'host_header to "127.0.0.1"' in failure(env, 'host_header = "localhost"')
    assert "refuses localhost and 127.0.0.1" in failure('API_KEY = "k"\nHOSTS = "shop.test"')

    toml = (checkout.path / "previewer.toml").read_text()
    checkout.commit({"previewer.toml": f'{toml}host_header = "shop.test"'})
    assert world.server.request("GET", cli.json("up", checkout.path)["url"]).status_code == 200


def test_a_step_that_a_timeout_kills_is_not_put_down_to_memory(world, tmp_path):
    checkout = Checkout(tmp_path / "killed")
    toml = 'steps.build = "timeout -s KILL 1 sleep 60 || exit"\nprocesses.web.port = 8000'
    checkout.commit({"previewer.toml": toml})
    world.cli("up", checkout.path, status=1)
    error = world.preview("killed")["error"]
    assert "status 137" in error and "memory" not in error


def test_a_step_that_takes_far_more_memory_than_there_is_fails_and_names_the_key(world, tmp_path):
    checkout = Checkout(tmp_path / "greedy")
    step = "python3 -c 'kept = [2**26 * str(n) for n in range(99)]'"
    toml = f'machine.memory = "256MiB"\nsteps.build = "{step}"\nprocesses.web.port = 8000'
    checkout.commit({"previewer.toml": toml})
    world.cli("up", checkout.path, status=1)
    assert "Raise machine.memory" in world.preview("greedy")["error"]


def test_the_comment_and_the_dashboard_give_the_lines_that_matter_as_text(world):
    fail = "echo '<b>: fatal error: lber.h: No such file or directory'; seq 500; exit 1"
    toml = f'steps.install = "{fail}"\nprocesses.web.port = 8000'
    name = world.deployed(pull := world.open({"previewer.toml": toml}), "failed")["name"]
    world.comment(pull, "<b>: fatal error: lber.h", 'Add "libldap-dev" to machine.packages.')
    with chromium() as new_page:
        (page := new_page()).goto(f"{world.server.url}/login")
        page.get_by_text("Use the admin token").click()
        page.get_by_label("Admin token").fill(world.server.environment["PREVIEWER_TOKEN"])
        page.keyboard.press("Enter")
        page.get_by_role("link", name=name).first.click()
        expect(trouble := page.locator("#summary .alert.bad")).to_contain_text(
            "<b>: fatal error: lber.h"
        )
        assert '\n\nAdd "libldap-dev"' in trouble.inner_text()
