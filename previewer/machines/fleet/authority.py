"""The fleet's own certificate authority. A node's certificate cannot command another node."""

import ipaddress
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from previewer.errors import Invalid
from previewer.model import now
from previewer.store.keyfile import read_key

LIFETIME = timedelta(days=20 * 365)
_NAME = x509.Name.from_rfc4514_string("CN=previewer fleet")


class Authority:
    """What it issues is one file: a key, its certificate, and the authority's."""

    def __init__(self, file: Path) -> None:
        try:
            text = read_key(file, _new_authority).encode()
            key = serialization.load_pem_private_key(text, None)
            self._certificate = x509.load_pem_x509_certificate(text)
        except (OSError, ValueError) as error:
            raise Invalid(
                f"{file} cannot be used: {error}.", "Check fleet.authority_file."
            ) from error
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key

    def for_server(self) -> str:
        return self._issue("server", x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def for_node(self, host: str) -> str:
        try:
            name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue("node", usage, x509.SubjectAlternativeName([name]))

    def _issue(self, role: str, *extensions: x509.ExtensionType) -> str:
        key, name = (
            ec.generate_private_key(ec.SECP256R1()),
            x509.Name.from_rfc4514_string(f"CN={role}"),
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        own = _certify(key, name, self._key, issuer, *extensions)
        return own + self._certificate.public_bytes(serialization.Encoding.PEM).decode()


def _new_authority() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    only_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return _certify(key, _NAME, key, x509.BasicConstraints(True, 0), only_certificates)


def _certify(
    key: ec.EllipticCurvePrivateKey,
    name: x509.Name,
    signer: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> str:
    start = now() - timedelta(days=1)
    builder = x509.CertificateBuilder(
        _NAME,
        name,
        key.public_key(),
        x509.random_serial_number(),
        start.replace(tzinfo=None),
        (start + LIFETIME).replace(tzinfo=None),
    )
    for each in (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), *extensions):
        builder = builder.add_extension(
            each, isinstance(each, x509.BasicConstraints | x509.KeyUsage)
        )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (private + builder.sign(signer, hashes.SHA256()).public_bytes(pem)).decode()
