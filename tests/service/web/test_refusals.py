"""A caller who is refused wakes nothing, stores nothing and learns nothing."""

import json

import pytest

from previewer.admin.demo.github_state import MAINTAINER
from previewer.server.auth import repositories
from previewer.server.model import Builder, Command, Deploy
from scripts.reference.routes import all_routes
from tests.support import records


async def test_no_route_tells_what_is_hidden_from_what_is_not_there(site):
    preview, (_, stranger) = site.add_preview(), site.log_in("stranger")
    site.store.commands.add(Command(id="shop", owner_id=preview.id, kind="sleep"))
    site.store.deploys.add(Deploy(id="shop", owner_id=preview.id, sha=records.A))
    same = {"origin", "keys", "provenance", "isolated"}
    site.store.builders.add(Builder(name="shop", sha=records.A, **preview.model_dump(include=same)))
    for route in (each for each in all_routes().api if "{" in each.path):
        answers = []
        for name in ("shop", "nothing"):
            path = route.path.format(
                preview=name,
                builder=name,
                id=name,
                owner="acme",
                name=name,
                secret="A",
                picture="A",
            )
            answer = await site.ask(route.method, path, stranger)
            answers.append(json.dumps(answer).replace(name, "NAME"))
        # Only the admin may ask about orphans at all.
        status = 403 if route.path.startswith("/orphans/") else 404
        assert answers[0] == answers[1] and answers[0].startswith(f"[{status}"), route
    assert site.demands.empty() and not site.store.audit.count()


async def test_a_stranger_cannot_wake_a_private_preview_of_a_public_repository(site):
    site.add_preview(
        private=False, release=records.release(text='preview.access = "collaborators"')
    )
    status, answer = await site.ask("GET", "/previews/shop/output", site.log_in("stranger")[1])
    assert status == 403 and "collaborators" in answer["error"]
    assert site.demands.empty()


async def test_a_stranger_gets_no_output_of_a_preview_that_has_never_served(site):
    site.add_preview(private=False)
    status, answer = await site.ask("GET", "/previews/shop/output", site.log_in("stranger")[1])
    assert status == 403 and "collaborators" in answer["error"]
    assert site.demands.empty()


async def test_a_late_payload_that_calls_a_public_repository_private_lets_no_stranger_in(site):
    origin = site.add_preview(private=False, release=records.release()).origin
    late = site.store.repository_of(origin).model_copy(update={"private": True})
    assert site.store.remember(late, live=False).private
    status, answer = await site.ask("GET", "/previews/shop/output", site.log_in("stranger")[1])
    assert status == 403 and "collaborators" in answer["error"]
    assert site.demands.empty()


@pytest.mark.parametrize(("login", "status", "rows"), [("stranger", 404, 0), (MAINTAINER, 200, 1)])
async def test_a_new_repository_is_stored_only_for_a_writer(site, login, status, rows):
    site.github.create_repository("acme/new", {"a": "1"}).private = True
    answer = await site.ask("GET", "/repositories/acme/new/secrets", site.log_in(login)[1])
    assert (answer[0], site.store.repositories.count()) == (status, rows)


async def test_made_up_names_cannot_use_up_the_rate_limit(site, monkeypatch):
    monkeypatch.setattr(repositories, "MAX_MISSES", 2)
    headers = site.log_in("stranger")[1]
    for number in range(5):
        assert (await site.ask("GET", f"/repositories/acme/x{number}/secrets", headers))[0] == 404
    assert site.github.requests == ["GET /repos/acme/x0", "GET /repos/acme/x1"]
