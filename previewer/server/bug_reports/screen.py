"""A reviewer's screen, from when it is captured on the preview's host until the report is sent."""

import secrets
from contextlib import suppress

from cachetools import TTLCache
from cryptography.fernet import InvalidToken
from pydantic import BaseModel, ValidationError

from previewer.server.model import AppSession, Preview
from previewer.server.store.vault import Vault

# A sealed screen of this size still fits into the report's form.
MAX_BYTES = 128 * 1024
_MOST_WAITING = 200
_WAIT_SECONDS = 15 * 60


class Screen(BaseModel):
    preview_id: str
    label: str
    path: str
    # The commit that the page came from. None if that is not known.
    sha: str | None
    window: str | None = None
    session: AppSession | None = None
    # Whether some of the browser's storage or cookies were left out for their size.
    is_partial: bool = False


class Screens:
    """Screens on their way to the form, which then carries them itself, encrypted.

    So a restart of the server costs an open form nothing. Only the event loop may use this.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._waiting: TTLCache[str, Screen] = TTLCache(_MOST_WAITING, _WAIT_SECONDS)

    def add(self, screen: Screen) -> str:
        self._waiting[key := secrets.token_urlsafe()] = screen
        return key

    def find(self, key: str, preview: Preview) -> Screen | None:
        screen = self._waiting.get(key)
        return screen if screen and screen.preview_id == preview.id else None

    def seal(self, screen: Screen) -> str:
        return self._vault.seal(screen.model_dump_json())

    def unseal(self, sealed: str) -> Screen | None:
        with suppress(InvalidToken, ValidationError, ValueError):
            return Screen.model_validate_json(self._vault.unseal(sealed))
        return None
