"""What `previewer doctor` asks Gitea about the token, its account's rights and the webhooks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from previewer.common.config.gitea import GiteaSettings
from previewer.common.errors import NotFound, Unauthorized
from previewer.common.findings import Finding
from previewer.server.forges.gitea import schemas
from previewer.server.forges.gitea.api import SCOPES, Api
from previewer.server.forges.gitea.events import EVENTS
from previewer.server.forges.gitea.installation import hooks_at, served_repositories
from previewer.server.forges.gitea.permissions import teams_of

MAX_EXAMINED = 20
DELIVERIES = (
    "Gitea shows whether they arrive only on the webhook's page, and sends none to a private "
    "address unless its webhook.ALLOWED_HOST_LIST allows that"
)


def examine(api: Api, settings: GiteaSettings, server_url: str) -> Iterator[Finding]:
    if not (served := served_repositories(api, settings)):
        remedy = "Make the account an owner of the organisation, or an admin of each repository."
        yield Finding("permissions", "warn", "the account has no repository that matches", remedy)
        return
    repos = served[:MAX_EXAMINED]
    which = f"{len(repos)} of {len(served)} repositories"
    yield _rights(api, repos, which)
    if not settings.polls:
        yield _webhooks(api, repos, server_url, which)
    if not settings.client_id:
        remedy = "Run `previewer setup --forge gitea`, or set gitea.client_id and its secret."
        yield Finding("login", "warn", "nobody can log in through Gitea", remedy)


def _rights(api: Api, repos: Sequence[schemas.Repo], which: str) -> Finding:
    if lacking := [
        each.full_name for each in repos if not (each.permissions and each.permissions.admin)
    ]:
        detail = f"the account is no admin of {', '.join(lacking)}, so nobody has permission there"
        return Finding("permissions", "fail", detail, "Make it an admin of each repository.")
    if scopes := _lacking_scopes(api, repos[0]):
        remedy = f"Make a token with the scopes {', '.join(SCOPES)}."
        return Finding("permissions", "fail", f"the token lacks {', '.join(scopes)}", remedy)
    teams = {team.id: team.name for each in repos for team in teams_of(api, each)}
    if hidden := [name for id, name in teams.items() if not _shows_members(api, id)]:
        detail = f"Gitea hides who is in {', '.join(hidden)}, so those teams grant no permission"
        remedy = "Add the account to the organisation's Owners, or to each of those teams."
        return Finding("permissions", "fail", detail, remedy)
    return Finding("permissions", "ok", f"the account can tell who may write in {which}")


def _lacking_scopes(api: Api, repo: schemas.Repo) -> list[str]:
    """Name the token's missing scopes. Each request names the id 0, which nothing has."""
    probes = {
        "write:repository": ("PATCH", f"{repo.path}/hooks/0"),
        "write:issue": ("PATCH", f"{repo.path}/issues/comments/0"),
        "read:organization": ("GET", "/teams/0"),
    }
    lacking = []
    for scope, (method, path) in probes.items():
        try:
            with suppress(NotFound):
                api.write(method, path, object, {"body": "-"} if method == "PATCH" else None)
        except Unauthorized as error:
            lacking += [scope] if "scope" in error.message else []
    return lacking


def _shows_members(api: Api, team_id: int) -> bool:
    with suppress(Unauthorized):
        return api.exists(f"/teams/{team_id}/members")
    return False


def _webhooks(api: Api, repos: Sequence[schemas.Repo], server_url: str, which: str) -> Finding:
    remedy = "Run `previewer setup --forge gitea` again."
    for repo in repos:
        places = (repo.path, f"/orgs/{repo.full_name.partition('/')[0]}")
        hooks = [each for place in places for each in hooks_at(api, place, server_url)]
        if not (hooks := [each for each in hooks if each.active]):
            # It may have one of the site's, or of an organisation that the account does not own.
            detail = f"no active webhook of {repo.full_name} is seen to lead to this server"
            return Finding("webhooks", "warn", detail, remedy)
        sent = {event for each in hooks for event in each.events or ()}
        if lacking := [name for event, name in EVENTS.items() if event not in sent]:
            detail = f"the webhook of {repo.full_name} lacks the events {', '.join(lacking)}"
            return Finding("webhooks", "fail", detail, remedy)
    return Finding("webhooks", "ok", f"they are set up for {which}. {DELIVERIES}")
