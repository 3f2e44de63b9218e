"""A developer's jobs in the dashboard, in Chromium, on real machines."""

import re
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.support.browser import check_usable, chromium

APP = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/boom":
            print("\\x1b[31m<b>red</b>\\x1b[0m", os.environ.get("API_KEY"), flush=True)
            raise ValueError("the cart is empty")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{os.environ.get('FLAVOUR')}".encode())
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""
PROJECT = """
[machine]
memory = "256MiB"
[steps]
build = "sh build.sh"
migrate = "for f in migrations/*; do [ -e .${f#*/} ] || sqlite3 shop.db <$f; touch .${f#*/}; done"
[processes.web]
run = "python3 app.py"
port = 8000
[processes.worker]
run = "seq -f 'job %g' 300; exec sleep infinity"
[egress]
allow = ["api.example.com"]
"""
SHOP = {
    "previewer.toml": PROJECT,
    "app.py": APP,
    "build.sh": "echo Built",
    "migrations/001.sql": "CREATE TABLE users (id INTEGER PRIMARY KEY, phone);"
    "INSERT INTO users VALUES (1, '555-0100'), (2, '555-0101');",
}
FAILING_BUILD = r"""
printf '\033[31merror: no <such> font\033[0m\n'
for n in $(seq 12); do echo tick $n; sleep 1; done
seq -f 'line %030g' 5500
false
"""
OPENS = """url => new Promise((resolve) => {
  const socket = new WebSocket(url.replace("http", "ws"));
  socket.onopen = () => resolve(true);
  socket.onerror = () => resolve(false);
})"""


@pytest.fixture
def usable(tmp_path_factory):
    (folder := tmp_path_factory.getbasetemp() / "screenshots").mkdir(exist_ok=True)
    return lambda page, name: check_usable(page, folder, name)


@pytest.fixture
def pull(world):
    return world.open(SHOP, world.repository({"README": ""}), "remove-phone-numbers")


@pytest.fixture
def page(world, pull):
    """The maintainer's, on the preview's own page. No script may fail or be refused."""
    with chromium() as new_page:
        page, faults = new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said))
        world.github.site.visitor = "maintainer"
        page.goto(f"{world.server.url}/previews/{world.deployed(pull)['name']}/?utm_source=mail")
        page.get_by_role("link", name="Continue with GitHub").click()
        yield page
        assert faults == []


def confirm(page, label, name=None):
    page.get_by_role("button", name=label, exact=True).click()
    if name:
        page.get_by_role("dialog").get_by_role("textbox").fill(name)
    page.get_by_role("dialog").get_by_role("button", name=label.split()[0]).dblclick(delay=20)


def test_output_and_a_terminal(world, pull, page, usable):
    world.cli("secret", "set", pull.repo.full_name, "API_KEY", stdin="sk-12345678")
    preview, link = world.preview(pull), partial(page.get_by_role, "link", exact=True)
    world.cli("restart", preview["name"])
    link(name="Output").click()
    lines = page.get_by_role("region")
    expect(lines).to_contain_text("worker job 300")
    world.server.request("GET", f"{preview['url']}/boom")
    expect(lines).to_contain_text("ValueError: the cart is empty")
    assert "sk-12345678" not in lines.inner_text()
    times = lines.locator("div[id]").evaluate_all("all => all.map((each) => each.id)")
    assert times == sorted(times) and "job 42\n" not in lines.inner_text()
    page.get_by_label("Search").fill("job 42")
    expect(lines.locator("div:visible")).to_contain_text("worker job 42")
    page.get_by_label("Search").fill("")
    page.get_by_label("Process", exact=True).select_option("web")
    expect(lines).not_to_contain_text("job 300")
    page.get_by_label("Search").fill("CART")
    expect(lines.locator("div:visible").last).to_contain_text("ValueError")
    assert page.url.endswith("?q=CART&process=web")
    page.get_by_label("Search").fill("")
    usable(page, "output")

    world.cli("sleep", preview["name"])
    expect(page.get_by_role("status")).to_contain_text("has stopped")
    expect(page.locator("#heading")).to_contain_text("asleep")
    assert page.evaluate("fetch('output/lines?wake=false').then(({ status }) => status)") == 503
    assert world.preview(pull)["state"] == "asleep"
    world.server.request("GET", f"{preview['url']}/after")
    expect(lines).to_contain_text("GET /after")
    assert lines.inner_text().count("ValueError: the cart") == 1
    page.get_by_label("Process", exact=True).select_option("worker")
    with page.expect_download() as download:
        link(name="Download").click()
    assert re.search(r" job 1\n.* job 300\n", download.value.path().read_text(), re.S)

    link(name="Terminal").click()
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text("$")
    page.keyboard.type("echo $USER $PWD $PREVIEW_NAME é; stty size\n")
    expect(screen).to_contain_text(f"preview /app {preview['name']} é")
    expect(screen).not_to_contain_text("24 80")
    usable(page, "terminal")
    page.keyboard.press("Shift+Tab")
    expect(link(name="Settings")).to_be_focused()
    socket = f"{page.url}/socket"
    page.keyboard.press("Tab")
    page.keyboard.type("exit\n")
    expect(page.get_by_role("status")).to_have_text("The shell has ended.")
    page.get_by_role("button", name="Open a new shell").click()
    expect(page.get_by_role("status")).to_have_text("Connected.")
    world.cli("sleep", preview["name"])
    expect(page.get_by_role("button", name="Open a new shell")).to_be_visible()
    page.goto(preview["url"])
    assert not page.evaluate(OPENS, socket)
    opened = [each for each in world.cli.json("audit") if each["action"] == "terminal"]
    assert [(each["actor"], each["subject"]) for each in opened] == [
        ("maintainer", preview["name"])
    ] * 2


def test_a_migration_is_shown_undone_and_not_run_again_unasked(world, pull, page, usable):
    name, timeline = world.preview(pull)["name"], page.locator("#history")
    confirm(page, "Checkpoint", "demo")
    expect(page.get_by_role("status")).to_contain_text("Checkpoint demo: done")
    confirm(page, "Checkpoint", "demo")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("alert")).to_contain_text("already has a checkpoint demo")
    expect(dialog.get_by_role("textbox")).to_have_value("demo")

    pull.push({"migrations/002.sql": "ALTER TABLE users DROP COLUMN phone;"})
    expect(timeline).to_contain_text("users.phone dropped: 2 values lost")
    expect(dialog.get_by_role("textbox")).to_be_focused()
    page.keyboard.press("Escape")
    expect(timeline).to_contain_text(re.compile(rf"Push of {pull.head_sha[:7]}\s+octocat"))
    page.reload()
    usable(page, "preview")
    page.get_by_role("link", name="See what changed").first.click()
    expect(page.locator("main")).to_contain_text("2 values lost (dropped)")
    usable(page, "comparison")
    page.go_back()
    page.get_by_role("button", name="Compare demo").click()
    expect(page.locator("main")).to_contain_text(re.compile("From demo.*2 values lost", re.S))

    page.go_back()
    confirm(page, "Restore demo")
    expect(page.get_by_role("status")).to_contain_text("Restore demo: done")
    expect(timeline).to_contain_text("The data from before is in the checkpoint before-restore")
    expect(timeline).to_contain_text(re.compile(r"Restore demo\s+Succeeded ·\s+maintainer"))
    expect(page.locator("#summary")).to_contain_text(f"{pull.head_sha[:7]} is not served")
    saved = [each["name"] for each in world.cli.json("checkpoint", "ls", name)]
    assert [each for each in saved if "restore" in each] == ["before-restore"]
    page.get_by_role("button", name="Redeploy").click()
    expect(dialog).to_contain_text(f"Any migration of {pull.head_sha[:7]} that the restore undid")
    expect(dialog).to_contain_text("Its data will be kept. New migrations will run on it.")
    page.keyboard.press("Escape")

    confirm(page, "Clone demo", "twin")
    expect(page.get_by_role("link", name="Go to twin")).to_be_visible()
    confirm(page, "Remove demo")
    expect(page.get_by_role("button", name="Restore demo")).to_have_count(0)
    page.get_by_role("button", name="Sleep").click()
    expect(page.get_by_role("status")).to_contain_text("Sleep: done")
    world.server.request("GET", world.preview(pull)["url"])
    expect(timeline).to_contain_text("Woken by a visit")
    assert page.get_by_role("status").count() == 0

    confirm(page, "Destroy")
    expect(page.get_by_role("heading", name="Previews")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading")).to_have_text(f"{name} was removed")


def test_a_long_log_follows_its_deploy_and_opens_at_the_failure(world, pull, page, usable):
    pull.push({"build.sh": FAILING_BUILD})
    log = page.get_by_role("region", name="The deploy's log")
    log.get_by_text("no <such> font").select_text()
    elapsed = page.locator("#elapsed").inner_text()
    ticks = log.inner_text().count("tick")
    expect(log).to_contain_text(f"tick {ticks + 1}")
    assert page.evaluate("getSelection().toString()") == "error: no <such> font"
    assert page.locator("#elapsed").inner_text() != elapsed

    world.deployed(pull, "failed")
    page.reload()
    expect(page.locator("#summary")).to_contain_text(f"The deploy of {pull.head_sha[:7]} failed")
    page.get_by_role("link", name="Read its log").click()
    expect(log.locator(".marked .ansi1")).to_be_in_viewport()
    assert log.locator("details[open]").count() == 1
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the log").click()
    assert download.value.path().read_text().count("\nline 0") >= 5500
    page.get_by_role("link", name="Later lines").click()
    log.locator("#L5400 a").click()
    page.reload()
    expect(log.locator("#L5400.marked")).to_be_in_viewport()
    usable(page, "failed")


def test_settings_the_list_and_the_admins_page(world, pull, page, usable):
    preview, button = world.preview(pull), partial(page.get_by_role, "button", exact=True)
    world.cli("exec", preview["name"], "--", "sh", "-c", "curl -s http://pay.example.com || true")
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Variable's name").fill("1st")
    page.get_by_label("Variable's value").fill("mint")
    page.keyboard.press("Enter")
    expect(page.locator("#set-variable").get_by_role("alert")).to_contain_text("not valid")
    page.get_by_label("Variable's name").fill(" FLAVOUR ")
    page.keyboard.press("Enter")
    world.wait_for("it", lambda: world.server.request("GET", preview["url"]).text == "mint", 60)

    page.get_by_label("Secret's name").fill("1st")
    page.get_by_label("Secret's value").fill("sk-12345678")
    button(name="Set the secret").click()
    expect(page.locator("#set-secret").get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("Secret's value")).to_have_value("sk-12345678")
    page.get_by_label("Secret's name").fill("API_KEY")
    button(name="Set the secret").click()
    expect(button(name="Remove API_KEY")).to_be_visible()
    assert "sk-12345678" not in page.content()
    (under := button(name="Make a link")).scroll_into_view_if_needed()
    page.locator("#remove-secret-API_KEY").evaluate("dialog => dialog.showPopover()")
    page.mouse.click(*(under.bounding_box()[side] + 5 for side in "xy"))
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(name="Make a link").dblclick()
    shared = page.locator("pre").inner_text()
    page.reload()
    expect(button(name="Revoke")).to_have_count(1)
    assert shared not in page.content()
    usable(page, "settings")
    button(name="Allow pay.example.com").click()
    expect(page.get_by_label("Allowed hosts")).to_have_value(
        re.compile("^api.+\npay.example.com$", re.S)
    )
    hosts = page.get_by_label("Allowed hosts")
    world.cli("egress", preview["name"], "a.example.com", "b.example.com")
    expect(hosts).to_have_value("a.example.com\nb.example.com")
    hosts.fill("a.example.com typed.example.com")
    world.cli("egress", preview["name"], "a.example.com", "b.example.com", "other.example.com")
    button(name="Save the list").click()
    expect(hosts).to_have_value("a.example.com\ntyped.example.com\nother.example.com")
    button(name="Revoke").click()
    expect(button(name="Revoke")).to_have_count(0)
    assert world.server.request("GET", shared).status_code == 404
    confirm(page, "Remove API_KEY")
    expect(button(name="Remove API_KEY")).to_have_count(0)

    world.until(world.open(SHOP | {"build.sh": "false"}, pull.repo), state="failed")
    page.goto(world.server.url)
    usable(page, "list")
    page.get_by_label("Search").press_sequentially("PHONE octo")
    expect(page.get_by_role("status")).to_have_text("1 of 2 previews")
    expect(page.get_by_role("listitem")).to_contain_text("Remove phone numbers")
    expect(page.get_by_label("Search")).to_be_focused()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()

    assert page.goto(f"{world.server.url}/admin").status == 403
    button(name="Log out").click()
    page.get_by_text("Use the admin token").click()
    for token in ("wrong", world.server.environment["PREVIEWER_TOKEN"]):
        page.get_by_label("Admin token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_load_state()
    page.get_by_role("link", name="Admin").click()
    expect(page.locator("#findings")).to_contain_text("every machine and snapshot has its record")
    expect(page.get_by_role("img")).to_have_accessible_name(re.compile("at the median"))
    usable(page, "admin")
