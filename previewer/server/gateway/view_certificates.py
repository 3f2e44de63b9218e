"""How many certificates the hosts of views and test copies may get, where each needs its own."""

from collections.abc import Iterable
from datetime import timedelta

from previewer.common.config.settings import Settings
from previewer.server.model import Preview, now
from previewer.server.store import Store

# Let's Encrypt issues 50 certificates for a domain in this time.
WEEK = timedelta(days=7)
# Views get no more of them than this, and none of the last few, which are for previews.
VIEW_CERTIFICATES, ALL_CERTIFICATES = 15, 40
STRANGERS_CERTIFICATES = 8


def name_pool(settings: Settings, store: Store, preview: Preview) -> str | None:
    """Return the pool within which names pass on, or None if a new name costs no certificate.

    Caddy asks for a certificate only if it has no wildcard.
    """
    tls = settings.tls
    if tls.dns or (tls.certificate_file and not preview.isolated):
        return None
    if not store.certificates.count(domain=settings.domain(preview.isolated)):
        return None
    # A limited token's code is not its maker's, although they can share an origin.
    return preview.id if preview.isolated or preview.held_by else preview.origin


def certificates_left(store: Store, domain: str, *, for_stranger: bool) -> int:
    """Return how many more certificates such hosts may get now."""
    most = STRANGERS_CERTIFICATES if for_stranger else VIEW_CERTIFICATES
    issued = store.certificates.all(domain=domain)
    recent = [each.for_view for each in issued if each.created_at > now() - WEEK]
    return max(0, min(most - sum(recent), ALL_CERTIFICATES - len(recent)))


def lacking_certificates(store: Store, labels: Iterable[str], domain: str) -> int:
    return sum(not store.certificates.count(id=f"{each}.{domain}") for each in labels)
