"""The table `[gitea]` of the server's configuration."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from previewer.common.config.addresses import Url
from previewer.common.config.document import matching
from previewer.common.config.forge import ForgeSettings
from previewer.common.config.values import Trimmed

# An entry that matches nobody would leave its bot trusted.
AccountPattern = Annotated[
    Trimmed,
    matching(r"[A-Za-z0-9_.*?-]+", 'must be one account\'s name, such as "ci" or "renovate*"'),
]


class GiteaSettings(ForgeSettings):
    table = "gitea"
    title = "Gitea"
    pull_path = "pulls"
    file_path = "src/commit"

    url: Url = Field(description="Gitea's address, as in its `ROOT_URL`.")
    bots: tuple[AccountPattern, ...] = Field(
        default=("renovate*", "dependabot*", "*-bot", "*_bot"),
        max_length=100,
        description="The accounts that are bots, in any letter case. Gitea does not mark them.",
    )

    @property
    def web_url(self) -> str:
        return self.url.removesuffix("/api/v1")

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if not self.token:
            raise ValueError("needs token, token_file or PREVIEWER_GITEA_TOKEN")
        return self.checked()
