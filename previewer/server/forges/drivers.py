"""The choice of the code host's driver."""

from previewer.common.config.settings import Settings
from previewer.server.forges import gitea, github
from previewer.server.forges.forge import Forge


def connect_forge(settings: Settings) -> Forge | None:
    """Return the code host that the settings name, if any. No request is sent."""
    if settings.github:
        return github.connect(settings, settings.github)
    if settings.gitea:
        return gitea.connect(settings, settings.gitea)
    return None
