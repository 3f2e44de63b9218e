"""Tokens, the audit trail, and the receipts of idempotent requests."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from previewer.server.model.record import Record, Value

TokenKind = Literal["browser", "cli", "share", "maker", "view", "limited"]
Scope = Literal["read", "create", "deploy", "checkpoint", "exec", "egress", "secrets", "remove"]
# The kinds of thing that a person can give a preview, and that its token may be unable to give.
Gift = Literal["upload", "secrets", "variables", "hosts", "shell"]


class TokenLimits(Value):
    """What a limited token is bound to, besides its maker's present rights."""

    name: str
    scopes: tuple[Scope, ...]
    # The ids of the repositories that the token is bound to. Empty if it is not bound to any.
    repositories: tuple[str, ...] = ()
    prefix: str = ""
    machines: int
    isolated: bool = False
    egress: tuple[str, ...] = ()


class Token(Record):
    """A login, a link or a limited token. Only its holder has the secret."""

    kind: TokenKind
    digest: str = Field(repr=False)
    # Who made it: a code host's login, or the admin, together with a mark of that admin token.
    owner: str
    # The preview or checkpoint that a link opens.
    preview_id: str | None = None
    checkpoint_id: str | None = None
    limits: TokenLimits | None = None
    expires_at: datetime


class AuditEntry(Record):
    actor: str
    action: str
    subject: str
    detail: str = ""


class Receipt(Record):
    """A request that had an idempotency key. Its id is a digest of the caller and that key."""

    fingerprint: str
    # The response, encrypted since it may hold a token. None until the request is answered.
    sealed: str | None = Field(default=None, repr=False)
