"""The variables that give a person a way in: a first account, or an open sign-up page."""

import re
import secrets
from collections.abc import Collection, Mapping, Sequence

from previewer.cli.init.gaps import is_placeholder

_PASSWORD = re.compile(r"((?:\w+_)?(?:ADMIN|SUPERUSER|USER))_PASS(?:WORD)?")
_ONLY_PASSWORD = re.compile(r"((ADMIN|APP|LOGIN)_)?PASSWORD")
_OF_A_SERVER = re.compile(
    r"DB|DATABASE|POSTGRES|PG|SQL|MARIA|MONGO|REDIS|MAIL|SMTP|LDAP|MINIO|TEST"
)
EMAIL = "admin@example.com"
_LOGINS = {"_EMAIL": EMAIL, "": EMAIL, "_USERNAME": "admin", "_USER": "admin", "_LOGIN": "admin"}
_SIGN_UP = re.compile(r"(^|_)(SIGN_?UPS?|REGISTRATIONS?|REGISTER|NEW_(ACCOUNTS|USERS))(_|$)")
_OTHER_SIGN_UP = re.compile(
    r"OIDC|OAUTH|SSO|SAML|LDAP|SOCIAL|CAPTCHA|MAIL|VERIF|CONFIRM|APPROV|INVIT"
)
_OPPOSITES = {"true": "false", "True": "False", "1": "0", "yes": "no", "on": "off"}


def first_account(
    names: Collection[str], examples: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """Return the account's variables, and a note that tells reviewers how to log in."""
    for name in sorted(names, key=lambda each: not re.search("ADMIN|SUPERUSER", each)):
        if not (found := _PASSWORD.fullmatch(name)) or _OF_A_SERVER.search(found[1]):
            continue
        values = {
            key: usual if _is_unusable(examples.get(key, "")) else examples[key]
            for end, usual in (_LOGINS | {"_NAME": "Admin"}).items()
            if (key := found[1] + end) in names
        }
        if values:
            users = [value for key, value in values.items() if key != f"{found[1]}_NAME"]
            password = new_password()
            return values | {name: password}, note(users or [*values.values()], password)
    # An app for one person has a password and no user. One that is empty may be meant as a hash.
    for name in filter(_ONLY_PASSWORD.fullmatch, examples):
        user = name.removesuffix("PASSWORD")
        is_a_servers = any(f"{user}{each}" in examples for each in ("USER", "USERNAME", "EMAIL"))
        if examples[name] and not (is_a_servers or re.search("[$:]", examples[name])):
            password = new_password()
            return {name: password}, note([], password)
    return {}, ""


def new_password() -> str:
    """Return a password with each kind of character that a policy may ask for.

    An example's password would be the same in every copy of the app.
    """
    return f"Pv1-{secrets.token_hex(8)}"


def note(users: Sequence[str], password: str) -> str:
    who = f" as {' or '.join(dict.fromkeys(users))}" if users else ""
    return f"Log in{who} with the password {password}"


def open_sign_up(examples: Mapping[str, str]) -> dict[str, str]:
    """Return the switches that close the app's sign-up page, each set to open it."""
    opened = {}
    for name, example in examples.items():
        if not _SIGN_UP.search(name) or _OTHER_SIGN_UP.search(name):
            continue
        if re.search("DISABLE|DISALLOW|CLOSED", name):
            opened[name] = _OPPOSITES.get(example)
        elif re.search("ENABLE|ALLOW|OPEN", name):
            opened[name] = next((on for on, off in _OPPOSITES.items() if off == example), None)
    return {name: value for name, value in opened.items() if value}


def _is_unusable(example: str) -> bool:
    return is_placeholder(example) or not re.fullmatch(r"[\w@.+ -]{1,100}", example)
