"""The keys that every code host's table has: its secrets, and the repositories served."""

from abc import abstractmethod
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Self

from pydantic import Field, SecretStr, StrictBool, ValidationInfo, field_validator

from previewer.common.config.addresses import Url
from previewer.common.config.document import Section, matching
from previewer.common.config.files import MAX_SECRET, LocalPath, read_secret
from previewer.common.config.units import Duration
from previewer.common.config.values import Trimmed

SECRET_KEYS = ("token", "webhook_secret", "client_secret")
MAX_POLLED = 20

RepositoryPattern = Annotated[
    Trimmed,
    matching(
        r"\*|[A-Za-z0-9_.*?-]+/[A-Za-z0-9_.*?-]+",
        'must be an owner and a name, such as "acme/shop" or "acme/*"',
    ),
]


def matches_repository(pattern: str, full_name: str) -> bool:
    return fnmatchcase(full_name.lower(), pattern.lower())


class ForgeSettings(Section):
    # The table's name in the file, and the code host's name for people.
    table: ClassVar[str]
    title: ClassVar[str]
    # What follows a repository's address in the URL of a pull request, and of a commit's file.
    pull_path: ClassVar[str]
    file_path: ClassVar[str]

    # A secret's validator sees only the fields above it.
    token_file: LocalPath | None = Field(default=None, description="A file that holds `token`.")
    token: SecretStr | None = Field(
        default=None, validate_default=True, description="An access token."
    )
    webhook_secret_file: LocalPath | None = Field(
        default=None, description="A file that holds `webhook_secret`."
    )
    webhook_secret: SecretStr | None = Field(
        default=None,
        validate_default=True,
        description="The secret that signs webhooks. With a token and none, the host is polled.",
    )
    client_id: Trimmed | None = Field(
        default=None, description="The OAuth client's id, for people's logins."
    )
    client_secret_file: LocalPath | None = Field(
        default=None, description="A file that holds `client_secret`."
    )
    client_secret: SecretStr | None = Field(
        default=None, validate_default=True, description="The OAuth client's secret."
    )
    repositories: tuple[RepositoryPattern, ...] = Field(
        min_length=1,
        description="The repositories to serve, such as `acme/*`, in any letter case.",
    )
    submodules: tuple[RepositoryPattern, ...] = Field(
        default=(),
        description="The private repositories that may be submodules. Whoever can push to a "
        "served repository can read these.",
    )
    poll_interval: Duration = Field(
        default=timedelta(seconds=20), description="How often the code host is polled, if it is."
    )
    post_local_links: StrictBool = Field(
        default=False, description="While polling, post links that open only on this computer."
    )
    moved_from: Url | None = Field(
        default=None,
        description="The code host's former address, for the first start after a move. Without "
        "it, the server refuses a state folder that it has used with another "
        "address.",
    )

    @property
    @abstractmethod
    def web_url(self) -> str:
        """The address at which people and git reach the code host."""

    @property
    def polls(self) -> bool:
        return self.webhook_secret is None

    @property
    def named(self) -> list[str]:
        """The repositories that are named without a wildcard."""
        return [each for each in self.repositories if set(each).isdisjoint("*?")]

    def allows(self, full_name: str) -> bool:
        return any(matches_repository(each, full_name) for each in self.repositories)

    def allows_submodule(self, full_name: str) -> bool:
        return any(matches_repository(each, full_name) for each in self.submodules)

    def checked(self) -> Self:
        """Refuse keys that do not go together. A table's validator calls this after its own."""
        if (self.client_id is None) != (self.client_secret is None):
            raise ValueError("logging in needs both client_id and client_secret")
        if self.polls and not len(self.named) == len(self.repositories) <= MAX_POLLED:
            raise ValueError(
                f"needs webhook_secret, or else up to {MAX_POLLED} repositories that can be "
                "polled, each by its full name"
            )
        return self

    @field_validator(*SECRET_KEYS, mode="before")
    @classmethod
    def _find_secret(cls, value: object, info: ValidationInfo) -> object:
        key, is_app = str(info.field_name), bool(info.data.get("app_id"))
        variable = f"PREVIEWER_{cls.table}_{key}".upper()
        if file := info.data.get(f"{key}_file"):
            if value is not None:
                raise ValueError(f"is also given as {key}_file; remove one")
            value = read_secret(file)
        elif value is None and info.context and not (key == "token" and is_app):
            value = info.context.environment.get(variable) or None
        if value is None and key == "webhook_secret" and is_app:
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
