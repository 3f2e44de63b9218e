"""Logins, views and bug reports with an app that has a caching service worker and a second host."""

import json
import re
import socket
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from previewer.admin.demo.git import files_in
from previewer.server.forges.slash import OWN_MARK
from tests.support.browser import chromium
from tests.support.cli import NOTES
from tests.support.tls import terminating_tls
from tests.support.world import running_world

MANUAL = (Path(__file__).parents[2] / "docs/developers/applications.md").read_text()
RECIPES = [each for each in re.findall(r"(?s)```toml\n(.*?)```", MANUAL) if "curl" in each]
LOGINS = {name: run for each in RECIPES for name, run in tomllib.loads(each)["logins"].items()} | {
    "magic": """echo "Loading"; echo '{"path": "'$PREVIEW_URL'/magic/Mia"}'""",
    "broken": "echo 'No such user' >&2; exit 3",
    "chatty": "yes",
}
TOML = (NOTES.with_name("cart") / "previewer.toml").read_text() + "[logins]\n"
TOML += "".join(f"{name} = {json.dumps(run)}\n" for name, run in LOGINS.items())
CART = files_in(NOTES.with_name("cart")) | {"previewer.toml": TOML}


@pytest.fixture(scope="module", params=["http", "https", "https without a wildcard"])
def world(request, tmp_path_factory, shared_runtime):
    """On a real domain. Over HTTP a browser then has no service workers, and says less."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            listen = port = probe.getsockname()[1]
        if (scheme := request.param.split()[0]) == "https":
            port = stack.enter_context(terminating_tls(folder, "previews.test", listen))
        settings = {
            "node.runtime": shared_runtime,
            "listen": f"127.0.0.1:{listen}",
            "url": f"{scheme}://ci.previews.test:{port}",
            "preview_domain": "previews.test",
            "limits.awake_memory": "4GiB",
        }
        world = stack.enter_context(running_world(folder, settings, app=True))
        world.repo = world.repository(CART)
        world.repo.push("main", {})
        assert not world.bases(world.repo)["error"]
        world.has_workers = scheme == "https"
        world.has_wildcard = "without" not in request.param
        yield world


@pytest.fixture
def pull(world, request):
    pull = world.open({"version.txt": "two"}, world.repo, request.node.originalname[5:40])
    pull.url = world.deployed(pull)["url"]
    if not world.has_wildcard:
        # Caddy's question, after which views take their names from a pool.
        question = f"{world.server.url}/internal/certificate?domain={urlsplit(pull.url).hostname}"
        assert world.server.request("GET", question).is_success
    yield pull
    world.remove_previews(keep_bases=True)


@pytest.fixture
def new_page():
    with chromium() as new_page:
        yield new_page


def enter(page, field, text, heading):
    page.get_by_label(field).fill(text)
    page.get_by_label(field).press("Enter")
    shows(page, heading)


def shows(page, heading):
    expect(page.get_by_role("heading")).to_have_text(heading)


def bar(page):
    return page.get_by_role("complementary", name="previewer")


def install_worker(world, page):
    if world.has_workers:
        await_worker(world, page)
        assert page.reload().from_service_worker


def await_worker(world, page):
    # The app's policy forbids the `eval` with which Playwright would poll.
    is_in_charge = "Boolean(navigator.serviceWorker.controller)"
    world.wait_for("the service worker", lambda: page.evaluate(is_in_charge), 120)


def log_in_with_github(world, page, login):
    world.github.site.visitor = login
    page.get_by_role("link", name="Continue with GitHub").click()


def test_logins_take_one_click(world, pull, new_page):
    page, url = new_page(), pull.url
    page.goto(url)
    shows(page, "two: nobody has")
    install_worker(world, page)
    links = dict(re.findall(r"\[`(\w+)`\]\((.*?)\)", world.comment(pull, "Log in as")))

    page.goto(links["customer"] + "?next=/checkout")
    shows(page, "two: Ada has")
    assert page.url == f"{url}/checkout"
    page.goto(links["admin"] + "?next=/account")
    shows(page, "Account of Grace")
    (other := new_page()).goto(links["magic"] + "?next=/account/orders")
    shows(other, "Account of Mia")
    assert other.url == f"{url}/account/orders"

    assert page.goto(links["broken"]).status == 502
    expect(page.get_by_role("main")).to_contain_text("exited with 3")
    expect(page.locator("pre")).to_have_text("No such user")
    page.goto(links["chatty"])
    expect(page.get_by_role("main")).to_contain_text("printed more than 64 KiB")


def test_the_default_branch_and_the_pull_request_sit_side_by_side(world, pull, new_page):
    live, url = new_page(), pull.url
    live.goto(f"{url}/.previewer/as/customer")
    enter(live, "Item", "tea", "two: Ada has tea")
    install_worker(world, live)
    world.comment(pull, "Compare with the default branch")

    (view := live.context.new_page()).goto(f"{url}/.previewer/?next=/checkout")
    view.get_by_role("link", name="on the default branch").click()
    shows(view, "one: nobody has")
    bar(view).get_by_role("link", name="More").click()
    view.get_by_role("link", name="Log in as customer").click()
    enter(view, "Item", "jam", "one: Ada has jam")
    enter(live, "Item", "milk", "two: Ada has tea milk")
    assert view.url.endswith("/checkout") and not view.url.startswith(url)
    assert view.evaluate("localStorage.token") != live.evaluate("localStorage.token")
    expect(bar(live)).to_have_count(0)

    with view.expect_response(lambda each: each.request.method == "POST") as stray:
        view.evaluate("void fetch(hiddenApi, { method: 'POST', mode: 'no-cors', body: 'stray' })")
    assert stray.value.status == 403

    if world.has_workers:
        await_worker(world, view)
    world.repo.push("main", {"note": pull.head_sha})
    world.bases(world.repo)
    view.reload()
    shows(view, "one: Ada has jam")
    expect(bar(view)).to_contain_text("Your changes will be thrown away")
    view.get_by_role("button", name="Pay").click()
    expect(view.get_by_role("status")).to_have_text("Paid")

    (colleague := new_page()).goto(f"{url}/.previewer/base?next=/.previewer/as/customer")
    shows(colleague, "one: Ada has")

    (second := live.context.new_page()).goto(view.url)
    bar(view).get_by_role("link", name="Leave the view").click()
    shows(view, "two: Ada has tea milk")
    assert view.url == f"{url}/checkout" and second.reload().status == 410
    second.get_by_role("link", name="Start again").click()
    shows(second, "one: nobody has")


def test_a_report_is_the_reviewers_screen(world, pull, new_page):
    page, url = new_page(viewport={"width": 400, "height": 700}), pull.url
    page.goto(f"{url}/.previewer/as/magic?next=/")
    enter(page, "Name", "Robin", "two: Robin has")
    enter(page, "Item", "tea", "two: Robin has tea")
    install_worker(world, page)
    page.get_by_role("button", name="Checkout").click()
    token = page.evaluate("localStorage.token")

    page.goto(f"{url}/.previewer/")
    expect(page.get_by_role("link", name="Go to")).to_have_text("Go to /checkout?step=2#card")
    page.get_by_role("link", name="Report a bug").click()
    log_in_with_github(world, page, "stranger")
    expect(page.get_by_label("path")).to_have_value("/checkout?step=2#card")
    send(page, "The total is wrong.\n\nIt should be 3.")

    page.goto(f"{url}/.previewer/bar?next=/account")
    bar(page).get_by_role("link", name="Report a bug").click()
    page.get_by_label("path").fill(f"{url}/account/orders")
    seen = pull.head_sha
    world.server.stop()
    world.server.start()
    pull.push({"note": "A push while the form is open"})
    world.deployed(pull)
    send(page, "No orders")
    expect(page.get_by_role("status")).to_contain_text(f"You saw {seen[:7]}")
    page.goto(f"{url}/checkout")
    bar(page).get_by_role("link", name="Remove this bar").click()
    shows(page, "two: nobody has")
    expect(bar(page)).to_have_count(0)

    first, second = world.cli.json("reports", f"{world.repo.full_name}#{pull.number}")
    assert (first["window"], first["text"]) == ("400x700", "The total is wrong.\n\nIt should be 3.")
    assert (second["path"], second["sha"]) == ("/account/orders", seen)
    comments = "".join(pull._beginning(f"{OWN_MARK} report"))
    assert first["link"] in comments and token not in comments
    stored = b"".join(each.read_bytes() for each in world.server.state_dir.glob("previewer.db*"))
    assert token.encode() not in stored

    (developer := new_page()).goto(first["link"])
    log_in_with_github(world, developer, "maintainer")
    shows(developer, "two: Robin has tea")
    assert developer.url.endswith("/checkout?step=2#card")
    with developer.expect_popup() as popup:
        bar(developer).get_by_role("button", name="400x700").click()
    shows(popup.value, "two: Robin has tea")
    enter(developer, "Item", "jam", "two: Robin has tea jam")
    bar(developer).get_by_role("link", name="Start again").click()
    shows(developer, "two: Robin has tea")

    page.goto(first["link"])
    expect(page.get_by_role("heading")).to_have_text("A checkpoint needs write permission")


def test_a_cookie_below_a_path_is_part_of_a_report(world, pull, new_page):
    (page := new_page()).goto(f"{pull.url}/.previewer/as/magic?next=/account")
    page.goto(f"{pull.url}/.previewer/report?next=/account")
    log_in_with_github(world, page, "maintainer")
    send(page, "Wrong name")
    (report,) = world.cli.json("reports", f"{world.repo.full_name}#{pull.number}")
    (developer := new_page()).goto(report["link"])
    log_in_with_github(world, developer, "maintainer")
    shows(developer, "Account of Mia")


def test_a_private_preview_with_twenty_hosts_opens_and_its_cache_locks_nobody_out(
    world, pull, new_page
):
    if not world.has_wildcard:
        pytest.skip("so many hosts need a wildcard")
    hosts = "".join(f"[processes.host{number}]\nport = 8000\n" for number in range(18))
    pull.push({"previewer.toml": f'{TOML}{hosts}[preview]\naccess = "collaborators"\n'})
    name = world.deployed(pull)["name"]
    world.cli("checkpoint", "save", name, "saved")
    (page := new_page()).goto(f"{pull.url}/.previewer/at/saved")
    log_in_with_github(world, page, "maintainer")
    expect(bar(page)).to_contain_text("the checkpoint saved")

    page.goto(f"{pull.url}/checkout")
    last = pull.url.replace(name, f"{name}--host17")
    with page.expect_response(f"{last}/app.js") as answer:
        page.evaluate("(url) => { new Image().src = url }", f"{last}/app.js")
    assert answer.value.status == 200

    install_worker(world, page)
    # The worker's navigation races with the page's own, so one try would prove little.
    for _ in range(6 if world.has_workers else 1):
        page.context.clear_cookies()
        page.goto(f"{pull.url}/checkout")
        log_in_with_github(world, page, "maintainer")
        page.wait_for_url(f"{pull.url}/checkout")
        page.wait_for_timeout(5000)  # the worker sends nobody away again sooner


def send(page, text):
    page.get_by_label("What went wrong?").fill(text)
    page.get_by_role("button", name="Send the report").click()
    expect(page.get_by_role("status")).to_contain_text("The report is on the pull request.")
