"""The table `[github]` of the server's configuration: credentials, and the repositories served."""

from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import (
    Field,
    SecretStr,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from previewer.common.config.addresses import Url
from previewer.common.config.document import Section, matching
from previewer.common.config.files import MAX_SECRET, LocalPath, read_secret
from previewer.common.config.units import Duration
from previewer.common.config.values import Trimmed

MAX_POLLED = 20

RepositoryPattern = Annotated[
    Trimmed,
    matching(
        r"\*|[A-Za-z0-9_.*?-]+/[A-Za-z0-9_.*?-]+",
        'must be an owner and a name, such as "acme/shop" or "acme/*"',
    ),
]


def web_url_of(api_url: str) -> str:
    return api_url.removesuffix("/api/v3").replace("://api.", "://", 1)


def matches_repository(pattern: str, full_name: str) -> bool:
    return fnmatchcase(full_name.lower(), pattern.lower())


class GitHubSettings(Section):
    api_url: Url = Field(
        default="https://api.github.com",
        description="GitHub's API. For Enterprise Server, `https://HOST/api/v3`.",
    )
    # A secret's validator sees only the fields above it.
    app_id: Annotated[StrictInt, Field(ge=1)] | None = Field(
        default=None, description="The GitHub App's id."
    )
    private_key_file: LocalPath | None = Field(default=None, description="The App's private key.")
    token_file: LocalPath | None = Field(default=None, description="A file that holds `token`.")
    token: SecretStr | None = Field(
        default=None, validate_default=True, description="An access token, in place of an App."
    )
    webhook_secret_file: LocalPath | None = Field(
        default=None, description="A file that holds `webhook_secret`."
    )
    webhook_secret: SecretStr | None = Field(
        default=None,
        validate_default=True,
        description="The secret that signs webhooks. With a token and none, GitHub is polled.",
    )
    client_id: Trimmed | None = Field(
        default=None, description="The App's client id, for logging in with GitHub."
    )
    client_secret_file: LocalPath | None = Field(
        default=None, description="A file that holds `client_secret`."
    )
    client_secret: SecretStr | None = Field(
        default=None, validate_default=True, description="The App's client secret."
    )
    repositories: tuple[RepositoryPattern, ...] = Field(
        min_length=1,
        description="The repositories to serve, such as `acme/*`, in any letter case.",
    )
    submodules: tuple[RepositoryPattern, ...] | None = Field(
        default=None,
        description="Those that may be private submodules. By default, `repositories`.",
    )
    oidc_issuer: Url | None = Field(
        default=None,
        description="Who signs Actions' tokens. By default, it follows from `api_url`.",
    )
    workflows: tuple[Trimmed, ...] = Field(
        default=("*",), description="Names of the workflow files that may use the action."
    )

    poll_interval: Duration = Field(
        default=timedelta(seconds=20), description="How often it is polled, if it is."
    )
    post_local_links: StrictBool = Field(
        default=False, description="While polling, post links that open only on this computer."
    )
    pause_between_writes: StrictBool = Field(
        default=True,
        description="Wait a second between writes. Turn it off only where GitHub has no limits.",
    )

    @property
    def polls(self) -> bool:
        return self.webhook_secret is None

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

    def allows(self, full_name: str) -> bool:
        return any(matches_repository(each, full_name) for each in self.repositories)

    def allows_submodule(self, full_name: str) -> bool:
        patterns = self.repositories if self.submodules is None else self.submodules
        return any(matches_repository(each, full_name) for each in patterns)

    @field_validator("token", "webhook_secret", "client_secret", mode="before")
    @classmethod
    def _find_secret(cls, value: object, info: ValidationInfo) -> object:
        key = str(info.field_name)
        variable = f"PREVIEWER_GITHUB_{key.upper()}"
        if file := info.data.get(f"{key}_file"):
            if value is not None:
                raise ValueError(f"is also given as {key}_file; remove one")
            value = read_secret(file)
        elif value is None and info.context and not (key == "token" and info.data.get("app_id")):
            value = info.context.environment.get(variable) or None
        if value is None and key == "webhook_secret" and info.data.get("app_id"):
            raise ValueError(f"is required; give it here, as {key}_file or in {variable}")
        if isinstance(value, str):
            secret = value.strip() if key == "token" else value.rstrip("\r\n")
            if (
                not secret
                or len(value.encode(errors="replace")) > MAX_SECRET
                or not secret.isprintable()
            ):
                raise ValueError(f"must be one line of text, of 1 to {MAX_SECRET} bytes")
            return secret
        return value

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if (self.app_id is None) != (self.private_key_file is None):
            raise ValueError("an App needs both app_id and private_key_file")
        if (self.client_id is None) != (self.client_secret is None):
            raise ValueError("logging in needs both client_id and client_secret")
        if self.app_id and self.token:
            raise ValueError("has both a token and an App; remove one")
        if not self.app_id and not self.token:
            raise ValueError(
                "needs token, token_file or PREVIEWER_GITHUB_TOKEN, "
                "or else app_id and private_key_file"
            )
        named = all(set(each).isdisjoint("*?") for each in self.repositories)
        if self.polls and not (named and len(self.repositories) <= MAX_POLLED):
            raise ValueError(
                f"needs webhook_secret, or else up to {MAX_POLLED} repositories that can be "
                "polled, each by its full name"
            )
        return self
