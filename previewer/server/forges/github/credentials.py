"""Who previewer is to GitHub: the holder of a token, or an App with one for each installation."""

import threading
from datetime import datetime, timedelta
from functools import cached_property

from cachetools import TLRUCache
from github.Auth import AppAuth
from jwt import PyJWTError

from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Invalid, NotFound
from previewer.server.forges.fields import Identified
from previewer.server.forges.github import schemas
from previewer.server.forges.github.transport import Request, Transport
from previewer.server.model import now

# A token that is handed out outlasts a slow git fetch.
MIN_TOKEN_LIFE = timedelta(minutes=15)
MAX_INSTALLATIONS = 1000
_KEY_HINT = "Set github.private_key_file to the .pem file from the App's settings page."


class TokenCredentials:
    def __init__(self, transport: Transport, token: str) -> None:
        self._transport = transport
        self._token = token

    @cached_property
    def login(self) -> str:
        request = Request("GET", "/user", "metadata: read")
        return self._transport.send(request, self._token, schemas.User)[0].login

    def installation(self, full_name: str) -> None:
        return None

    def token(self, full_name: str, installation_id: int | None) -> str:
        return self._token


class AppCredentials:
    def __init__(self, transport: Transport, app_id: int, private_key: bytes) -> None:
        self._transport = transport
        self._auth = AppAuth(app_id, lambda: private_key.decode("utf-8-sig"))
        # Installations that had to be looked up, by repository name.
        self._installations: dict[str, int] = {}
        self._removed: set[int] = set()
        self._tokens = TLRUCache[int, schemas.AccessToken, datetime](
            MAX_INSTALLATIONS, lambda _id, held, _now: held.expires_at - MIN_TOKEN_LIFE, now
        )
        self._tokens_lock = threading.Lock()
        self._locks: dict[int, threading.Lock] = {}

    @cached_property
    def login(self) -> str:
        request = Request("GET", "/app", "a valid private key")
        return f"{self._transport.send(request, self.jwt(), schemas.App)[0].slug}[bot]"

    def installation(self, full_name: str) -> int | None:
        return self._installations.get(full_name)

    def token(self, full_name: str, installation_id: int | None) -> str:
        for known in dict.fromkeys((installation_id, self.installation(full_name))):
            if known is not None and known not in self._removed:
                try:
                    return self._installation_token(known)
                except NotFound:
                    # Installing the App again gives it another id.
                    self._removed.add(known)
        request = Request("GET", f"/repos/{full_name}/installation", "an installation")
        found = self._transport.send(request, self.jwt(), Identified)[0].id
        self._installations[full_name] = found
        self._removed.discard(found)
        return self._installation_token(found)

    def discard(self, token: str) -> None:
        with self._tokens_lock:
            for installation_id in list(self._tokens):
                if (held := self._tokens.get(installation_id)) and held.token == token:
                    self._tokens.pop(installation_id, None)

    def _installation_token(self, installation_id: int) -> str:
        with self._locks.setdefault(installation_id, threading.Lock()):
            with self._tokens_lock:
                held = self._tokens.get(installation_id)
            if held is None:
                path = f"/app/installations/{installation_id}/access_tokens"
                request = Request("POST", path, "an installation that is not suspended")
                held = self._transport.send(request, self.jwt(), schemas.AccessToken)[0]
                with self._tokens_lock:
                    self._tokens[installation_id] = held
            return held.token

    def jwt(self) -> str:
        try:
            return self._auth.token
        except (PyJWTError, ValueError, TypeError, AttributeError) as error:
            raise Invalid("The GitHub App's key is not an RSA private key.", _KEY_HINT) from error


def credentials_from(
    settings: GitHubSettings, transport: Transport
) -> AppCredentials | TokenCredentials:
    if settings.token:
        return TokenCredentials(transport, settings.token.get_secret_value())
    assert settings.app_id and settings.private_key_file, "the settings require one or the other"
    try:
        return AppCredentials(transport, settings.app_id, settings.private_key_file.read_bytes())
    except OSError as error:
        raise Invalid(
            f"Cannot read {settings.private_key_file}: {error.strerror}.", _KEY_HINT
        ) from error
