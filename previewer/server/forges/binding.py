"""The tie between a state folder and its one code host."""

from previewer.common.config.forge import ForgeSettings
from previewer.common.errors import Conflict
from previewer.server.model import CodeHost
from previewer.server.store import Store


def bind_forge(store: Store, settings: ForgeSettings | None) -> None:
    """Record the code host, or refuse one that the database's records do not come from.

    Another host gives the same ids and logins to other repositories and people, who would then get
    these previews and secrets.
    """
    if settings is None:
        return
    with store.transaction():
        known = store.code_hosts.last()
        if known and (store.repositories.count() or store.tokens.count()):
            _check_same(known, settings)
        store.code_hosts.delete()
        store.code_hosts.add(CodeHost(id=settings.table, url=settings.web_url))


def _check_same(known: CodeHost, settings: ForgeSettings) -> None:
    if known.id != settings.table:
        raise Conflict(
            f"The state folder was made with [{known.id}], and cannot serve {settings.title}.",
            f"Set another state_dir, or put [{known.id}] back. Nothing was changed.",
        )
    addresses = (settings.web_url, settings.moved_from or "")
    if known.url and known.url.lower() not in map(str.lower, addresses):
        raise Conflict(
            f"The state folder was made with the {settings.title} at {known.url}, "
            f"and the configuration names {settings.web_url}.",
            f'If that same {settings.title} has moved, set {known.id}.moved_from = "{known.url}". '
            "For another, set another state_dir.",
        )
