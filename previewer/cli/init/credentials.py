"""Recognising the values that would let a preview into a real server or account."""

import ipaddress
import re

from previewer.cli.init.gaps import is_placeholder
from previewer.cli.init.variables import Variable

_URL = re.compile(r"([A-Za-z][\w+:]{0,40})://(?:([^/\s]*)@)?([\w.-]+)")
_SERVER = re.compile(
    r"(^|_)(DB|DATABASE|POSTGRES(QL)?|PG|MYSQL|MARIADB|SQL|MONGO(DB)?|REDIS|RABBITMQ|AMQP|BROKER"
    r"|ELASTIC\w*|LDAP|SMTP|E?MAIL)_?(HOST(NAME|S)?|SERVER|ADDR(ESS)?)$"
)
_NOT_ON_THE_INTERNET = re.compile(
    r"^[^.]*$|(^|\.)(example(\.\w+)?|localhost|test|invalid|docker\.internal)$"
)
_CREDENTIAL = re.compile(r"(^|_)(KEY(_ID)?|TOKEN|SECRET|SALT|PASS(WORD)?|CREDENTIALS?)$")
_ISSUED = re.compile(r"([sr]k_live_|sk-|AKIA|gh[pos]_|github_pat_|glpat-|xox[bp]-|SG\.|AIza).{12}")
_OWN = re.compile(r"SECRET|SALT|ENCRYPT|SIGNING|MASTER|ADMIN|INTERNAL")
_OF_AN_ACCOUNT = re.compile(r"API|CLIENT|ACCESS_KEY|CONSUMER|WEBHOOK")


def is_real(variable: Variable) -> bool:
    """Whether the value is a server elsewhere, or a credential that is no mere example."""
    name, value = variable.name.upper(), variable.example
    if is_placeholder(value):
        return False
    if url := _URL.match(value):
        # A plain web address is a link, or a public API.
        is_web = url[1].lower() in ("http", "https", "ws", "wss")
        return _is_outside(url[3]) and bool(url[2] or not is_web or "WEBHOOK" in name)
    if _SERVER.search(name):
        return _is_outside(value.partition(":")[0])
    looks_generated = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])(?![./~])\S{16,}", value)
    is_credential = _CREDENTIAL.search(name) and "PUBLI" not in name and not variable.is_example
    return bool(_ISSUED.match(value) or (is_credential and looks_generated))


def is_own_key(variable: Variable) -> bool:
    """Whether the app chooses this credential itself, so that any other value would do."""
    name = variable.name.upper()
    is_issued = _OF_AN_ACCOUNT.search(name) or _ISSUED.match(variable.example)
    is_key = _CREDENTIAL.search(name) and _OWN.search(name)
    return bool(is_key and not is_issued)


def _is_outside(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return not _NOT_ON_THE_INTERNET.search(host.lower())
    return not (address.is_loopback or address.is_unspecified)
