"""Hosts that are refused or unknown."""

import re
from collections.abc import Collection

from previewer.common.guest import MAIL_REMEDY, is_mail
from previewer.server.deploy.dump import DUMP_VARIABLE
from previewer.server.deploy.remedies.causes import LOCAL, Causes, Circumstances, subject

causes = Causes()


@causes.add(
    r"previewer blocked mail|\bSMTP\w*(?:Error|Exception|Disconnected)|Net::SMTP\w*(?:Error|Busy)",
    unless="Authentication",
    in_containers=True,
)
def _refused_mail(_: re.Match[str], given: Circumstances) -> str | None:
    hosts = " or ".join([each for each in given.blocked if is_mail(each)][:3])
    return f"The machine may not send mail to {hosts}. {MAIL_REMEDY}" if hosts else None


@causes.add(
    r"(?i:connection reset|could not resolve|failure resolving|failed to fetch|fetch failed)",
    r"(?i:name or service not known|failure in name resolution|no such host|dns error)",
    r"\bE(?:CONNRESET|NOTFOUND|AI_AGAIN)\b|socket (?:hang up|disconnected)|error sending request",
    r"UnknownHostException|SSL_ERROR_SYSCALL|Connection failed|Empty reply from server",
    unless=rf"{LOCAL}(?![\w.])|\.sock\b",
    in_containers=True,
)
def _refused_host(_: re.Match[str], given: Circumstances) -> str | None:
    if hosts := _to_blame(given.private, given):
        return (
            f"The machine may not reach {hosts}, whose address is private. The operator can allow "
            "it with egress.allow_private in the server's configuration."
        )
    if not (hosts := _to_blame([each for each in given.blocked if not is_mail(each)], given)):
        return None
    if given.egress_is_overridden:
        return f"The machine may not reach {hosts}. Add it with `previewer egress`."
    by_dump = DUMP_VARIABLE in given.variables and given.project.egress.allow is None
    why = ", since it has a dump" if by_dump else ""
    return f"The machine may not reach {hosts}{why}. Add it to egress.allow{given.branch}."


def _to_blame(hosts: Collection[str], given: Circumstances) -> str:
    """Return in words up to three refused hosts that the output or a command names.

    Many tools try to report their use to some host, and do not mind a refusal.
    """
    named = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", f"{given.output}\n{given.commands}".lower()))
    return " or ".join([host for host in hosts if host.partition(":")[0] in named][:3])


@causes.add(
    r"(?:ENOTFOUND|EAI_AGAIN|Could not resolve host:|translate host name) \"?([\w.-]{1,253})",
    r"Failed to resolve '([\w.-]{1,253})'",
)
def _unknown_host(match: re.Match[str], _: Circumstances) -> str:
    if "." not in (host := subject(match)):
        return f"There is no host called {host}. The machine's own services are at 127.0.0.1."
    return (
        f"The server cannot find {host}. Check the name, or ask the operator if it can be reached."
    )
