"""Logging in at the code host. The person's token is used once, to learn their login."""

import base64
import hashlib
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

import httpx
from pydantic import BaseModel, Field, ValidationError

from previewer.common.config.forge import ForgeSettings
from previewer.common.errors import Unauthorized, Unavailable

TIMEOUT_SECONDS = 15


class _Grant(BaseModel):
    # It goes into a header.
    access_token: str | None = Field(default=None, pattern=r"^[!-~]+$", repr=False)
    error: object = None


@dataclass(frozen=True)
class OAuthLogin:
    settings: ForgeSettings
    # From a person's token to their login.
    login_of: Callable[[str], str]
    # What the host needs to be asked, besides what every host does.
    query: Mapping[str, str] = field(default_factory=dict)

    def authorize_url(self, callback: str, state: str, verifier: str) -> str:
        digest = hashlib.sha256(verifier.encode()).digest()
        query = {
            "client_id": self.settings.client_id,
            "response_type": "code",
            "redirect_uri": callback,
            "state": state,
            "code_challenge": base64.urlsafe_b64encode(digest).rstrip(b"="),
            "code_challenge_method": "S256",
            **self.query,
        }
        return f"{self.settings.web_url}/login/oauth/authorize?{urlencode(query)}"

    def login_for(self, callback: str, code: str, verifier: str) -> str:
        """Trade an OAuth code for the login of the person who granted it."""
        settings = self.settings
        assert settings.client_secret, "the settings require it beside client_id"
        form = {
            "grant_type": "authorization_code",
            "client_id": settings.client_id,
            "client_secret": settings.client_secret.get_secret_value(),
            "redirect_uri": callback,
            "code": code,
            "code_verifier": verifier,
        }
        try:
            response = httpx.post(
                f"{settings.web_url}/login/oauth/access_token",
                data=form,
                headers={"Accept": "application/json"},
                timeout=TIMEOUT_SECONDS,
                verify=ssl.create_default_context(),
            )
            grant = _Grant.model_validate_json(response.content)
        except (httpx.HTTPError, ValueError) as error:
            message = f"{settings.title} did not finish the login."
            # Pydantic's error quotes the body, which may hold a token.
            cause = None if isinstance(error, ValidationError) else error
            raise Unavailable(message, "Try again.") from cause
        # A refusal can have the status 200 too.
        if grant.access_token is None:
            message = f"{settings.title} refused the login: {grant.error}."
            raise Unauthorized(message, "Try again.")
        return self.login_of(grant.access_token)
