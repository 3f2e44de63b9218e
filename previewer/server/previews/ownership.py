"""The rules by which a limited token loses a preview that it made.

A *gift* is an upload, a secret, a variable, a host or a shell that the preview is given.

The token's code runs there, so it could read whatever the preview is given. No other token reaches
that preview, and so a gift that the token could not have made is a person's. The loss is for good,
since memory and checkpoints keep what was given.
"""

from collections.abc import Callable, Iterable

from previewer.common.errors import Forbidden
from previewer.server import policy
from previewer.server.model import Gift, Preview, SecretTarget, TokenLimits
from previewer.server.previews import spec
from previewer.server.store import Store

_WORDS: dict[Gift, str] = {
    "upload": "someone else uploaded to it",
    "secrets": "someone gave it a secret that the token could not set",
    "variables": "someone gave it variables, which takes the scope exec",
    "hosts": "someone let it reach hosts outside the token's list",
    "shell": "someone opened a shell in it, which takes the scope exec",
}


def why_lost(gift: Gift) -> str:
    return _WORDS[gift]


def check_kept(preview: Preview, token_id: str) -> None:
    """Refuse the token that has lost this preview, and say why."""
    if preview.token_lost and preview.token_id == token_id:
        raise Forbidden(
            f"This token has lost {preview.name}, because {why_lost(preview.token_lost)}.",
            "Make a preview with another name, or ask the token's maker to remove this one.",
        )


def note_upload(store: Store, id: str, token_id: str | None) -> None:
    _note(store, id, "upload", lambda _: token_id == store.previews.get(id).token_id)


def note_copy(store: Store, original: Preview, copy: Preview) -> None:
    """Bar a token from someone else's copy of its preview."""
    barred = frozenset(filter(None, {*original.barred_tokens, original.token_id}))
    store.previews.update(copy.id, barred_tokens=barred - {copy.token_id})


def note_secrets(store: Store, id: str, target: SecretTarget | None) -> None:
    def could(limits: TokenLimits) -> bool:
        rest = _allows(limits, target.hosts) if target else "exec" in limits.scopes
        return "secrets" in limits.scopes and rest

    _note(store, id, "secrets", could)


def note_variables(store: Store, id: str) -> None:
    _note(store, id, "variables", lambda limits: "exec" in limits.scopes)


def note_shell(store: Store, id: str) -> None:
    """Record that a shell was opened, which is how a person's files and data get into a machine."""
    _note(store, id, "shell", lambda limits: "exec" in limits.scopes)


def note_egress(store: Store, id: str, hosts: tuple[str, ...] | None, had: Iterable[str]) -> None:
    """Record a new egress override. With None the project decides, and may allow every host."""
    wanted = policy.PUBLIC if hosts is None else hosts
    _note(store, id, "hosts", lambda limits: _allows(limits, wanted, had))


def _allows(limits: TokenLimits, hosts: Iterable[str], had: Iterable[str] = ()) -> bool:
    allowed = (*limits.egress, *had)
    return all(policy.is_within(each, allowed) for each in hosts)


def _note(store: Store, id: str, gift: Gift, could: Callable[[TokenLimits], bool]) -> None:
    """Take the preview from its token, unless the token `could` have made the gift itself.

    Call this in the gift's transaction, so that a refused gift takes nothing away.
    """
    with store.transaction():
        held_by = store.previews.get(id).held_by
        token = store.tokens.last(id=held_by) if held_by else None
        if token and token.limits and not could(token.limits):
            # The token's `--public` would let it read the gift as a visitor.
            wanted = spec.published(store.previews.get(id).spec, None)
            store.previews.update(id, token_lost=gift, spec=wanted)
