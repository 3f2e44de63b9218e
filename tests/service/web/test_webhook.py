import asyncio
import hmac
import json
from urllib.parse import urlencode

import pytest
from aiohttp import web

from previewer.common.config.github import GitHubSettings
from previewer.server.forges.events import FORM, JSON
from previewer.server.pulls import webhook
from previewer.server.pulls.inbox import Inbox
from tests.support import payloads
from tests.support.github import FullGitHub, forge_for

SECRET = "It's a Secret to Everybody"
REPOSITORY = {
    "id": 7,
    "full_name": "acme/shop",
    "clone_url": "https://github.example/acme/shop.git",
    "default_branch": "main",
    "private": True,
}
OPENED = {"action": "opened", "number": 12, "repository": REPOSITORY, "title": "Café 🎉"}


class Receiver:
    def __init__(self, client, told):
        self.client = client
        self.told = told

    async def send(self, payload, event="pull_request", id="d-1", content_type=JSON, **headers):
        body = payload
        if not isinstance(payload, bytes):
            body = json.dumps(payload, ensure_ascii=False).encode()
        if content_type == FORM:
            body = urlencode({"payload": body}).encode()
        signature = "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()
        headers = {
            "Content-Type": content_type,
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": id,
            "X-Hub-Signature-256": headers.get("signature", signature),
        }
        async with self.client.post("/webhook", data=body, headers=headers) as response:
            return response.status, await response.text()


@pytest.fixture
def listen(aiohttp_client, store):
    async def listen(*repositories):
        settings = GitHubSettings(token="t", webhook_secret=SECRET, repositories=repositories)
        told, app = [], web.Application()
        inbox = Inbox(settings, store, told.append)
        app.router.add_post("/webhook", webhook.Webhook(forge_for(settings), store, inbox).handle)
        return Receiver(await aiohttp_client(app), told)

    return listen


@pytest.fixture
async def receiver(listen):
    return await listen("acme/*")


@pytest.mark.parametrize("content_type", [JSON, FORM])
async def test_a_signed_delivery_with_emoji_is_stored(receiver, store, content_type):
    assert (await receiver.send(OPENED, content_type=content_type))[0] == 202
    delivery = store.deliveries.get("d-1")
    assert (delivery.repository_id, delivery.number, delivery.handled) == ("7", 12, False)
    assert receiver.told == [delivery]
    assert store.repositories.get("7").private


async def test_a_wrong_signature_changes_nothing(receiver, store):
    for signature in ["", "sha256=" + "0" * 64, "sha1=abc", "sha256=é"]:
        assert (await receiver.send(OPENED, signature=signature))[0] == 401
    assert not (store.deliveries.all() or store.repositories.all() or receiver.told)


async def test_githubs_own_test_vector_passes_the_signature_check(receiver):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    status, text = await receiver.send(b"Hello, World!", signature=signature)
    assert (status, "malformed" in text) == (400, True)


async def test_a_malformed_signed_delivery_is_a_bad_request(receiver, store):
    for payload in [
        b"",
        b"\xff",
        b"[" * 100_000,
        [],
        OPENED | {"number": 2**70},
        OPENED | {"repository": None},
        OPENED | {"repository": REPOSITORY | {"full_name": "acme/a/../b"}},
    ]:
        assert (await receiver.send(payload))[0] == 400
    assert (await receiver.send(OPENED, id=""))[0] == 400
    assert (await receiver.send(OPENED, content_type="text/plain"))[0] == 400
    assert not store.deliveries.all()


async def test_a_redelivery_is_stored_once_and_attended_again(receiver, store):
    await receiver.send(OPENED)
    store.deliveries.update("d-1", handled=True)
    await receiver.send(OPENED)
    assert [each.handled for each in store.deliveries.all()] == [False]
    assert len(receiver.told) == 2


async def test_a_repository_outside_the_settings_is_ignored_unless_known(receiver, store):
    moved = OPENED | {"repository": REPOSITORY | {"full_name": "other/shop"}}
    status, text = await receiver.send(moved)
    assert (status, "other/shop is not among" in text, store.repositories.all()) == (200, True, [])
    await receiver.send(OPENED | {"installation": {"id": 5}})
    assert (await receiver.send(moved | {"action": "closed"}, id="d-2"))[0] == 202
    repository = store.repositories.get("7")
    assert (repository.full_name, repository.installation_id) == ("other/shop", 5)


def said(id, author="ann", **changes):
    comment = {"id": id, "body": "/preview reset", "user": {"login": author}}
    issue = {"number": 12, "pull_request": {}}
    return {
        "action": "created",
        "issue": issue,
        "comment": comment,
        "repository": REPOSITORY,
    } | changes


async def test_only_a_persons_new_comment_on_a_pull_request_is_stored(receiver, store):
    by_bot = said(1)["comment"] | {"user": {"login": "x[bot]", "type": "Bot"}}
    for change in [{"action": "edited"}, {"issue": {"number": 12}}, {"comment": by_bot}]:
        assert (await receiver.send(said(1, **change), "issue_comment"))[0] == 200
    for id in ("d-1", "d-2"):
        assert (await receiver.send(said(1), "issue_comment", id))[0] == 202
    assert [each.lines for each in store.slash_commands.all()] == [("/preview reset",)]


async def test_one_writers_flood_is_bounded_and_keeps_no_one_else_out(receiver, store):
    statuses = [(await receiver.send(said(id), "issue_comment"))[0] for id in range(21)]
    assert statuses == [202] * 20 + [503]
    assert (await receiver.send(said(99, "bob"), "issue_comment"))[0] == 202
    assert (store.slash_commands.count(), store.deliveries.count()) == (21, 0)


async def test_only_a_push_to_the_default_branch_matters(receiver):
    for ref, status in [("heads/main", 202), ("heads/feature", 200), ("tags/main", 200)]:
        payload = {"ref": f"refs/{ref}", "repository": REPOSITORY}
        assert (await receiver.send(payload, "push"))[0] == status
    assert [each.number for each in receiver.told] == [None]


async def test_an_installation_event_reaches_each_known_repository(receiver, store):
    for id in (7, 8):
        await receiver.send({"repository": REPOSITORY | {"id": id}}, "ping", id=f"ping-{id}")
    named = [{"id": 7}, {"id": 8}, {"id": 9}]
    await receiver.send({"installation": {"id": 6}, "repositories": named}, "installation")
    assert [each.repository_id for each in receiver.told[2:]] == ["7", "8"]
    assert [each.installation_id for each in store.repositories.all()] == [6, 6]


@pytest.mark.parametrize(
    ("framing", "status"),
    [
        (b"Content-Length: 99999999999\r\n\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\n800\r\n" + b"x" * 2048, 413),
        (b"Content-Length: 10\r\n\r\nslow", 400),
    ],
    ids=["declared", "chunked", "stalled"],
)
async def test_a_large_or_stalled_body_is_refused_unfinished(
    receiver, monkeypatch, framing, status
):
    monkeypatch.setattr(webhook, "MAX_BODY", 1024)
    monkeypatch.setattr(webhook, "READ_SECONDS", 0.2)
    reader, writer = await asyncio.open_connection(receiver.client.host, receiver.client.port)
    writer.write(b"POST /webhook HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: x\r\n" + framing)
    assert int((await asyncio.wait_for(reader.readline(), 10)).split()[1]) == status
    writer.transport.abort()


async def test_unverified_bodies_have_a_budget_that_is_given_back(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_HELD", 1024)
    assert (await receiver.send(b"x" * 2048))[0] == 503
    assert (await receiver.send(OPENED))[0] == 202


async def test_stalled_bodies_make_way_for_a_signed_one(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_HELD", 4096)
    monkeypatch.setattr(webhook, "READ_SECONDS", 3600)
    head = (
        b"POST /webhook HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: x\r\nContent-Length: 2000\r\n"
    )
    stalled = []
    for _ in range(4):
        reader, writer = await asyncio.open_connection(receiver.client.host, receiver.client.port)
        writer.write(head + b"Expect: 100-continue\r\n\r\n" + b"x" * 1024)
        await reader.readuntil(b"\r\n\r\n")
        stalled.append((reader, writer))
    assert (await receiver.send(OPENED))[0] == 202
    assert (await stalled[0][0].readline()).split()[1] == b"503"
    for _, writer in stalled:
        writer.transport.abort()


async def test_a_burst_is_stored_whole(receiver, store):
    async def connection(first):
        return [(await receiver.send(OPENED, id=f"d-{first}-{n}"))[0] for n in range(20)]

    statuses = await asyncio.gather(*map(connection, range(50)))
    assert statuses == [[202] * 20] * 50
    assert store.deliveries.count() == len(receiver.told) == 1000


@pytest.mark.parametrize("form_encoded", [False, True])
async def test_the_stand_ins_webhooks_can_be_held_and_redelivered(receiver, tmp_path, form_encoded):
    def play():
        with FullGitHub(tmp_path / "github", form_encoded=form_encoded) as github:
            github.webhook_secret = SECRET
            github.webhook_url = str(receiver.client.make_url("/webhook"))
            pull = github.create_repository("acme/shop", {"a": "1"}).open_pull_request("main")
            with github.withholding_webhooks() as withheld:
                pull.close()
            assert len(receiver.told) == 1
            github.deliver(*withheld, *withheld)

    await asyncio.to_thread(play)
    assert [each.number for each in receiver.told] == [1, 1, 1]


@pytest.mark.parametrize("host", payloads.HOSTS)
@pytest.mark.parametrize("content_type", [JSON, FORM])
async def test_every_real_payload_is_stored_or_ignored(listen, store, content_type, host):
    receiver = await listen("*/*")
    idle = ("assigned", "unassigned", "locked", "unlocked", "milestoned", "demilestoned", "review_")
    assert len(payloads.recorded(host)) > 100
    for index, (event, payload) in enumerate(payloads.recorded(host)):
        which = (index, event, action := payload.get("action", ""))
        status, text = await receiver.send(payload, event, str(index), content_type)
        wanted = {
            "pull_request": not action.startswith(idle),
            "push": payload.get("ref") == "refs/heads/master",
            "ping": "repository" in payload,
            "repository": True,
        }.get(event, False)
        assert status == (202 if wanted else 200), (which, text)
        if wanted:
            delivery = store.deliveries.get(str(index))
            assert delivery.number == payload.get("number"), which
            assert delivery.repository_id == str(payload["repository"]["id"]), which


@pytest.mark.parametrize("host", payloads.HOSTS)
async def test_a_command_in_a_real_comments_payload_is_stored(listen, store, host):
    receiver = await listen("*/*")
    comments = (each for event, each in payloads.recorded(host) if event == "issue_comment")
    payload = next(each for each in comments if each["action"] == "created")
    # The recorded comments are all on plain issues, so this one is moved to a pull request.
    issue, comment = payload["issue"], payload["comment"]
    moved = {"issue": issue | {"pull_request": {}}, "comment": comment | {"body": "/preview reset"}}
    assert (await receiver.send(payload | moved, "issue_comment"))[0] == 202
    (command,) = store.slash_commands.all()
    assert (command.number, command.author) == (issue["number"], comment["user"]["login"])
