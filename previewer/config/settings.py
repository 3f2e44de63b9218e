"""The server's configuration file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from previewer.config.addresses import Domain, Listen, Origin, Url
from previewer.config.addresses import PrivateRange as PrivateRange
from previewer.config.document import MAX_BYTES, Section, matching, parse_document
from previewer.config.units import Duration, Size, size_between
from previewer.config.values import FOLDED, ImageName, Trimmed
from previewer.errors import Invalid
from previewer.protocol import GIB, MIB
from previewer.runtimes import RUNTIMES, RuntimeChoice

DEFAULT_FILE = Path("/etc/previewer/config.toml")
MAX_SOCKET_PATH = 107  # Linux's sun_path, less its final NUL
MAX_SECRET = 4096
MAX_POLLED = 20
OAUTH_CALLBACK = "/oauth/callback"


@dataclass(frozen=True)
class _Surroundings:
    """What a file's values are read against. Settings made in code have none."""

    folder: Path
    environment: Mapping[str, str]


def _locate(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("must be a path, in quotes")
    try:
        path = Path(str(value).strip()).expanduser()
    except RuntimeError:
        raise ValueError("starts with the home folder of an unknown user") from None
    return info.context.folder / path if info.context else path


def _read_start(path: Path, limit: int) -> bytes:
    """One byte more than the limit at most: enough to tell that a file is too large."""
    with path.open("rb") as file:
        return file.read(limit + 1)


def _read_secret(path: Path) -> str:
    try:
        return _read_start(path, MAX_SECRET).decode("utf-8-sig")
    except OSError as error:
        # The path stays unsaid: it may be the secret itself, written under the wrong key.
        raise ValueError(f"its file cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ValueError("its file is not UTF-8 text") from None


LocalPath = Annotated[Path, BeforeValidator(_locate)]
RepositoryPattern = Annotated[
    Trimmed,
    matching(
        r"\*|[A-Za-z0-9_.*?-]+/[A-Za-z0-9_.*?-]+",
        'must be an owner and a name, such as "acme/shop" or "acme/*"',
    ),
]


def web_url_of(api_url: str) -> str:
    return api_url.removesuffix("/api/v3").replace("://api.", "://", 1)


def names(pattern: str, full_name: str) -> bool:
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

    @property
    def polls(self) -> bool:
        return self.webhook_secret is None

    @property
    def web_url(self) -> str:
        return web_url_of(self.api_url)

    @property
    def issuer(self) -> str:
        if self.oidc_issuer:
            return self.oidc_issuer
        if self.web_url == "https://github.com":
            return "https://token.actions.githubusercontent.com"
        if self.web_url.endswith(".ghe.com"):
            return self.web_url.replace("://", "://token.actions.", 1)
        return f"{self.web_url}/_services/token"

    def allows(self, full_name: str) -> bool:
        return any(names(each, full_name) for each in self.repositories)

    def allows_submodule(self, full_name: str) -> bool:
        patterns = self.repositories if self.submodules is None else self.submodules
        return any(names(each, full_name) for each in patterns)

    @field_validator("token", "webhook_secret", "client_secret", mode="before")
    @classmethod
    def _find_secret(cls, value: object, info: ValidationInfo) -> object:
        key = str(info.field_name)
        variable = f"PREVIEWER_GITHUB_{key.upper()}"
        if file := info.data.get(f"{key}_file"):
            if value is not None:
                raise ValueError(f"is also given as {key}_file; remove one")
            value = _read_secret(file)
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


class NodeSettings(Section):
    runtime: RuntimeChoice = Field(
        default="auto",
        description=f"For new machines: `{'`, `'.join(RUNTIMES)}`, `auto` or `microvm`.",
    )
    allow_emulated_forks: StrictBool = Field(
        default=False, description="Run forks' code under emulation, which is no security boundary."
    )
    state_dir: LocalPath | None = Field(
        default=None, description="The machines and snapshots. By default, `node` in `state_dir`."
    )
    socket: LocalPath | None = Field(
        default=None,
        description="The socket of a node that already runs. Without it, `serve` starts one.",
    )
    listen: Listen | None = Field(
        default=None, description="In a fleet: where the server finds it."
    )
    certificate_file: LocalPath | None = Field(
        default=None, description="In a fleet: its key and certificate, and their authority's."
    )
    socket_group: Annotated[Trimmed, Field(min_length=1)] | None = Field(
        default=None, description="A group that may use the node's socket."
    )

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.listen is None) != (self.certificate_file is None):
            raise ValueError("needs both listen and certificate_file")
        return self


class FleetSettings(Section):
    nomad_url: Origin = Field(description="Nomad's HTTP API.")
    nomad_token_file: LocalPath | None = Field(
        default=None, description="A file with its ACL token."
    )
    nomad_ca_file: LocalPath | None = Field(default=None, description="The authority of its TLS.")
    nomad_certificate_file: LocalPath | None = Field(
        default=None, description="A client certificate for it, with its key in the same file."
    )
    nomad_namespace: ImageName = Field(default="default", description="Where the jobs go.")
    authority_file: LocalPath = Field(
        description="The key that signs the server's and the nodes' certificates. Made if absent."
    )
    cpu_mhz: StrictInt = Field(default=250, ge=1, description="What each virtual CPU reserves.")
    rebuild_after: Duration = Field(
        default=timedelta(days=1), description="How long previews wait for an unreachable node."
    )


class TlsSettings(Section):
    email: Annotated[Trimmed, matching(r"[\w.+-]+@[\w.-]+", "must be an address")] | None = Field(
        default=None, description="A contact for the certificate authority."
    )
    acme_directory: Url | None = Field(
        default=None, description="An ACME server in place of Caddy's public ones."
    )
    certificate_file: LocalPath | None = Field(
        default=None, description="A wildcard certificate for the previews, with its chain."
    )
    key_file: LocalPath | None = Field(default=None, description="Its private key.")
    dns: Annotated[str, FOLDED, matching(r"[a-z0-9-]{1,40}", "must be a plugin's name")] | None = (
        Field(
            default=None,
            description="certbot's DNS plugin that gets wildcards, such as `cloudflare`.",
        )
    )
    dns_credentials_file: LocalPath | None = Field(
        default=None, description="That plugin's credentials, in its own format."
    )
    dns_wait: Duration | None = Field(
        default=None, description="How long a new record takes to spread. By default, the plugin's."
    )

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.dns is None) != (self.dns_credentials_file is None):
            raise ValueError("needs both dns and dns_credentials_file")
        if self.dns and self.certificate_file:
            raise ValueError("has both dns and certificate_file; remove one")
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("needs both certificate_file and key_file")
        return self


class BackupSettings(Section):
    password_file: LocalPath | None = Field(
        default=None, description="A file with the password that encrypts backups. S3 needs one."
    )
    place: (
        Annotated[Trimmed, matching(r"(/|s3:)[^\x00-\x1f]+", "must begin with / or s3:")] | None
    ) = Field(default=None, description="Where they go. With this, `host install` schedules them.")
    schedule: Annotated[
        Trimmed, matching(r"[\w *:,./~-]{1,100}", "must be a calendar event of systemd's")
    ] = Field(default="daily", description="When, as systemd's `OnCalendar` takes it.")
    keep: StrictInt = Field(default=1, ge=1, le=100, description="How many of the newest are kept.")
    environment_file: LocalPath | None = Field(
        default=None, description="Variables for scheduled backups, such as S3's credentials."
    )


class ImageSettings(Section):
    playbook: LocalPath = Field(description="An Ansible playbook to apply to the default image.")


class EgressSettings(Section):
    allow_private: tuple[PrivateRange, ...] = Field(
        default=(), description="Non-public IPv4 addresses that guests may reach, such as a mirror."
    )


class Limits(Section):
    previews: StrictInt = Field(
        default=200, ge=1, description="Previews that may exist, not counting expired ones."
    )
    fork_previews: StrictInt = Field(
        default=20, ge=0, description="Previews of forks that may exist, besides those."
    )
    uploads_per_person: StrictInt = Field(
        default=5, ge=0, description="Previews that one person may have from `up`, with copies."
    )
    secret_requests: StrictInt = Field(
        default=600,
        ge=1,
        description="Requests a minute in which one preview may use a secret that stays outside.",
    )
    views: StrictInt = Field(
        default=3, ge=1, description="A preview's running views of checkpoints, and of its base."
    )
    builds: StrictInt = Field(default=2, ge=1, description="Deploys that run at once.")
    cpus: StrictInt = Field(default=4, ge=1, description="Virtual CPUs of one machine.")
    memory: Annotated[Size, size_between(128 * MIB, 1024 * GIB, step=MIB)] = Field(
        default=8 * GIB, description="Memory of one machine."
    )
    disk: Annotated[Size, size_between(2 * GIB, 4096 * GIB, step=MIB)] = Field(
        default=50 * GIB, description="Disk of one machine."
    )
    build_time: Duration = Field(default=timedelta(hours=1), description="Time for one deploy.")
    source: Annotated[Size, size_between(1024, 4096 * GIB)] = Field(
        default=GIB, description="Size of one commit's files, or of one upload."
    )
    mirror: Annotated[Size, size_between(1024, 4096 * GIB)] = Field(
        default=20 * GIB,
        description="Size of the server's copy of one repository. Forks may fill half of it.",
    )
    awake_memory: Annotated[Size, size_between(128 * MIB, 65536 * GIB)] | None = Field(
        default=None, description="Memory of all awake machines. By default, 75% of the host's."
    )
    overcommit: Annotated[StrictFloat, Field(ge=1, le=16)] = Field(
        default=1.0,
        description="Multiplies `awake_memory`, from 1 to 16, as clones share their memory.",
    )
    sleep_after: Duration = Field(
        default=timedelta(days=1), description="The longest `preview.sleep_after`."
    )
    expire_after: Duration = Field(
        default=timedelta(days=90), description="The longest `preview.expire_after`."
    )
    bases: StrictInt = Field(
        default=8, ge=0, description="Bases of one repository and trust class. 0 turns them off."
    )
    log: Annotated[Size, size_between(1024, GIB)] = Field(
        default=8 * MIB, description="Size of one deploy's log."
    )


class Settings(Section):
    state_dir: LocalPath = Field(
        default=Path("/var/lib/previewer"),
        description="The database, the machines and `admin-token`.",
    )
    cache_dir: LocalPath = Field(
        default=Path("/var/cache/previewer"), description="Built images. Safe to delete."
    )
    listen: Listen = Field(default="127.0.0.1:8080", description="The address to listen on.")
    url: Origin = Field(
        default_factory=lambda data: f"http://localhost:{data['listen'].rpartition(':')[2]}",
        validate_default=True,
        description="The server's public URL. By default, `http://localhost` on `listen`'s port.",
    )
    preview_domain: Domain = Field(
        default="localhost",
        description="Previews are `NAME.DOMAIN`, with the scheme and port of `url`.",
    )
    isolated_domain: Domain | None = Field(
        default=None, description="A separate registrable domain for isolated previews."
    )
    log_format: Literal["text", "json"] = Field(
        default="text", description="Log lines as `text` with key=value fields, or as `json`."
    )
    sweep_interval: Duration = Field(
        default=timedelta(minutes=5), description="How often GitHub is compared with the database."
    )
    github: GitHubSettings | None = Field(default=None, description="How to reach GitHub.")
    node: NodeSettings = Field(default=NodeSettings(), description="Where and how machines run.")
    egress: EgressSettings = Field(default=EgressSettings(), description="What guests may reach.")
    fleet: FleetSettings | None = Field(default=None, description="More hosts, on Nomad.")
    tls: TlsSettings = Field(default=TlsSettings(), description="How `host install` sets up HTTPS.")
    backup: BackupSettings = Field(default=BackupSettings(), description="How backups are kept.")
    images: dict[ImageName, ImageSettings] = Field(
        default={}, max_length=20, description="Guest images besides previewer's own."
    )
    dumps: dict[RepositoryPattern, LocalPath] = Field(
        default={}, description="For each repository, a file that its step `seed` is given."
    )
    limits: Limits = Field(default=Limits(), description="Caps on what repositories may ask for.")

    @property
    def listen_host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def listen_port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @property
    def admin_token_file(self) -> Path:
        return self.state_dir / "admin-token"

    @property
    def probation_file(self) -> Path:
        """It exists while an upgrade can still be undone."""
        return self.state_dir / "probation"

    @property
    def local_address(self) -> str:
        """Where programs on the same host reach the server."""
        anywhere = self.listen_host in ("0.0.0.0", "::")
        return f"localhost:{self.listen_port}" if anywhere else self.listen

    @property
    def is_local(self) -> bool:
        return self.preview_domain.rpartition(".")[2] == "localhost"

    @property
    def oauth_callback(self) -> str:
        return self.url + OAUTH_CALLBACK

    @property
    def node_socket(self) -> Path:
        path = self.node.socket or self.state_dir / "node.sock"
        if len(bytes(path)) > MAX_SOCKET_PATH:
            raise Invalid(
                f"{path} is too long for a unix socket, which takes {MAX_SOCKET_PATH} bytes.",
                f"Choose a shorter {'node.socket' if self.node.socket else 'state_dir'}.",
            )
        return path

    @property
    def node_dir(self) -> Path:
        return self.node.state_dir or self.state_dir / "node"

    def domain(self, isolated: bool) -> str:
        return (self.isolated_domain if isolated else None) or self.preview_domain

    def preview_host(self, label: str, isolated: bool) -> str:
        host, port = f"{label}.{self.domain(isolated)}", urlsplit(self.url).port
        return f"{host}:{port}" if port else host

    def preview_url(self, label: str, isolated: bool) -> str:
        return f"{urlsplit(self.url).scheme}://{self.preview_host(label, isolated)}"


def config_path(path: Path | None) -> Path:
    return Path(path or os.environ.get("PREVIEWER_CONFIG") or DEFAULT_FILE).absolute()


def load_settings(path: Path | None) -> Settings:
    """Read `path`, else $PREVIEWER_CONFIG, else the default file, which alone may be absent."""
    named = path or os.environ.get("PREVIEWER_CONFIG")
    path = config_path(path)
    try:
        data = _read_start(path, MAX_BYTES)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not named:
            return Settings()
        raise Invalid(
            f"Cannot read {path}: {error.strerror}.",
            "Check its permissions, or name another file with --config or PREVIEWER_CONFIG.",
        ) from None
    surroundings = _Surroundings(path.parent, os.environ)
    return parse_document(Settings, data, str(path), surroundings)


def with_repositories(settings: Settings, repositories: Sequence[str]) -> Settings:
    """For a server whose file has no [github]. The token then comes from the environment."""
    if settings.github:
        raise Invalid("The configuration has [github] already.", "Name the repositories there.")
    table = f"repositories = {json.dumps(list(repositories))}".encode()
    github = parse_document(GitHubSettings, table, "--repo", _Surroundings(Path(), os.environ))
    return settings.model_copy(update={"github": github})
