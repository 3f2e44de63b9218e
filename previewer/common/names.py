"""Names of previews, their processes' hosts and their checkpoints."""

import hashlib
import re
from typing import TYPE_CHECKING

from previewer.common.errors import Invalid

if TYPE_CHECKING:  # `--help` imports this file, and must not wait for pydantic
    from previewer.common.config.project import Project

# This leaves room in a 63-character label for the separator and a process's name.
MAX_NAME = 40
# No preview's name holds two hyphens in a row, so a process's label is never another preview's.
SEPARATOR = "--"
# Only the label of a view's host has three hyphens in a row.
VIEW_SEPARATOR = "---"
# Each of previewer's cookies has this prefix, after any `__Host-`. No app may set or see one.
COOKIE_PREFIX = "previewer-"
# A test copy's token begins so, and a preview refuses any request that has one.
COPY_TOKEN_PREFIX = "test-copy-"
# No code host's login has parentheses.
ADMIN_NAME = "(admin)"
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
# Only the name of a branch's preview ends so. A pull request's ends in `-pr-` and its number.
_BRANCH_ENDING = re.compile(r"-br-[0-9a-f]{8}\Z")


def check_name(name: str) -> str:
    if len(name) > MAX_NAME or not _NAME.fullmatch(name):
        raise Invalid(
            f"{name[:80]!r} cannot be a preview's name.",
            f"Use up to {MAX_NAME} lower-case letters, digits and single hyphens, "
            f"such as {slug(name)!r}.",
        )
    if _BRANCH_ENDING.search(name):
        raise Invalid(
            f"{name} ends as the name of a branch's preview does, and is kept for one.",
            "Choose another name.",
        )
    return name


def check_checkpoint_name(name: str) -> str:
    if not re.fullmatch(rf"[a-z0-9][a-z0-9._-]{{0,{MAX_NAME - 1}}}", name):
        raise Invalid(
            f"{name[:80]!r} cannot be a checkpoint's name.",
            f"Use up to {MAX_NAME} letters, digits, dots, hyphens and underscores, "
            f"such as {slug(name)!r}.",
        )
    return name


def slug(text: str, length: int = MAX_NAME) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:length].strip("-") or "preview"


def pull_request_name(full_name: str, number: int, *, distinct: bool = False) -> str:
    """Return the name of a pull request's preview, such as `shop-pr-12`.

    A name that is shortened, or must be distinct, also has a hash of the repository's full name.
    """
    stem, suffix = slug(full_name.partition("/")[2], length=100), f"-pr-{number}"
    if distinct or len(stem + suffix) > MAX_NAME:
        suffix = f"-{hashlib.sha256(full_name.lower().encode()).hexdigest()[:6]}{suffix}"
    return slug(stem, MAX_NAME - len(suffix)) + suffix


def branch_name(full_name: str, key: str, branch: str) -> str:
    """Return the name of a branch's preview, such as `shop-main-br-0c1d2e3f`.

    It ends in a hash of the key, since many repositories and branches can have the same slugs.
    """
    suffix = f"-br-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    room = MAX_NAME - len(suffix)
    own = slug(branch, room - 9)
    return f"{slug(full_name.partition('/')[2], room - len(own) - 1)}-{own}{suffix}"


def process_label(name: str, project: "Project", process: str) -> str:
    """Return a process's host label. The main process and those with a path use the preview's."""
    if process == project.main_process or project.endpoints[process].path:
        return name
    return f"{name}{SEPARATOR}{process.replace('_', '-')}"


def builder_name(origin: str, isolated: bool) -> str:
    """Return the name of a base's builder.

    No preview can have it, and no request is routed to it.
    """
    digest = hashlib.sha256(origin.encode()).hexdigest()[:10]
    return f"{'isolated-' if isolated else ''}base{SEPARATOR}{digest}"


def is_builder_name(name: str) -> bool:
    return bool(re.fullmatch(rf"(isolated-)?base{SEPARATOR}[0-9a-f]+", name.strip().lower()))


def scheme_for(host_header: str | None, public_scheme: str) -> str:
    """Return the scheme that an app is told: `http` if its Host is localhost, else the public one.

    An app on localhost expects plain HTTP, whichever forwarding headers it trusts.
    """
    local = re.fullmatch(r"(localhost|127\.0\.0\.1)(:\d+)?", host_header or "", re.IGNORECASE)
    return "http" if local else public_scheme


def url_variable(process: str) -> str:
    return f"PREVIEW_URL_{process.upper().replace('-', '_')}"
