"""The tokens with which GitHub Actions jobs prove who they are."""

import re
import ssl
import threading
from contextlib import suppress
from fnmatch import fnmatchcase

import httpx
import jwt
from cachetools import TTLCache
from pydantic import ValidationError

from previewer.common.config.github import GitHubSettings
from previewer.common.errors import Forbidden, Unauthorized, Unavailable
from previewer.server.forges.jobs import Claims
from previewer.server.model import Repository

KEYS_KEPT_SECONDS = 3600
MAX_KEYS = 100
# Anyone can send a token with an unknown key, so that cannot cause a request each time.
REFETCH_SECONDS = 10
LEEWAY_SECONDS = 60
# The events whose workflow file is the default branch's, whatever the pull request holds.
DEFAULT_BRANCH_EVENTS = ("workflow_run", "pull_request_target", "workflow_dispatch")


class Verifier:
    def __init__(self, settings: GitHubSettings, audience: str) -> None:
        self._issuer = settings.issuer
        self._workflows = settings.workflows
        self._audience = audience
        self._lock = threading.Lock()
        self._keys: TTLCache[str | None, jwt.PyJWK] = TTLCache(MAX_KEYS, KEYS_KEPT_SECONDS)
        # Whether the last fetch worked. No other fetch is made until the entry expires.
        self._fetched: TTLCache[str, bool] = TTLCache(1, REFETCH_SECONDS)

    def lacks_key_for(self, token: str) -> bool:
        with suppress(jwt.PyJWTError), self._lock:
            return jwt.get_unverified_header(token).get("kid") not in self._keys
        return False

    def fetch_keys(self) -> None:
        with self._lock:
            if self._issuer in self._fetched:
                return
        keys = self._download_keys()
        with self._lock:
            self._fetched[self._issuer] = keys is not None
            if keys is not None:
                self._keys.clear()
                self._keys.update(keys)

    def verify(self, token: str) -> Claims:
        try:
            claims = jwt.decode(
                token,
                self._key(jwt.get_unverified_header(token).get("kid")),
                algorithms=["RS256"],
                issuer=self._issuer,
                audience=self._audience,
                leeway=LEEWAY_SECONDS,
                options={"require": ["exp", "iss", "aud"]},
            )
            return Claims.model_validate(claims)
        except (jwt.PyJWTError, ValidationError) as error:
            reason = "it lacks a claim" if isinstance(error, ValidationError) else error
            raise Unauthorized(
                f"The job's token was refused: {reason}.",
                f"It must be from {self._issuer}, with the audience {self._audience}.",
            ) from None

    def check_workflow(self, claims: Claims, repository: Repository) -> int | None:
        path, _, ref = claims.workflow_ref.partition("@")
        folder, _, file = path.rpartition("/")
        listed = any(fnmatchcase(file, pattern) for pattern in self._workflows)
        if folder != f"{claims.repository}/.github/workflows" or not listed:
            raise Forbidden(
                f"The workflow {path} may not use this server.",
                "The operator sets github.workflows.",
            )
        if (
            claims.event_name in DEFAULT_BRANCH_EVENTS
            and ref == f"refs/heads/{repository.default_branch}"
        ):
            return None
        if claims.event_name == "pull_request" and (
            pull := re.fullmatch(r"refs/pull/(\d{1,9})/merge", ref)
        ):
            return int(pull[1])
        raise Forbidden(
            f"A {claims.event_name} run of a workflow at {ref} may not use this server.",
            f"Use pull_request, or from the default branch {', '.join(DEFAULT_BRANCH_EVENTS)}.",
        )

    def _key(self, id: str | None) -> jwt.PyJWK:
        with self._lock:
            if key := self._keys.get(id):
                return key
            if self._fetched.get(self._issuer) is False:
                raise Unavailable(
                    f"The keys of {self._issuer} cannot be read.",
                    "Try again, or check github.oidc_issuer.",
                )
        raise jwt.InvalidTokenError("its key is unknown")

    def _download_keys(self) -> dict[str | None, jwt.PyJWK] | None:
        try:
            with httpx.Client(verify=ssl.create_default_context()) as http:
                discovery = http.get(f"{self._issuer}/.well-known/openid-configuration")
                keys = http.get(discovery.raise_for_status().json()["jwks_uri"]).raise_for_status()
            return {key.key_id: key for key in jwt.PyJWKSet.from_json(keys.text).keys}
        except (httpx.HTTPError, jwt.PyJWTError, ValueError, KeyError):
            return None
