"""The server's configuration file."""

from datetime import timedelta
from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from previewer.config.document import Table, parse_document
from previewer.config.units import Duration, Size
from previewer.protocol import GIB, MIB


class GitHubSettings(Table):
    api_url: str = "https://api.github.com"
    token: SecretStr | None = None
    app_id: int | None = None
    private_key_file: Path | None = None
    webhook_secret: SecretStr
    repositories: tuple[str, ...]

    def allows(self, full_name: str) -> bool:
        return any(fnmatchcase(full_name.lower(), each.lower()) for each in self.repositories)


class NodeSettings(Table):
    runtime: Literal["auto", "kvm", "emulation"] = "auto"
    socket: Path | None = None
    socket_group: str | None = None


class PrivateRange(Table):
    network: IPv4Network
    ports: frozenset[int] = frozenset({80, 443})

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        network, _, port = value.partition(":")
        return {"network": network, "ports": [port]} if port else {"network": network}


class EgressSettings(Table):
    allow_private: tuple[PrivateRange, ...] = ()


class Limits(Table):
    previews: int = 200
    builds: int = 2
    cpus: int = 4
    memory: Size = 8 * GIB
    disk: Size = 50 * GIB
    build_time: Duration = timedelta(hours=1)
    source: Size = GIB
    log: Size = 8 * MIB


class Settings(Table):
    state_dir: Path = Path("/var/lib/previewer")
    cache_dir: Path = Path("/var/cache/previewer")
    listen: str = "127.0.0.1:8080"
    url: str = Field(
        default_factory=lambda data: f"http://localhost:{data['listen'].rpartition(':')[2]}"
    )
    preview_domain: str = "localhost"
    sweep_interval: Duration = timedelta(minutes=5)
    github: GitHubSettings | None = None
    node: NodeSettings = NodeSettings()
    egress: EgressSettings = EgressSettings()
    limits: Limits = Limits()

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
    def node_socket(self) -> Path:
        return self.node.socket or self.state_dir / "node.sock"

    def preview_host(self, label: str) -> str:
        port = urlsplit(self.url).port
        host = f"{label}.{self.preview_domain}"
        return host if port in (None, 80, 443) else f"{host}:{port}"

    def preview_url(self, label: str) -> str:
        return f"{urlsplit(self.url).scheme}://{self.preview_host(label)}"


def load_settings(path: Path | None) -> Settings:
    return parse_document(Settings, path.read_bytes(), str(path)) if path else Settings()
