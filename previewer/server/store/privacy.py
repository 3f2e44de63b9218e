"""A workload's privacy, derived from its records and the server's settings."""

from previewer.common.config.settings import Settings
from previewer.server import policy
from previewer.server.model import Base, Holdings, Preview, Workload
from previewer.server.store import Store
from previewer.server.store.rules import rules_of, secrets_of


def privacy_of(settings: Settings, store: Store, owner: Workload) -> policy.Privacy:
    rules, due = rules_of(store, owner.origin), due_to(settings, store, owner)
    return policy.privacy(owner, rules, due, on_loopback=settings.is_on_loopback)


def private_by_default(settings: Settings, store: Store) -> list[str]:
    """Return the names of the previews that are private although no rule asks for that."""
    previews = store.previews.all(removed_at=None)
    reasons = {each.name: privacy_of(settings, store, each).reason for each in previews}
    return [name for name, reason in reasons.items() if reason and not policy.is_rule(reason)]


def due_to(settings: Settings, store: Store, owner: Workload) -> Holdings:
    """Return what the owner's next deploy, restart or default-branch view would be given."""
    dump = _gets_dump(settings, store, owner)
    return policy.holdings_in(owner, secrets_of(store, owner), dump=dump)


def contents_of(settings: Settings, store: Store, owner: Workload) -> Holdings:
    """Return the holdings that the owner has been given, together with those that it is due.

    What is due counts already, since a view of the default branch gets it before the next deploy
    does.
    """
    return owner.holds | due_to(settings, store, owner)


def has_sensitive_logins(settings: Settings, store: Store, preview: Preview) -> bool:
    """Whether a login may lead to a dump or a secret, even to the use of one that stays outside."""
    return bool(contents_of(settings, store, preview) or secrets_of(store, preview))


def logins_are_open(settings: Settings, store: Store, preview: Preview) -> bool:
    """Whether anyone who reaches the preview may use its logins."""
    # No stranger reaches a server on loopback.
    is_guarded = has_sensitive_logins(settings, store, preview) and not settings.is_on_loopback
    return not (is_guarded or privacy_of(settings, store, preview).is_private)


def viewable_base(settings: Settings, store: Store, preview: Preview) -> Base | None:
    """Return the base that may be shown beside the preview as its default branch, if any."""
    if preview.spec.closed_at or not preview.uses_bases:
        return None
    base = store.bases.last(origin=preview.origin, isolated=preview.isolated)
    # A base with a secret that was since removed must not be shown beside a public preview.
    more = base.holds - preview.holds if base else frozenset()
    return None if more and not more <= due_to(settings, store, preview) else base


def has_dump(settings: Settings, store: Store, owner: Workload) -> bool:
    # A builder starts each time from an image, or from a base that has only what it is due.
    kept = isinstance(owner, Preview) and "dump" in owner.holds
    return kept or _gets_dump(settings, store, owner)


def _gets_dump(settings: Settings, store: Store, owner: Workload) -> bool:
    repository = store.repository_of(owner.origin) if settings.dumps else None
    if not (repository and settings.dump_for(repository.full_name)):
        return False
    return policy.gets_secrets(owner, rules_of(store, owner.origin))
