"""What an account may do to a repository's code, put together from three of Gitea's answers.

Gitea's own answer leaves out a team that has a level for each part of the repository, as most
teams do. An older team counts in it, although it may cover only the wiki.
"""

import logging
from contextlib import suppress
from urllib.parse import quote

from previewer.common.errors import Invalid, NotFound, Unauthorized
from previewer.server.forges.gitea import schemas
from previewer.server.forges.gitea.api import Api
from previewer.server.forges.reader import Permission

log = logging.getLogger(__name__)

_LEVELS: tuple[Permission, ...] = ("none", "read", "write")


def permission_of(api: Api, repo: schemas.Repo, login: str) -> Permission:
    """Return the account's permission. Whatever Gitea refuses to tell counts as none."""
    name = quote(login, safe="")
    try:
        told = api.get(f"{repo.path}/collaborators/{name}/permission", schemas.Permission)
    except NotFound:
        return "none"
    except Unauthorized as error:
        log.warning("a permission cannot be read, and counts as none", extra={"why": str(error)})
        return "none"
    if told.user.prohibit_login:
        return "none"
    if told.permission in ("admin", "owner") or not (teams := teams_of(api, repo)):
        return _level(told.permission)
    joined = [team for team in teams if _has_member(api, team, name)]
    levels = [_level((team.units_map or {}).get("repo.code")) for team in joined]
    if api.exists(f"{repo.path}/collaborators/{name}"):
        # A collaborator can at least read. More than that may be an older team's.
        unsure = any(team.permission == "write" for team in joined)
        levels.append("read" if unsure else _level(told.permission))
    elif not repo.private and told.permission != "none":
        levels.append("read")
    return max(levels, key=_LEVELS.index, default="none")


def teams_of(api: Api, repo: schemas.Repo) -> list[schemas.Team]:
    """Return the repository's teams, besides the admins'. A person's repository has none."""
    with suppress(Invalid):
        teams = api.get(f"{repo.path}/teams", list[schemas.Team])
        return [each for each in teams if each.permission not in ("admin", "owner")]
    return []


def _has_member(api: Api, team: schemas.Team, name: str) -> bool:
    # Gitea tells this only to the team's members and the organisation's owners.
    with suppress(Unauthorized):
        return api.exists(f"/teams/{team.id}/members/{name}")
    return False


def _level(told: str | None) -> Permission:
    if told in ("write", "admin", "owner"):
        return "write"
    return "read" if told == "read" else "none"
