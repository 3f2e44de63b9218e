"""Whatever a browser, a client or GitHub's API sends, or a person types."""

import asyncio
import json
import struct
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock, patch
from urllib.parse import urlencode

import pytest
from aiohttp import web
from hypothesis import example, given
from hypothesis import strategies as st
from multidict import CIMultiDict
from pydantic import ValidationError

from previewer.cli.forwarding import parse_ports
from previewer.common.config.github import GitHubSettings
from previewer.common.config.settings import Settings
from previewer.common.errors import Invalid, PreviewerError
from previewer.common.protocol import EgressRules
from previewer.common.proxy.routes import Hosts
from previewer.node.egress.policy import Policy
from previewer.server import policy
from previewer.server.auth.callers import Admin
from previewer.server.auth.preview_sessions import PreviewSession, PreviewSessions
from previewer.server.deploy.login_output import parse_login
from previewer.server.forges.github.reader import GitHubReader
from previewer.server.forges.github.transport import Transport
from previewer.server.gateway.cookies import cookie_in, cookies_in
from previewer.server.model import TokenLimits, now
from previewer.server.oauth.app_logins import AppLogins
from previewer.server.pulls.polling import Polling
from previewer.server.secrets.api import NewSecrets
from previewer.server.shells.terminal import Size
from previewer.server.store import Store
from previewer.server.web.api.tokens import NewToken
from previewer.server.web.idempotency import Idempotency
from tests.support.fuzzing import damaged, must_reach, nearly, phrase, reached
from tests.support.records import preview, repository

SETTINGS = Settings(url="https://ci.test", preview_domain="preview.test")
NAME = st.text("abc", min_size=1, max_size=5)


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    return PreviewSessions(Settings(state_dir=tmp_path_factory.mktemp("state")))


@given(st.data())
def test_a_cookie_or_a_ticket_gives_what_was_sealed_or_nothing(sessions, data):
    shop, session = preview(id="p"), PreviewSession(token_id="t")
    sealed = sessions.seal("visitor", shop, session, now() + timedelta(days=1))
    sent = data.draw(damaged(sealed, words=(".", "=", "e30", "\udcff", "; own=")))
    request = SimpleNamespace(headers=CIMultiDict(Cookie=f"a=b; own={sent}"))
    for text in (sent, cookie_in(request, "own"), cookies_in(request).get("own", "")):
        assert sessions.read("visitor", shop, text, PreviewSession) in (None, session)
        assert sessions.read("ticket", shop, text, PreviewSession) is None


PRINTED = st.builds(
    lambda name, value: json.dumps({"cookies": {name: value}, "storage": {name: [value]}}),
    NAME,
    NAME,
)


@must_reach
@given(nearly(PRINTED, (";", "\\r\\n", "\\ud800", "\n{", "previewer-", '"', "=", "null")))
def test_a_logins_output_gives_cookies_with_no_attributes_or_an_error(printed):
    with suppress(Invalid):
        for name, value in parse_login(printed.encode(errors="replace")).cookies.items():
            assert f"{name}={value}".isprintable() and ";" not in name + value
            assert not name.startswith("previewer-")
            reached()


LOCATION = st.builds(
    lambda state, path: (
        "https://provider.test/auth?"
        + urlencode({"state": state, "redirect_uri": f"{SETTINGS.url}/callback{path}"})
    ),
    NAME,
    st.sampled_from(["", "/done", "//other.test", "/@other.test", "/a?b=c"]),
)


@must_reach
@given(nearly(LOCATION, ("%0a", "%ff", "&", "#", "@", "%2f", "&state=t")))
def test_an_oauth_login_returns_only_to_its_preview(location):
    logins, origin = AppLogins(SETTINGS), "https://shop.preview.test"
    if login := logins.begin("p", "/callback", origin, location):
        key = logins.receive("/callback", login.state, "code=c").rpartition("=")[2]
        onward = logins.deliver(key, "p", lambda name: login.secret)
        assert onward.startswith(f"{origin}/") and onward.isprintable()
        reached()


HOST_HEADER = phrase(
    ["", "a."], NAME, ["", "--api"], [".preview.test", ".PREVIEW.test."], ["", ":", ":443"]
)


@must_reach
@given(nearly(HOST_HEADER, (".", ":", "[", "\n", "²", "\N{KELVIN SIGN}")))
def test_a_host_header(text):
    if address := Hosts.of_server(SETTINGS).find(text):
        assert address.hostname == f"{address.label}.{address.domain}"
        assert address.hostname.isascii() and address.hostname.isprintable()
        reached()


HOST = phrase(["", "*."], NAME, ".test", ["", ":80", ":443"])
TOKEN = st.fixed_dictionaries(
    {
        "name": NAME,
        "scopes": st.lists(st.sampled_from(["exec", "read", "egress"]), min_size=1, max_size=3),
        "egress": st.lists(HOST, max_size=2),
        "expires_in": phrase(st.integers(1, 99), ["m", "h", "d"]),
        "prefix": NAME,
        "machines": st.integers(0, 10_000),
    }
)


@must_reach
@given(nearly(TOKEN, ("admin", "*", "9" * 30 + "d", "a.test:0")))
def test_a_new_tokens_limits(fields):
    try:
        asked = NewToken.model_validate_json(json.dumps(fields))
    except ValidationError:
        return
    limits = TokenLimits(**asked.model_dump(exclude={"expires_in"}))
    assert limits.scopes and EgressRules(allow=limits.egress)
    reached()


@st.composite
def host_and_limit(draw):
    name, port = draw(NAME) + ".test", draw(st.sampled_from(["", ":80", ":443"]))
    host = phrase(["b.", "*.", "*.b.", "", "b"], name, port)
    limit = phrase([f"*.{name}", f"b.{name}", "*.test", name], ["", port, port, ":443"])
    pair = [draw(host), draw(limit | st.just("*"))]
    if (spoilt := draw(st.sampled_from([None, None, 0, 1]))) is not None:
        pair[spoilt] = draw(damaged(pair[spoilt], words=("*", ".", ":", "443", "a")))
    return pair


@must_reach
@given(host_and_limit())
def test_a_host_within_a_tokens_list_lets_a_machine_reach_no_more(pair):
    host, limit = pair
    try:
        inner, outer = (Policy(EgressRules(allow=(each,)), ()) for each in (host, limit))
    except ValidationError:
        return
    if policy.is_within(host, [limit]):
        name = host.partition(":")[0].replace("*", "x")
        ports = [port for port in (80, 443) if inner.allows(name, port)]
        assert all(outer.allows(name, port) for port in ports)
        reached(ports)


SECRETS = st.fixed_dictionaries(
    {
        "secrets": st.fixed_dictionaries({"KEY": NAME}),
        "hosts": st.lists(HOST, min_size=1, max_size=2),
        "header": st.none() | phrase("X-", NAME),
        "isolated": st.booleans(),
    }
)


@must_reach
@given(nearly(SECRETS, ("*", "*.test", "Host", "a\n")))
def test_a_new_secrets_target(fields):
    with suppress(ValidationError, Invalid):
        if target := NewSecrets.model_validate_json(json.dumps(fields)).target(Admin()):
            assert "*" not in EgressRules(allow=target.hosts).allow
            assert target.header.isprintable() and target.header.lower() != "host"
            reached()


PORT = st.integers(1, 65535).map(str)
PORTS = phrase(st.just("") | phrase(PORT, ":"), PORT | st.just("postgres"))


@must_reach
@given(nearly(PORTS, (":", "000000", "9" * 5000, "²", "٣")))
@example("00000199999")
@example("000001" + "9" * 5000)
def test_a_port_to_forward(text):
    with suppress(Invalid):
        local, remote = parse_ports(text)
        assert 0 < remote < 65536 and (local is None or 0 < local < 65536)
        reached()


SIZE = st.fixed_dictionaries({"columns": st.integers(1, 1000), "rows": st.integers(1, 1000)})


@must_reach
@given(nearly(SIZE).map(json.dumps) | nearly(SIZE.map(json.dumps), ("-", "0", "99999", "e9")))
def test_a_terminals_size(text):
    with suppress(ValidationError):
        size = Size.model_validate_json(text)
        assert struct.pack("HH", size.columns, size.rows) and size.columns * size.rows > 0
        reached()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store") / "previewer.db")


@must_reach
@given(st.lists(nearly(NAME, ("\n", " ", "\udcff", "a" * 200)), min_size=1, max_size=3))
def test_an_idempotency_key_acts_once_or_is_refused(store, keys):
    acted = []
    store.receipts.delete()
    vault = Mock(digest=bytes.hex, seal=str, unseal=str)

    async def act(request):
        acted.append(request.headers["Idempotency-Key"])
        return web.json_response({})

    async def send_each_twice():
        handle = Idempotency(store, vault).for_api(Mock(method="POST"), act)
        for key in keys * 2:
            request = MagicMock(headers={"Idempotency-Key": key}, method="POST", raw_path="/")
            request.__getitem__.return_value = Admin()
            with suppress(Invalid):
                await handle(request)

    asyncio.run(send_each_twice())
    assert len(acted) == len(set(acted)) and all(map(str.isprintable, acted))
    reached(acted)


TIME = "2999-01-02T03:04:05Z"
TIMES = ("2999-01-02T03:04:05", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00")
REPO = {
    "id": 1,
    "full_name": "acme/shop",
    "clone_url": "",
    "default_branch": "main",
    "private": False,
}
PULL = {
    "number": 1,
    "state": "open",
    "head": {"sha": "a" * 40},
    "base": {"ref": "main", "repo": REPO},
    "labels": [],
    "updated_at": TIME,
}
COMMENT = {
    "id": 1,
    "body": "/preview reset",
    "user": {"login": "a"},
    "created_at": TIME,
    "updated_at": TIME,
}


def listing(item, key):
    sound = st.integers(1, 9999).map(lambda number: [item | {key: number}])
    times = st.sampled_from(TIMES).map(lambda at: [item | {"created_at": at, "updated_at": at}])
    return (sound | nearly(sound) | nearly(sound, TIMES) | times).map(json.dumps)


@must_reach
@given(listing(PULL, "number"), listing(COMMENT, "id"))
@example(json.dumps([PULL | {"updated_at": TIMES[0]}]), "[]")
@example(json.dumps([PULL | {"updated_at": TIMES[1]}]), "[]")
def test_the_answers_to_a_poll(pulls, comments):
    def exchange(transport, request, *_):
        return 200, {"etag": "e"}, pulls if request.path.endswith("/pulls") else comments

    github = GitHubReader(GitHubSettings(token="token", repositories=("acme/shop",)))
    store, inbox = Mock(**{"repositories.get.return_value": repository()}), Mock()
    store.previews.all.return_value = []
    polling = Polling(store, github, inbox, lambda id: None)
    with patch.object(Transport, "_exchange", exchange), suppress(PreviewerError):
        polling.poll("1")
        polling.poll("1")
    assert inbox.receive.call_count <= 1
    reached(inbox.receive.called)
