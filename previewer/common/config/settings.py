"""The server's configuration file."""

import json
import os
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from previewer.common.config.addresses import (
    Domain,
    Listen,
    MirrorUrl,
    Origin,
    PrivateRange,
    Url,
    is_local,
    is_loopback,
)
from previewer.common.config.document import MAX_BYTES, Section, matching, parse_document
from previewer.common.config.files import FileContext, LocalPath, read_start
from previewer.common.config.forge import ForgeSettings, RepositoryPattern, matches_repository
from previewer.common.config.gitea import GiteaSettings
from previewer.common.config.github import GitHubSettings
from previewer.common.config.units import Duration, Size, size_between
from previewer.common.config.values import FOLDED, ImageName, Trimmed
from previewer.common.errors import Invalid
from previewer.common.protocol import GIB, MIB
from previewer.common.runtimes import RUNTIMES, RuntimeChoice, has

DEFAULT_FILE = Path("/etc/previewer/config.toml")
FORGE_TABLES = (GitHubSettings.table, GiteaSettings.table)
MAX_SOCKET_PATH = 107  # Linux's sun_path, less its final NUL


class NodeSettings(Section):
    runtime: RuntimeChoice = Field(
        default="auto",
        description=f"What runs new machines: `{'`, `'.join(RUNTIMES)}`, `auto` or `microvm`. "
        "`auto` takes the first of KVM, gVisor and emulation that works, and `microvm` leaves "
        "gVisor out. With `container`, no isolated code runs. On a host that has lost KVM, "
        "`emulation` also boots the machines that were made on it.",
    )
    allow_emulated_forks: StrictBool = Field(
        default=False,
        description="Run the code of forks and isolated bots under emulation, which is no "
        "security boundary.",
    )
    allow_containers: StrictBool = Field(
        default=False,
        description="Give trusted code that needs Docker a container, where the runtime has no "
        "Docker. A container shares the host's kernel. Turning this off stops "
        "containers, and keeps their data.",
    )
    state_dir: LocalPath | None = Field(
        default=None, description="The machines and snapshots. By default, `node` in `state_dir`."
    )
    socket: LocalPath | None = Field(
        default=None,
        description="The socket of a node that already runs. Without it, `serve` starts one.",
    )
    listen: Listen | None = Field(
        default=None, description="In a fleet, the address at which the server reaches this node."
    )
    certificate_file: LocalPath | None = Field(
        default=None,
        description="In a fleet, this node's key and certificate, and their authority's.",
    )
    socket_group: Annotated[Trimmed, Field(min_length=1)] | None = Field(
        default=None, description="A group that may use the node's socket."
    )

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.listen is None) != (self.certificate_file is None):
            raise ValueError("needs both listen and certificate_file")
        return self

    @property
    def containers_allowed(self) -> bool:
        """Whether machines may share the host's kernel, as they may if `runtime` asks for that."""
        asked = self.runtime in RUNTIMES and not has(self.runtime, "own kernel")
        return self.allow_containers or asked


class FleetSettings(Section):
    nomad_url: Origin = Field(description="Nomad's HTTP API.")
    nomad_token_file: LocalPath | None = Field(
        default=None,
        description="A file with its ACL token, which needs `node:read`, and `write` on the "
        "namespace.",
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
    rebuild_after: Duration | None = Field(
        default=None,
        description="How long previews wait for an unreachable node before they are built "
        "elsewhere, without their data. By default they wait until someone resets them.",
    )


class TlsSettings(Section):
    email: Annotated[Trimmed, matching(r"[\w.+-]+@[\w.-]+", "must be an address")] | None = Field(
        default=None, description="A contact for the certificate authority."
    )
    acme_directory: Url | None = Field(
        default=None, description="An ACME server in place of Caddy's public ones."
    )
    certificate_file: LocalPath | None = Field(
        default=None,
        description="Your own wildcard certificate for the previews, with its chain. It serves "
        "`isolated_domain` too if it names that wildcard. Run `host install` after "
        "each renewal.",
    )
    key_file: LocalPath | None = Field(default=None, description="Its private key.")
    dns: Annotated[str, FOLDED, matching(r"[a-z0-9-]{1,40}", "must be a plugin's name")] | None = (
        Field(
            default=None,
            description="certbot's DNS plugin that gets wildcards, such as `cloudflare`. The host "
            "must have a package `python3-certbot-dns-NAME` for it.",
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
        default=None,
        description="A file with the password that encrypts backups. By default, "
        "`backup-password` beside this file, which previewer makes. Installations "
        "that share a place must share the password.",
    )
    place: (
        Annotated[Trimmed, matching(r"(/|s3:)[^\x00-\x1f]+", "must begin with / or s3:")] | None
    ) = Field(
        default=None,
        description="A folder, or `s3:URL/BUCKET`. With this, `host install` schedules backups. "
        "Without it, none is made.",
    )
    schedule: Annotated[
        Trimmed, matching(r"[\w *:,./~-]{1,100}", "must be a calendar event of systemd's")
    ] = Field(default="daily", description="When, as systemd's `OnCalendar` takes it.")
    keep: StrictInt = Field(
        default=7,
        ge=1,
        le=100,
        description="A backup is deleted once this many later ones have all that it has, "
        "besides what was removed on purpose.",
    )
    environment_file: LocalPath | None = Field(
        default=None,
        description="A file of `NAME=VALUE` lines for `backup`, `backups` and `recover`, such as "
        "S3's credentials. A variable that is already set is kept.",
    )


class ImageSettings(Section):
    playbook: LocalPath = Field(
        description="An Ansible playbook, which runs as root in the default image's unpacked "
        "tree. Restart the node after a change to it, or to `files`, `roles`, "
        "`tasks`, `templates` or `vars` beside it."
    )


class EgressSettings(Section):
    allow_private: tuple[PrivateRange, ...] = Field(
        default=(), description="Non-public IPv4 addresses that guests may reach, such as a mirror."
    )


class MirrorSettings(Section):
    debian: MirrorUrl | None = Field(
        default=None, description="Debian's archive. By default, the one that apt uses."
    )
    debian_security: MirrorUrl | None = Field(
        default=None, description="Debian's security archive. By default, the one that apt uses."
    )
    pip: MirrorUrl | None = Field(
        default=None, description="The index of Python packages. By default, pip's."
    )
    npm: MirrorUrl | None = Field(default=None, description="The npm registry. By default, npm's.")
    docker: MirrorUrl | None = Field(
        default=None, description="A registry mirror. By default, the first in `daemon.json`."
    )
    also: tuple[MirrorUrl, ...] = Field(
        default=(),
        max_length=20,
        description="URLs of more hosts that count as mirrors, such as one that holds their files.",
    )


class DumpSettings(Section):
    file: LocalPath = Field(
        description="The dump, on the server's host. The server's user must be able to read it."
    )
    mask: LocalPath | None = Field(
        default=None,
        description="A mask file. With one, previews get only the masked dump. Without one, "
        "they get the real rows.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return value if isinstance(value, dict | DumpSettings) else {"file": value}


class Limits(Section):
    previews: StrictInt = Field(
        default=200, ge=1, description="Previews that may exist, besides expired and closed ones."
    )
    fork_previews: StrictInt = Field(
        default=20, ge=0, description="Previews of forks that may exist, besides those."
    )
    waiting_forks: StrictInt = Field(
        default=100,
        ge=1,
        description="Closed or expired previews of forks whose data may wait. At this many, "
        "unused data goes early, and then forks get no new preview.",
    )
    uploads_per_person: StrictInt = Field(
        default=5, ge=0, description="Previews that one person may have from `up`, with copies."
    )
    secret_requests: StrictInt = Field(
        default=600,
        ge=1,
        description="Requests a minute in which one preview may use a secret that stays outside.",
    )
    checkpoints: StrictInt = Field(
        default=100,
        ge=20,
        description="Automatic checkpoints of one preview. What needs one more is refused.",
    )
    views: StrictInt = Field(
        default=3, ge=1, description="A preview's running views of checkpoints, and of its base."
    )
    spares: StrictInt = Field(
        default=2,
        ge=0,
        description="Running clones of bases that wait to become new previews, one for each of the "
        "repositories that were active last. They hold only memory that nothing else wants.",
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
        description="Size of the server's copy of one repository. Forks may fill half of it. "
        "When it is full, pull requests' new commits are refused, and the default branch is "
        "still fetched.",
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
        default=timedelta(days=90),
        description="The longest `preview.expire_after`, and how long a kept preview's data waits "
        "after its pull request closes.",
    )
    branch_previews: StrictInt = Field(
        default=10, ge=0, description="Previews of one repository's branches."
    )
    keep_closed: Duration = Field(
        default=timedelta(days=14),
        description="How long the data of a closed or expired preview waits.",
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
        description="The folder of the database, the keys and `admin-token`.",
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
        default=None,
        description="A separately registered domain for isolated previews. Forks are refused "
        "without it, except on `localhost`, and other isolated previews share `preview_domain` "
        "and its cookies. Name `preview_domain` itself to accept "
        "the risk. A change gives every isolated preview a new URL.",
    )
    log_format: Literal["text", "json"] = Field(
        default="text",
        description="Log lines as `text` with key=value fields, or as `json` objects with "
        "`time`, `process`, `level`, `message`, the message's own fields and any "
        "`exception`.",
    )
    sweep_interval: Duration = Field(
        default=timedelta(minutes=5),
        description="How often the code host is compared with the database, which makes up for "
        "lost webhooks.",
    )
    github: GitHubSettings | None = Field(default=None, description="How to reach GitHub.")
    gitea: GiteaSettings | None = Field(default=None, description="How to reach Gitea instead.")
    node: NodeSettings = Field(default=NodeSettings(), description="Where and how machines run.")
    egress: EgressSettings = Field(default=EgressSettings(), description="What guests may reach.")
    mirrors: MirrorSettings = Field(
        default=MirrorSettings(), description="Where guests get their packages."
    )
    fleet: FleetSettings | None = Field(default=None, description="More hosts, on Nomad.")
    tls: TlsSettings = Field(default=TlsSettings(), description="How `host install` sets up HTTPS.")
    backup: BackupSettings = Field(default=BackupSettings(), description="How backups are kept.")
    images: dict[ImageName, ImageSettings] = Field(
        default={}, max_length=20, description="Guest images besides previewer's own."
    )
    dumps: dict[RepositoryPattern, DumpSettings] = Field(
        default={}, description="For each repository, a file that its step `seed` is given."
    )
    limits: Limits = Field(default=Limits(), description="Caps on what repositories may ask for.")

    @model_validator(mode="after")
    def _check_one_forge(self) -> Self:
        if self.github and self.gitea:
            raise ValueError("has both [github] and [gitea], and a server has one code host")
        return self

    @property
    def forge(self) -> ForgeSettings | None:
        """The table of the server's code host, if it has one."""
        return self.github or self.gitea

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
    def upgrade_pending_file(self) -> Path:
        """The marker file that exists while an upgrade can still be undone."""
        return self.state_dir / "probation"

    @property
    def local_address(self) -> str:
        """The address at which programs on the same host reach the server."""
        anywhere = self.listen_host in ("0.0.0.0", "::")
        return f"localhost:{self.listen_port}" if anywhere else self.listen

    @property
    def is_local(self) -> bool:
        return is_local(self.preview_domain)

    @property
    def is_on_loopback(self) -> bool:
        """Whether only this computer reaches the server and its previews."""
        hosts = (self.listen_host, urlsplit(self.url).hostname, self.domain(True))
        return self.is_local and all(is_loopback(each or "") for each in hosts)

    @property
    def has_forge_login(self) -> bool:
        return bool(self.forge and self.forge.client_id)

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

    def dump_for(self, full_name: str) -> DumpSettings | None:
        """Return the first dump whose pattern matches, and a masked one before any other."""
        found = [dump for each, dump in self.dumps.items() if matches_repository(each, full_name)]
        # TOML puts the plain form first, where a wide pattern would hide a repository's mask.
        return min(found, key=lambda each: each.mask is None, default=None)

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
        data = read_start(path, MAX_BYTES)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not named:
            return Settings()
        raise Invalid(
            f"Cannot read {path}: {error.strerror}.",
            "Check its permissions, or name another file with --config or PREVIEWER_CONFIG.",
        ) from None
    context = FileContext(path.parent, os.environ)
    return parse_document(Settings, data, str(path), context)


def with_repositories(settings: Settings, repositories: Sequence[str]) -> Settings:
    """Return the settings with a [github] table for these repositories, if the file has none.

    The token comes from the environment. Raise Invalid if the file has that table already.
    """
    if settings.forge:
        message = f"The configuration has [{settings.forge.table}] already."
        raise Invalid(message, "Name the repositories there.")
    if "SUDO_USER" in os.environ and (variable := "PREVIEWER_GITHUB_TOKEN") not in os.environ:
        raise Invalid(
            f"--repo needs {variable}, and sudo has not passed it on.",
            f"Export it, and use `sudo --preserve-env={variable}`. Ubuntu's sudo ignores -E.",
        )
    table = f"repositories = {json.dumps(list(repositories))}".encode()
    github = parse_document(GitHubSettings, table, "--repo", FileContext(Path(), os.environ))
    return settings.model_copy(update={"github": github})
