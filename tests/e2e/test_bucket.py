"""The service `s3`, as an SDK and a browser use it."""

from previewer.admin.demo.git import files_in
from tests.support.browser import chromium
from tests.support.cli import NOTES

FILES = files_in(NOTES.with_name("files"))
TOML = (NOTES.with_name("files") / "previewer.toml").read_text()
# Each returns the status of the upload. By default, fetch sends no cookie to another origin.
PUT = """async ([key, body, type, credentials]) => {
    const { put } = await (await fetch(`/${key}`)).json();
    const headers = { "Content-Type": type || "text/plain" };
    return (await fetch(put, { method: "PUT", body, headers, credentials })).status;
}"""
POST = """async (key) => {
    const { form } = await (await fetch(`/${key}`)).json();
    const body = new FormData();
    Object.entries(form.fields).forEach((each) => body.append(...each));
    body.append("file", new Blob(["posted"]));
    return (await fetch(form.url, { method: "POST", body })).headers.get("Location");
}"""
# Two URLs that are signed in the same second are the same, so the browser could use its cache.
GET = """async (key) => {
    const { get } = await (await fetch(`/${key}`)).json();
    return (await fetch(get, { cache: "no-store" })).text();
}"""
SIGNED = "async (key) => (await fetch(`/${key}`)).json()"
STATUS_WITH_KEY = (
    "curl -so /dev/null -w '%{{http_code}}' --aws-sigv4 aws:amz:$AWS_REGION:s3 --user {} "
    "$AWS_ENDPOINT_URL/$S3_BUCKET/seeded"
)


def test_uploads_follow_the_access_rule_and_the_checkpoints(world):
    private = f'{TOML}[preview]\naccess = "collaborators"\n'
    repo = world.repository(FILES | {"previewer.toml": private})
    repo.push("main", {})
    assert not world.bases(repo)["error"]
    preview = world.deployed(world.open({"README": ""}, repo))
    name, url = preview["name"], preview["url"]
    ran = [each["name"] for each in preview["deploy"]["steps"] if each["status"] != "skipped"]
    assert "prepare the bucket" in ran and not {"install Garage", "seed"} & {*ran}
    link = world.cli("share", name).stdout.split()[0]

    with chromium() as new_page:
        (page := new_page()).goto(link)
        assert page.evaluate(GET, "seeded") == "from the base"
        assert page.evaluate(PUT, ["put", "one"]) == 200
        assert page.evaluate(POST, "form").endswith("/preview.s3/form")
        assert page.evaluate(GET, "form") == "posted"
        signed = page.evaluate(SIGNED, "put")
        assert world.server.request("GET", signed["get"]).status_code == 401
        assert world.server.request("PUT", signed["put"]).status_code == 401
        unsigned = page.evaluate("async () => (await fetch('/preview.s3/put')).status")
        assert unsigned == 403

        assert page.evaluate(PUT, ["page", "<script>document.title='ran'</script>Hi", "text/html"])
        page.goto(page.evaluate(SIGNED, "page")["get"])
        assert (page.inner_text("body"), page.title()) == ("Hi", "")

        world.cli("checkpoint", "save", name, "one")
        page.goto(preview["urls"]["admin"])
        assert page.evaluate(PUT, ["put", "two", None, "include"]) == 200

        (view := new_page()).goto(link)
        view.goto(world.cli("checkpoint", "link", name, "one").stdout.split()[0])
        assert not view.url.startswith(url) and view.evaluate(GET, "put") == "one"
        assert view.evaluate(PUT, ["put", "in the view"]) == 200
        assert view.evaluate(GET, "put") == "in the view"
        view.close()

        page.goto(url)
        assert page.evaluate(GET, "put") == "two"
        world.cli("checkpoint", "restore", name, "one", "--yes")
        assert page.evaluate(GET, "put") == "one"

    key = world.cli.shell(name, "echo -n $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY")
    assert world.cli.shell(name, STATUS_WITH_KEY.format(key)) == "200"
    world.cli("clone", name, "copy")
    assert world.cli.shell("copy", STATUS_WITH_KEY.format(key)) == "403"


def test_a_public_previews_bucket_serves_any_page_and_follows_the_apps_region(world):
    pull = world.open(FILES, world.repository({"README": ""}))
    preview = world.deployed(pull)
    pull.push({"previewer.toml": TOML.replace("[env]", '[env]\nAWS_REGION = "eu-west-1"')})
    world.deployed(pull)
    with chromium() as new_page:
        (page := new_page()).goto(preview["urls"]["admin"])
        assert "eu-west-1" in page.evaluate(SIGNED, "put")["put"]
        assert page.evaluate(PUT, ["put", "one"]) == 200
        assert page.evaluate(PUT, ["put", "two", "image/png", "include"]) == 200
        assert page.evaluate(SIGNED, "put")["keys"] == ["put", "seeded"]
