"""The previews' domains, as `doctor` checks them and a certificate covers them."""

from cryptography import x509

from previewer.common.config.addresses import is_local
from previewer.common.config.domains import fork_domain_fault, fork_domain_remedy
from previewer.common.config.settings import Settings
from previewer.common.findings import Finding


def domains_of(settings: Settings) -> list[str]:
    return list(dict.fromkeys(map(settings.domain, (False, True))))


def examine_forks(settings: Settings) -> Finding:
    """Check the domain for forks' previews.

    Only a domain that is named and protects nothing fails, since a server may have no forks.
    """
    domain, remedy = settings.domain(isolated=True), fork_domain_remedy(settings)
    if fault := fork_domain_fault(settings):
        if settings.isolated_domain:
            return Finding("forks", "fail", f"they get no preview, as {fault}", remedy)
        if settings.forge:
            return Finding("forks", "warn", f"they get no preview, as {fault}", remedy)
        return Finding("forks", "ok", "without a code host there are none")
    if is_local(domain):
        return Finding("forks", "ok", "localhost needs no domain for them")
    if domain == settings.preview_domain:
        return Finding("forks", "ok", f"they share {domain} and its cookies, as you have chosen")
    return Finding("forks", "ok", f"they have {domain} to themselves")


def with_own_certificate(settings: Settings) -> list[str]:
    """Return the domains that tls.certificate_file serves.

    The domain for forks is among them only if the certificate covers it.
    """
    if not (file := settings.tls.certificate_file):
        return []
    try:
        extensions = x509.load_pem_x509_certificates(file.read_bytes())[0].extensions
        alternatives = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = {each.lower() for each in alternatives.get_values_for_type(x509.DNSName)}
    except (OSError, ValueError, x509.ExtensionNotFound):
        names = set()
    return [
        each
        for each in domains_of(settings)
        if each == settings.preview_domain or f"*.{each}" in names
    ]
