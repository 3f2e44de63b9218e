"""A certificate authority. The fleet has one, and an installation has another for its guests."""

import base64
import hashlib
import ipaddress
import os
import ssl
from datetime import UTC, datetime, timedelta
from functools import cached_property

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=20 * 365)
_PEM = serialization.Encoding.PEM


class CertificateAuthority:
    """An issuer of certificates, each as one PEM text with its key and the CA's certificate."""

    def __init__(self, pem: str) -> None:
        """Load the authority. Raise ValueError unless the text is as `new_authority` makes it."""
        key = serialization.load_pem_private_key(pem.encode(), None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("its key is of another kind")
        self.pem = pem
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(pem.encode())

    @property
    def certificate(self) -> str:
        """The authority's own certificate as PEM, without its key."""
        return self._certificate.public_bytes(_PEM).decode()

    @cached_property
    def fingerprint(self) -> str:
        return self._certificate.fingerprint(hashes.SHA256()).hex()

    @property
    def public_key_pin(self) -> str:
        """The hash of its public key, in the form of RFC 7469."""
        info = serialization.PublicFormat.SubjectPublicKeyInfo
        key = self._key.public_key().public_bytes(serialization.Encoding.DER, info)
        return base64.b64encode(hashlib.sha256(key).digest()).decode()

    def issue_to_client(self, name: str) -> str:
        return self._issue(name, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def issue_to_server(self, name: str, *hosts: str) -> str:
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue(name, usage, x509.SubjectAlternativeName(map(_alternative_name, hosts)))

    def server_context(self, *hosts: str) -> ssl.SSLContext:
        """Return the context of an HTTP/1.1 server with a new certificate for these hosts."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # OpenSSL reads keys only from files, and this one is on no disk.
        with os.fdopen(os.memfd_create("key"), "w") as file:
            print(self.issue_to_server("previewer", *hosts), file=file, flush=True)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _issue(self, name: str, *extensions: x509.ExtensionType) -> str:
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        own = _certify(key, _name(name), self._key, self._certificate.subject, issuer, *extensions)
        return own + self.certificate


def new_authority(name: str) -> str:
    """Return a new key and its self-signed certificate, as one PEM text."""
    key, own = ec.generate_private_key(ec.SECP256R1()), _name(name)
    only_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return _certify(key, own, key, own, x509.BasicConstraints(True, 0), only_certificates)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certify(
    key: ec.EllipticCurvePrivateKey,
    name: x509.Name,
    signer: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    *extensions: x509.ExtensionType,
) -> str:
    start = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, name, key.public_key(), x509.random_serial_number(), start, start + LIFETIME
    )
    for each in (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), *extensions):
        builder = builder.add_extension(
            each, isinstance(each, x509.BasicConstraints | x509.KeyUsage)
        )
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (private + builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)).decode()
