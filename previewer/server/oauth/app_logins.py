"""The OAuth logins that previews' apps have begun, and that return through the server.

    app -> provider -> its repository's callback -> the preview's RETURN -> the app's own callback

Each lives for minutes, so it is kept in memory alone. Only the event loop may use this.

A code waits here until a browser shows the cookie of the preview that asked. The `state` would not
do, as it is the app's own and another preview could copy it.
"""

import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from cachetools import TTLCache

from previewer.common.config.settings import Settings
from previewer.common.names import COOKIE_PREFIX

RETURN = "/.previewer/oauth"
# The app's own callback, if its redirect URI names none.
DEFAULT_PATH = "/oauth/callback"
LOGIN_SECONDS = 600
ANSWER_SECONDS = 60
LOGINS_PER_PREVIEW = 200
MAX_LOCATION = 8192
# Previews that are tried in turn if they use the same state. A browser follows 20 redirects.
MAX_CANDIDATES = 5
_REMEMBERED = 10_000


@dataclass(frozen=True)
class Login:
    preview_id: str
    # The path on the server at which the provider may answer it.
    callback: str
    state: str
    origin: str
    # The path of the app's own callback.
    path: str
    # The browser that began it holds the secret, in this cookie on the preview's host.
    cookie: str = field(default_factory=lambda: f"{COOKIE_PREFIX}oauth-{secrets.token_hex(4)}")
    secret: str = field(default_factory=secrets.token_urlsafe, repr=False)
    began: float = field(default_factory=time.monotonic)


@dataclass
class _Answer:
    """A provider's answer, whose code is held until a browser has shown whose it is."""

    query: str = field(repr=False)
    candidates: list[Login]


class AppLogins:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.url
        # By preview and then by state, so that a flood on one preview ends no other's logins.
        self._logins: TTLCache[str, TTLCache[str, Login]] = TTLCache(_REMEMBERED, LOGIN_SECONDS)
        self._answers: TTLCache[str, _Answer] = TTLCache(_REMEMBERED, ANSWER_SECONDS)

    def begin(self, preview_id: str, callback: str, origin: str, location: str) -> Login | None:
        """Note a redirect, if it leads to a provider that is to answer at `callback`."""
        fields = dict(parse_qsl(location[:MAX_LOCATION].partition("?")[2].partition("#")[0]))
        state, uri = fields.get("state"), fields.get("redirect_uri", "").partition("?")[0]
        if not (state and f"{uri}/".startswith(f"{self._url}{callback}/")):
            return None
        path = uri.removeprefix(self._url + callback) or DEFAULT_PATH
        if not (path.isascii() and path.isprintable()):
            return None
        own = self._logins.get(preview_id) or TTLCache(LOGINS_PER_PREVIEW, LOGIN_SECONDS)
        own[state] = login = Login(preview_id, callback, state, origin, path)
        self._logins[preview_id] = own
        return login

    def receive(self, callback: str, state: str, query: str) -> str | None:
        """Take a provider's answer. Return where the browser goes next, if any login wants it."""
        begun = (own.get(state) for own in self._logins.values())
        # The gateway does not see every way to a provider. The callback shows whose code it is.
        found = [login for login in begun if login and login.callback == callback]
        if not found:
            return None
        key = secrets.token_urlsafe()
        # A login that began later may only have copied the state, so the earlier is asked first.
        # The newest are kept, since clones of one snapshot can each draw the same state.
        found.sort(key=lambda login: login.began)
        self._answers[key] = _Answer(query, found[-MAX_CANDIDATES:])
        return self._next(key)

    def deliver(self, key: str, preview_id: str, cookie: Callable[[str], str]) -> str | None:
        """Return where a browser at a preview's RETURN goes next, if any login wants the answer.

        `cookie` reads what the browser has sent there.
        """
        answer = self._answers.get(key)
        if not (answer and answer.candidates and answer.candidates[0].preview_id == preview_id):
            return None
        login, own = answer.candidates.pop(0), self._logins.get(preview_id)
        began_here = hmac.compare_digest(cookie(login.cookie), login.secret)
        if not (began_here and own and own.get(login.state) is login):
            return self._next(key)
        del own[login.state], self._answers[key]
        return f"{login.origin}{login.path}?{answer.query}"

    def _next(self, key: str) -> str | None:
        candidates = self._answers[key].candidates
        return f"{candidates[0].origin}{RETURN}?answer={key}" if candidates else None
