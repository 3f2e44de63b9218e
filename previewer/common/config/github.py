"""The table `[github]` of the server's configuration."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from previewer.common.config.addresses import Url
from previewer.common.config.document import Section
from previewer.common.config.files import LocalPath
from previewer.common.config.forge import ForgeSettings
from previewer.common.config.values import Trimmed


def web_url_of(api_url: str) -> str:
    return api_url.removesuffix("/api/v3").replace("://api.", "://", 1)


class _Endpoint(Section):
    """The keys that must come before the secrets, whose validator sees only those above it."""

    api_url: Url = Field(
        default="https://api.github.com",
        description="GitHub's API. For Enterprise Server, `https://HOST/api/v3`, and for "
        "GHE.com, `https://api.SUBDOMAIN.ghe.com`.",
    )
    app_id: Annotated[StrictInt, Field(ge=1)] | None = Field(
        default=None, description="The GitHub App's id."
    )
    private_key_file: LocalPath | None = Field(default=None, description="The App's private key.")


class GitHubSettings(ForgeSettings, _Endpoint):
    table = "github"
    title = "GitHub"
    pull_path = "pull"
    file_path = "blob"

    oidc_issuer: Url | None = Field(
        default=None,
        description="Who signs Actions' tokens. By default, it follows from `api_url`.",
    )
    workflows: tuple[Trimmed, ...] = Field(
        default=("*",), description="Names of the workflow files that may use the action."
    )
    pause_between_writes: StrictBool = Field(
        default=True,
        description="Wait a second between writes. Turn it off only where GitHub has no limits.",
    )

    @property
    def web_url(self) -> str:
        return web_url_of(self.api_url)

    @property
    def issuer(self) -> str:
        """The issuer of GitHub Actions' OIDC tokens."""
        if self.oidc_issuer:
            return self.oidc_issuer
        if self.web_url == "https://github.com":
            return "https://token.actions.githubusercontent.com"
        if self.web_url.endswith(".ghe.com"):
            return self.web_url.replace("://", "://token.actions.", 1)
        return f"{self.web_url}/_services/token"

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if (self.app_id is None) != (self.private_key_file is None):
            raise ValueError("an App needs both app_id and private_key_file")
        if self.app_id and self.token:
            raise ValueError("has both a token and an App; remove one")
        if not self.app_id and not self.token:
            raise ValueError(
                "needs token, token_file or PREVIEWER_GITHUB_TOKEN, "
                "or else app_id and private_key_file"
            )
        return self.checked()
