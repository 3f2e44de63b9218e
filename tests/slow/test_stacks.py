"""A small app of each stack serves from an unedited `init`. Lock files are made in a machine."""

import shutil
import subprocess

import pytest

from previewer.cli.init import draft_for
from tests.support.cli import Checkout
from tests.support.projects import COMPOSE_TO_RESOLVE, package
from tests.support.world import running_world

FLASK = 'import flask\napp = flask.Flask(__name__)\napp.get("/")(lambda: "served")\n'
PROJECT = (
    '[project]\nname = "x"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["flask"]\n'
)
NODE = 'require("http").createServer((_, out) => out.end(%s)).listen(process.env.PORT)'
START = {"start": "node server.js"}
SERVER = {"server.js": NODE % 'require("ms")(1000) && "served"'}
WORDS = 'module.exports = /^v22/.test(process.version) && "served"'
RUBY = """require "socket"
server = TCPServer.new(ENV["PORT"])
while client = server.accept
  client.readpartial(9999); client.write "HTTP/1.0 200 OK\\r\\n\\r\\nserved"; client.close
end"""
GO = """package main
import ("net/http"; "os")
func main() {
    http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("served")) })
    http.ListenAndServe(":"+os.Getenv("PORT"), nil)
}"""
JAVA = """public class Main { public static void main(String[] unused) throws Exception {
    var server = com.sun.net.httpserver.HttpServer.create(new java.net.InetSocketAddress(8080), 0);
    server.createContext("/", call -> {
        call.sendResponseHeaders(200, 6); call.getResponseBody().write("served".getBytes());
        call.close();
    });
    server.start();
}}"""
DJANGO = {
    "requirements.txt": "Django",
    "manage.py": """import os, sys, django.core.management as m
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
m.execute_from_command_line(sys.argv)""",
    "settings.py": 'ALLOWED_HOSTS = ["127.0.0.1"]\nROOT_URLCONF = "urls"\nSECRET_KEY = "x"\n'
    'MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]\n'
    'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}',
    "urls.py": "from django import http, urls\n"
    'urlpatterns = [urls.path("", lambda request: http.HttpResponse("served"))]',
}

# Each one's files, and how to make its lock file if it has one.
SAMPLES = {
    "old-pin": ({"app.py": FLASK, "requirements.txt": "flask\ngreenlet==2.0.2"}, None),
    "one-host": (DJANGO, None),
    "uv": (
        {"app.py": FLASK, "pyproject.toml": PROJECT, ".python-version": "# CC0-1.0\n3.12.2"},
        ("uv.lock", "uv lock --python python3"),
    ),
    "poetry": ({"app.py": FLASK, "pyproject.toml": PROJECT}, ("poetry.lock", "uvx poetry lock")),
    "pdm": (
        {"app.py": FLASK, "pyproject.toml": PROJECT},
        ("pdm.lock", "uvx --from 'pdm[locked]' pdm lock"),
    ),
    "pipenv": (
        {"app.py": FLASK, "Pipfile": '[packages]\nflask = "*"'},
        ("Pipfile.lock", "uvx pipenv lock"),
    ),
    "workspace": (
        package(engines={"node": ">=22"}, packageManager="pnpm@9.0.0")
        | package(at="packages/words/", name="words", version="1.0.0")
        | package("words workspace:*", at="apps/web/", scripts=START)
        | {"packages/words/index.js": WORDS}
        | {"apps/web/server.js": NODE % 'require("words")'}
        | {"pnpm-workspace.yaml": "packages: [apps/*, packages/*]"},
        ("pnpm-lock.yaml", "npx --yes pnpm@9.0.0 install --lockfile-only"),
    ),
    "yarn-1": (package("ms ^2", scripts=START) | SERVER, ("yarn.lock", "npx --yes yarn@1 install")),
    "yarn-4": (
        package("ms ^2", scripts=START) | SERVER,
        ("yarn.lock", "touch yarn.lock; npx --yes --package @yarnpkg/cli-dist@4 yarn install"),
    ),
    "bun": (package("ms ^2") | SERVER, ("bun.lock", "npx --yes bun install")),
    "ruby": ({"Gemfile": "", "app.rb": RUBY}, None),
    "other-ruby": ({"Gemfile": "", "app.rb": RUBY, ".ruby-version": "3.4.1"}, None),
    "php": ({"composer.json": "{}", "public/index.php": '<?php echo "ser" . "ved";'}, None),
    "go": ({"go.mod": "module shop\ngo 1.24", "main.go": GO}, None),
    "gradle": (
        {"build.gradle": "plugins { id 'application' }\napplication.mainClass = 'Main'"}
        | {"src/main/java/Main.java": JAVA},
        None,
    ),
    "hugo": ({"hugo.toml": "", "layouts/index.html": '{{ lower "SERVED" }}'}, None),
    "jekyll": ({"_config.yml": "", "index.html": '---\n---\n{{ "SERVED" | downcase }}'}, None),
    "mkdocs": ({"mkdocs.yml": "site_name: x", "docs/index.md": "served"}, None),
    "sphinx": ({"docs/conf.py": "", "docs/index.rst": "served"}, None),
    "mdbook": ({"book.toml": "", "src/SUMMARY.md": "[A](a.md)", "src/a.md": "served"}, None),
}
# No registry is needed for this image.
BUSYBOX = {
    "Dockerfile": "FROM scratch\nARG SITE_URL\nCOPY busybox /\nEXPOSE 80\n"
    'RUN ["/busybox", "sh", "-c", "echo served at $SITE_URL >index.html"]\n'
    'CMD ["/busybox", "httpd", "-f"]'
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("stacks"), {"node.runtime": "gvisor"}) as world:
        yield world


def front_page(world, checkout):
    world.cli("init", checkout.path, "--force")
    checkout.commit({})
    return world.server.request("GET", world.cli.json("up", checkout.path)["url"]).text


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_serves(world, tmp_path, name):
    (files, lock), checkout = SAMPLES[name], Checkout(tmp_path / name)
    checkout.commit(files)
    if lock:
        checkout.commit(
            {"previewer.toml": 'processes.web = { run = "python3 -m http.server", port = 8000 }'}
        )
        world.cli("up", checkout.path, "--name", "locksmith")
        checkout.commit(
            {lock[0]: world.cli.shell("locksmith", f"{{ {lock[1]}; }} >&2; cat {lock[0]}")}
        )
        world.cli("rm", "locksmith", "--yes")
    assert "served" in front_page(world, checkout)
    if name == "other-ruby":
        build = "ruby -rmkmf -e 'have_header(%(yaml.h)) or exit 1; create_makefile %(x)'; make"
        world.cli.shell(name, f"echo 'void Init_x(void) {{}}' >x.c; {build}; ruby -I. -rx -e 1")
    world.cli("rm", name, "--yes")


def test_a_front_end_reaches_its_api_and_is_unhealthy_without_it(world, tmp_path):
    api = """const pool = new (require("pg").Pool)({ connectionString: process.env.DATABASE_URL });
require("http").createServer(async (asked, out) =>
  out.end((await pool.query("select $1::text as path", [asked.url])).rows[0].path)
).listen(process.env.PORT)"""
    proxy = "'/api': { target: 'http://127.0.0.1:3001', rewrite: (path) => path.slice(4) }"
    (checkout := Checkout(tmp_path / "pair")).commit(
        package(workspaces=["api", "web"])
        | package("pg ^8", at="api/", name="api", scripts=START)
        | package("vite ^5", at="web/", name="web", scripts={"build": "vite build"})
        | {"api/server.js": api, "api/.env.example": "PORT=3001\nDB_DIALECT=mysql"}
        | {"web/vite.config.mjs": f"export default {{ server: {{ proxy: {{ {proxy} }} }} }}"}
        | {"web/index.html": "served"}
        | {"compose.yaml": "services: {api: {build: api}, db: {image: postgres}}"}
    )
    assert "served" in front_page(world, checkout)
    url = world.preview("pair")["url"].rstrip("/")
    assert world.server.request("GET", f"{url}/api/notes").text == "/notes"

    written = (checkout.path / "previewer.toml").read_text()
    moved = written.replace("3001", "3002").replace('"/api"', '"/api"\nhealth_timeout = "10s"')
    checkout.commit({"previewer.toml": moved})
    assert "GET /api/ answered 500" in world.cli("up", checkout.path, status=1).stderr
    world.cli("rm", "pair", "--yes")


def test_containers_get_their_arguments_and_the_port_that_compose_resolves(tmp_path):
    checkout = Checkout(tmp_path / "box")
    shutil.copy("/bin/busybox", checkout.path)
    checkout.commit(BUSYBOX)
    with running_world(tmp_path, {}) as world:
        assert front_page(world, checkout).startswith("served at http://box.")
        checkout.commit(COMPOSE_TO_RESOLVE["include"])
        # So that `init` finds no Compose, and leaves the port to the machine.
        (programs := tmp_path / "programs").mkdir()
        (programs / "git").symlink_to(shutil.which("git"))
        world.cli.environment["PATH"] = str(programs)
        assert front_page(world, checkout).startswith("served")
        assert "socat" in (checkout.path / "previewer.toml").read_text()


@pytest.mark.parametrize("files", COMPOSE_TO_RESOLVE.values(), ids=COMPOSE_TO_RESOLVE)
def test_this_computers_compose_resolves_the_port(tmp_path, files):
    either = "docker compose version || docker-compose version | grep -v 'version 1'"
    if subprocess.run(either, shell=True, capture_output=True).returncode:
        pytest.skip("Compose 2 or later is not installed.")
    (checkout := Checkout(tmp_path / "site")).commit(files)
    assert draft_for(checkout.path).processes["site"].keys["port"] == 8080
