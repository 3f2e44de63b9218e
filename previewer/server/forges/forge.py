"""A code host, as the parts that play its roles. What a host lacks is None."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from previewer.common.config.forge import ForgeSettings
from previewer.common.findings import Finding
from previewer.server.forges.events import Webhooks
from previewer.server.forges.jobs import Jobs
from previewer.server.forges.oauth import OAuthLogin
from previewer.server.forges.reader import Reader
from previewer.server.forges.writer import Writer
from previewer.server.model import Repository


@dataclass(frozen=True, kw_only=True)
class Forge:
    settings: ForgeSettings
    webhooks: Webhooks
    reader: Reader
    writer: Callable[[Repository], Writer]
    # None unless the settings have an OAuth client.
    login: OAuthLogin | None
    jobs: Jobs | None
    # The checks of `previewer doctor`, besides that of the credentials.
    examine: Callable[[], Iterator[Finding]]
