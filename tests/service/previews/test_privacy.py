"""What makes a preview private, and what opens it again, on a server with a real domain."""

from dataclasses import replace

import pytest

from previewer.common.config.settings import DumpSettings
from previewer.common.errors import Conflict, Forbidden
from previewer.server.auth.callers import Admin
from previewer.server.auth.limited import Limited
from previewer.server.model import (
    ADMIN_UPLOADER,
    SecretTarget,
    Token,
    TokenLimits,
    now,
    upload_origin,
)
from previewer.server.store.privacy import privacy_of, private_by_default
from previewer.server.uploads.service import Upload
from tests.simulation.github import ID, MAINTAINER, NAME, ORIGIN
from tests.simulation.source import Config
from tests.simulation.world import SECRET


def configure(world, config=None, **settings):
    world.configure(config, bases=2)
    world.kill()
    world.settings = world.settings.model_copy(update={"listen": "0.0.0.0:80", **settings})
    world.start()


@pytest.fixture
def world(world):
    configure(world)
    return world


def reason(world, id):
    return privacy_of(world.settings, world.store, world.preview(id)).reason


def set_secret(world, target=None):
    def request(server):
        with world.secrets.changing(ORIGIN, "KEY", "a secret's value", target):
            server.secrets.set(ORIGIN, {"KEY": "a secret's value"}, target)

    world.call(request)
    world.wait(3)


def remove_secret(world):
    world.call(lambda server: server.secrets.remove(ORIGIN, "KEY"))
    world.wait(3)


def upload(world, login=MAINTAINER, config=None, name="mine", **options):
    commit = world.commits.add(world.github.default, config=config or Config())
    origin = upload_origin(str(ID), login) if login else "upload-project"
    by_admin = login in (None, ADMIN_UPLOADER)
    sent = Upload(name, origin, commit.sha, by_admin=by_admin, **options)
    world.secrets.asked_for_by.add("mine")
    id = world.call(lambda server: server.uploads.take(sent, commit)).owner_id
    world.settle()
    return id


def test_a_secret_closes_it_at_once_and_the_comment_says_why_and_how_to_open_it(world):
    id = world.serving()
    assert "private" not in world.comments(id)[0]
    set_secret(world)
    assert private_by_default(world.settings, world.store) == ["shop-pr-1"]
    [comment] = world.comments(id)
    assert "because it has been given the repository's secrets" in comment
    assert 'sets `access = "public"`' in comment
    assert "no GitHub login" in comment and f"`previewer share {NAME}#1`" in comment
    remove_secret(world)
    assert reason(world, id) is None and "private" not in world.comments(id)[0]


def test_a_secret_that_stays_outside_leaves_it_public(world):
    id = world.serving()
    set_secret(world, SecretTarget(hosts=("pay.example",)))
    world.command(id, "redeploy")
    assert reason(world, id) is None


@pytest.mark.parametrize("command", ["redeploy", "restart"])
def test_it_and_its_copy_stay_private_once_the_value_has_entered(world, command):
    id = world.serving()
    set_secret(world)
    world.command(id, command)
    remove_secret(world)
    world.command(id, "clone", "shop-pr-1-copy")
    copy = world.store.previews.last(name="shop-pr-1-copy")
    assert [reason(world, each) for each in (id, copy.id)] == ["secrets", "secrets"]


def test_a_base_that_had_a_removed_secret_is_neither_cloned_nor_shown(world):
    world.set_secret()
    first = world.serving()
    world.until(world.store.bases.count)
    world.call(lambda server: server.secrets.remove(ORIGIN, "API_KEY"))
    second = world.serving()
    assert not world.backend.contents(second).has_secrets
    assert [reason(world, each) for each in (first, second)] == ["secrets", None]
    world.until(lambda: not world.store.bases.last().holds, 600)
    assert world.server.views.of_base(world.preview(second)).id == world.store.bases.last().id


def test_a_withdrawn_dump_keeps_the_network_closed(world, tmp_path):
    (dump := tmp_path / "shop.dump").touch()
    configure(world, dumps={NAME: DumpSettings(file=dump)})
    id = world.serving()
    configure(world, dumps={})
    world.command(id, "redeploy")
    assert reason(world, id) == "dump"
    assert world.backend.machine(id).egress.allow == ()
    builder = world.store.builders.last(isolated=False)
    assert "dump" in builder.holds and world.server.firewall.allowed(builder) == ("*",)


def test_an_install_step_of_a_later_deploy_cannot_send_the_dump_out(world, tmp_path):
    """The leak ledger checks the network in each step."""
    (dump := tmp_path / "shop.dump").touch()
    configure(world, dumps={NAME: DumpSettings(file=dump)})
    id = world.serving()
    sha = world.push(id, lock="2")
    world.settle()
    assert world.preview(id).status.release.sha == sha
    assert "*" not in world.server.firewall.allowed_in_steps(world.preview(id))


def test_a_commit_that_asks_for_privacy_has_it_although_it_never_served(world):
    id = world.open(config=Config(access="collaborators"), fails=True)
    world.settle()
    assert reason(world, id) == "commit"
    assert "does not stay up" not in world.comments(id)[0]
    assert (
        "previewer logs says why"
        in world.github.statuses[world.preview(id).spec.sha]["description"]
    )
    world.push(id, config=Config())
    world.settle()
    assert reason(world, id) is None


def test_an_upload_of_no_repository_is_public_only_while_each_upload_says_so(world):
    assert reason(world, upload(world, None)) == "no_repository"
    id = upload(world, None, public=True)
    assert reason(world, id) is None
    world.command(id, "clone", "mine-copy")
    assert reason(world, world.store.previews.last(name="mine-copy").id) == "no_repository"
    assert reason(world, upload(world, None)) == "no_repository"


def test_only_the_admin_opens_an_upload_that_has_had_the_repositorys_secrets(world):
    world.serving()
    world.set_secret()
    with pytest.raises(Forbidden, match="Only the admin"):
        upload(world, secrets=True, public=True)
    assert not world.store.previews.count(name="mine")
    assert reason(world, upload(world, secrets=True)) == "secrets"
    with pytest.raises(Forbidden, match="Only the admin"):
        upload(world, public=True)
    assert reason(world, upload(world, ADMIN_UPLOADER, secrets=True, public=True)) is None


@pytest.mark.parametrize("rule", ["default branch", "repository is private", "its previewer.toml"])
def test_not_even_the_admin_overrides_a_rule(world, rule):
    private = Config(access="collaborators")
    configure(world, private if rule == "default branch" else None)
    world.github.private = rule == "repository is private"
    world.serving()
    with pytest.raises(Conflict, match=rule):
        upload(
            world, ADMIN_UPLOADER, private if rule == "its previewer.toml" else None, public=True
        )


def test_a_sandbox_that_was_opened_closes_when_it_gets_a_secret(world):
    made = world.call(
        lambda server: server.service.create_empty("box", isolated=False, public=True)
    )
    world.settle()
    id = made.owner_id
    assert reason(world, id) is None
    world.call(lambda server: server.secrets.set_own(world.preview(id), {"KEY": "value"}, None))
    assert reason(world, id) == "own_secrets"


@pytest.mark.parametrize("rules_are_read", [False, True])
def test_private_data_is_not_opened_by_an_upload_of_a_public_repository(world, rules_are_read):
    world.serving() if rules_are_read else world.until(world.store.repositories.count)
    upload(world, None)
    with pytest.raises(Conflict, match="would open to everyone"):
        upload(world, ADMIN_UPLOADER)
    assert reason(world, upload(world, ADMIN_UPLOADER, public=True)) is None


def test_a_limited_token_cannot_open_a_persons_preview(world):
    id = upload(world, None)
    world.call(lambda server: server.service.submit("mine", "clone", "mine-copy", token_id="agent"))
    world.settle()
    for name in ("mine", "mine-copy"):
        with pytest.raises(Forbidden, match="only its own"):
            upload(world, None, name=name, public=True, token_id="agent")
    assert reason(world, id) == "no_repository"


def test_a_token_is_barred_from_a_persons_copies_of_its_preview(world):
    id = upload(world, None, token_id="agent")
    for name in ("mine-copy", "mine-copy-copy"):
        world.command(id, "clone", name)
        id = world.store.previews.last(name=name).id
        assert world.preview(id).barred_tokens == {"agent"}
    limits = TokenLimits(name="agent", scopes=("read",), machines=1)
    for token_id in ("agent", "other"):
        token = Token(id=token_id, kind="limited", digest="", owner="", expires_at=now())
        opens = Limited(Admin(), limits, token=token).may_open(world.preview(id))
        with pytest.raises(StopIteration) as answer:
            opens.send(None)
        assert answer.value.value is (token_id == "other")


def test_an_unserved_checkouts_default_branch_opens_only_its_own_upload(world):
    internal = upload(world, None)
    world.github.default = world.commits.add(None, config=Config(access="public"))
    demo = upload(world, None, name="demo", default_sha=world.github.default.sha)
    assert [reason(world, each) for each in (internal, demo)] == ["no_repository", None]


def test_one_more_secret_closes_an_upload_that_the_admin_opened_with_its_secrets(world):
    world.serving()
    world.set_secret()
    id = upload(world, ADMIN_UPLOADER, secrets=True, public=True)
    set_secret(world, SecretTarget(hosts=("pay.example",)))
    assert reason(world, id) is None
    remove_secret(world)
    set_secret(world)
    assert reason(world, id) == "secrets"


def test_an_uploads_log_is_masked_only_with_secrets_that_it_has_had(world):
    def masks(id):
        return world.server.deploy_inputs.redactor(world.preview(id)).reveals(SECRET)

    world.serving()
    world.set_secret()
    assert [masks(upload(world, secrets=each)) for each in (False, True, False)] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("access", [None, "collaborators", "public"])
def test_a_public_repository_gets_private_submodules_only_once_it_says_who_may_see(world, access):
    configure(world, Config(access=access))
    preview, asked = world.preview(world.serving()), []
    inputs = replace(world.server.deploy_inputs, git_credentials=lambda _, may: asked.append(may))
    inputs.commit(preview, preview.spec.sha)
    assert asked == [access is not None]
