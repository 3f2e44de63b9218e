"""A known password's hash, in each of the forms that frameworks store."""

import base64
import hashlib

import bcrypt
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

_ITERATIONS = 600_000


def hashes_of(password: str, key: bytes) -> dict[str, str]:
    """Return the hashes by their prefixes. The salt comes from the key, so they never change."""
    secret, salt = password.encode(), hashlib.sha256(b"salt" + key).hexdigest()[:22]
    # The last character of bcrypt's salt holds only two bits.
    setting = f"$2b$10${salt[:21]}.".encode()
    crypted = bcrypt.hashpw(secret, setting).decode()
    prehashed = bcrypt.hashpw(hashlib.sha256(secret).hexdigest().encode(), setting).decode()
    pbkdf2 = hashlib.pbkdf2_hmac("sha256", secret, salt.encode(), _ITERATIONS)
    scrypt = hashlib.scrypt(secret, salt=salt.encode(), n=2**15, r=8, p=1, maxmem=2**26)
    derived = Argon2id(
        salt=salt.encode(), length=32, iterations=2, lanes=1, memory_cost=19456
    ).derive(secret)
    argon2 = f"$argon2id$v=19$m=19456,t=2,p=1${_unpadded(salt.encode())}${_unpadded(derived)}"
    return {
        **{f"$2{each}$": f"$2{each}${crypted[4:]}" for each in "aby"},
        "$argon2": argon2,
        # Django's.
        "pbkdf2_sha256$": f"pbkdf2_sha256${_ITERATIONS}${salt}${base64.b64encode(pbkdf2).decode()}",
        "argon2$": f"argon2{argon2}",
        "bcrypt_sha256$": f"bcrypt_sha256${prehashed}",
        # Werkzeug's.
        "pbkdf2:": f"pbkdf2:sha256:{_ITERATIONS}${salt}${pbkdf2.hex()}",
        "scrypt:": f"scrypt:32768:8:1${salt}${scrypt.hex()}",
    }


def _unpadded(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")
