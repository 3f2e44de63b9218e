"""From a token to its caller, and the making of tokens."""

import hashlib
import hmac
import secrets
from dataclasses import replace
from datetime import timedelta

from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, Forbidden, Unauthorized
from previewer.server.auth.callers import (
    Admin,
    Caller,
    Job,
    Person,
    ShareLinkHolder,
    ViewLinkHolder,
)
from previewer.server.auth.limited import Limited
from previewer.server.auth.preview_sessions import PreviewSessions
from previewer.server.auth.repositories import Repositories
from previewer.server.forges.forge import Forge
from previewer.server.model import Token, TokenKind, TokenLimits, new_id, now
from previewer.server.runloop.threads import Threads
from previewer.server.store import Store
from previewer.server.store.keyfile import read_key

LIFETIMES = {"browser": timedelta(days=7), "cli": timedelta(days=30)}
LINK_LIFETIME = timedelta(days=7)
LONGEST_SHARE = timedelta(days=90)
# The most tokens of one kind and owner. One more login ends the oldest; one more token of another
# kind is refused.
MAX_TOKENS = 200
_MARK_LENGTH = 16


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Identities:
    def __init__(self, settings: Settings, store: Store, forge: Forge | None) -> None:
        self.repositories = Repositories(store, forge)
        self.preview_sessions = PreviewSessions(settings)
        self._store = store
        self._admin = digest_of(read_key(settings.admin_token_file, secrets.token_urlsafe))
        self._jobs = forge.jobs if forge else None
        self._key_fetches = Threads("fetches of the keys of jobs' tokens", 1, each=1)

    async def identify(self, secret: str) -> Caller:
        if self.is_admin_token(secret):
            return Admin()
        if secret.count(".") == 2 and secret.isascii():
            return await self._job(secret)
        return self.holder(self.find(secret))

    def is_admin_token(self, secret: str) -> bool:
        return hmac.compare_digest(digest_of(secret), self._admin)

    def find(self, secret: str) -> Token | None:
        return self._store.tokens.last(digest=digest_of(secret))

    def holder(self, token: Token | None) -> Caller:
        """Return the caller who holds the token. Refuse one that is missing or has ended."""
        if token is None or token.expires_at < now():
            raise _unknown_token()
        if token.owner == self.owner(Admin()):
            owner: Caller = Admin()
        elif token.owner.startswith(Admin.name):
            raise _unknown_token()
        else:
            owner = Person(token.owner, self.repositories)
        if token.limits:
            return Limited(owner, token.limits, token=token)
        if token.checkpoint_id:
            return ViewLinkHolder(token.checkpoint_id, owner, token=token)
        if token.preview_id:
            return ShareLinkHolder(token.preview_id, owner, token=token)
        return replace(owner, token=token)

    def confirm(self, caller: Caller) -> None:
        """Refuse a caller whose token has ended since they were identified."""
        token = caller.token
        if token and (token.expires_at < now() or not self._store.tokens.count(id=token.id)):
            raise _unknown_token()

    def owner(self, caller: Caller) -> str:
        """Return the name under which the caller's tokens are stored.

        The admin's includes a mark of the admin token, so that a new admin token ends the logins
        and share links that the old one made.
        """
        return f"{caller.name} {self._admin[:8]}" if isinstance(caller, Admin) else caller.name

    def issue(
        self,
        caller: Caller,
        kind: TokenKind,
        digest: str,
        preview_id: str | None = None,
        lifetime: timedelta | None = None,
        *,
        browser: str = "",
        checkpoint_id: str | None = None,
        limits: TokenLimits | None = None,
    ) -> Token:
        """Store a new token, given its secret's digest.

        The logins of one `browser` have ids that begin alike, so that they can end together.
        """
        tokens, owner = self._store.tokens, self.owner(caller)
        with self._store.transaction():
            if tokens.count(digest=digest):
                raise Conflict("That login has been approved already.")
            if len(held := tokens.ids(owner=owner, kind=kind)) >= MAX_TOKENS:
                if kind not in LIFETIMES:
                    what = f"{kind} {'tokens' if limits else 'links'}"
                    raise Conflict(f"You have {MAX_TOKENS} {what}.", "Revoke some first.")
                tokens.delete(id=held[0])
            live = (
                each for each in map(tokens.get, held if limits else ()) if each.expires_at > now()
            )
            if limits and any(each.limits and each.limits.name == limits.name for each in live):
                raise Conflict(
                    f"You have a token called {limits.name}.", "Revoke it, or choose another name."
                )
            expires_at = now() + (lifetime or LIFETIMES.get(kind, LINK_LIFETIME))
            return tokens.add(
                Token(
                    id=(_browser_mark(browser) if browser else "") + new_id(),
                    kind=kind,
                    digest=digest,
                    owner=owner,
                    preview_id=preview_id,
                    checkpoint_id=checkpoint_id,
                    limits=limits,
                    expires_at=expires_at,
                )
            )

    def maker_link(self, caller: Caller, preview_id: str) -> tuple[Token, str]:
        """Return a person's one link to a preview, and its secret. Each call renews the link."""
        tokens, secret_of = self._store.tokens, self.preview_sessions.link_secret
        link = Token(
            kind="maker",
            digest="",
            owner=self.owner(caller),
            preview_id=preview_id,
            expires_at=now() + LINK_LIFETIME,
        )
        with self._store.transaction():
            held = tokens.last(kind=link.kind, owner=link.owner, preview_id=preview_id)
            # An expired link stays ended, and so does one that was made under another key.
            if held and held.expires_at > now() and held.digest == digest_of(secret_of(held.id)):
                return tokens.update(held.id, expires_at=link.expires_at), secret_of(held.id)
            tokens.delete(kind=link.kind, owner=link.owner, preview_id=preview_id)
            secret = secret_of(link.id)
            return tokens.add(link.model_copy(update={"digest": digest_of(secret)})), secret

    def is_from(self, login: Token, browser: str) -> bool:
        return login.id.startswith(_browser_mark(browser))

    def log_out(self, login: Token) -> None:
        """End every login of the same browser. Its cookie names only the last of them."""
        tokens = self._store.tokens
        with self._store.transaction():
            for id in tokens.ids(kind="browser"):
                if id[:_MARK_LENGTH] == login.id[:_MARK_LENGTH]:
                    tokens.delete(id=id)

    async def _job(self, secret: str) -> Job:
        if self._jobs is None:
            raise _unknown_token()
        if self._jobs.lacks_key_for(secret):
            await self._key_fetches.run("", self._jobs.fetch_keys)
        claims = self._jobs.verify(secret)
        repository = self._store.repositories.last(id=claims.repository_id)
        repository = repository or await self.repositories.named(
            claims.repository, f"job {claims.repository_id}"
        )
        if repository.id != claims.repository_id:
            raise Forbidden(
                f"This server knows {claims.repository} as a different repository.",
                "If it was deleted and made anew, let it send a webhook first.",
            )
        own_pull = self._jobs.check_workflow(claims, repository)
        await self.repositories.remember(repository)
        return Job(self._store, claims, repository, own_pull)


def _browser_mark(browser: str) -> str:
    return digest_of(f"browser {browser}")[:_MARK_LENGTH]


def _unknown_token() -> Unauthorized:
    return Unauthorized(
        "The token is missing, wrong, expired or revoked.",
        "Run `previewer login`, or set PREVIEWER_TOKEN.",
    )
