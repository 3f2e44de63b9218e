"""The first account of an app that makes one from its variables."""

import re
import secrets
from collections.abc import Collection, Mapping

from previewer.cli.init.gaps import is_placeholder

_PASSWORD = re.compile(r"((?:\w+_)?(?:ADMIN|SUPERUSER|USER))_PASS(?:WORD)?")
_OF_A_SERVER = re.compile(
    r"DB|DATABASE|POSTGRES|PG|SQL|MARIA|MONGO|REDIS|MAIL|SMTP|LDAP|MINIO|TEST"
)
_EMAIL = "admin@example.com"
_DETAILS = {"_EMAIL": _EMAIL, "": _EMAIL, "_USERNAME": "admin", "_USER": "admin", "_NAME": "Admin"}


def first_account(
    names: Collection[str], examples: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """Return the account's variables, and a note that tells reviewers how to log in."""
    for name in names:
        if not (found := _PASSWORD.fullmatch(name)) or _OF_A_SERVER.search(found[1]):
            continue
        values = {
            key: usual if _is_unusable(examples.get(key, "")) else examples[key]
            for end, usual in _DETAILS.items()
            if (key := found[1] + end) in names
        }
        if values:
            # An example's password is the same in every copy of the app. This one has each kind of
            # character that a policy may ask for.
            password = f"Pv1-{secrets.token_hex(8)}"
            note = f"Log in as {next(iter(values.values()))} with the password {password}"
            return values | {name: password}, note
    return {}, ""


def _is_unusable(example: str) -> bool:
    return is_placeholder(example) or not re.fullmatch(r"[\w@.+ -]{1,100}", example)
