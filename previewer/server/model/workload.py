"""Workloads, which own machines: previews, and the builders of a repository's bases."""

from typing import Literal

from pydantic import Field

from previewer.server.model.record import Record, Value

# Whose code a workload runs. Only `policy/` draws conclusions from this.
Provenance = Literal["default_branch", "team", "bot", "fork", "unknown"]
# What a machine can be given that strangers must not read: its repository's readable secrets, its
# own, or the operator's dump. `unknown` is whatever a newer database may have given it.
Holding = Literal["secrets", "own_secrets", "dump", "unknown"]
Holdings = frozenset[Holding]


class Keys(Value):
    """A machine's own secrets. SSH keys are private keys in OpenSSH's format."""

    host_key: str = Field(repr=False)
    client_key: str = Field(repr=False)
    random: str = Field(repr=False)


class Workload(Record):
    """A preview or a builder. Its id is also its machine's."""

    name: str
    origin: str
    keys: Keys
    # The workload's trust never changes. No snapshot crosses between isolated and trusted machines.
    provenance: Provenance
    isolated: bool
    # All that it has ever been given. Its disk, checkpoints and logs can keep that for life.
    holds: Holdings = frozenset()

    @property
    def wanted_sha(self) -> str | None:
        """The commit that the workload is meant to run."""
        return None

    @property
    def egress_override(self) -> tuple[str, ...] | None:
        """The hosts that a person has put in the place of its project's rules."""
        return None

    @property
    def env(self) -> dict[str, str]:
        """The variables that a person has set for the workload."""
        return {}

    @property
    def uses_bases(self) -> bool:
        """Whether the workload may start from, or show, the bases of its origin."""
        return True

    @property
    def number(self) -> int | None:
        """The number of the workload's pull request, if it has one."""
        return None

    @property
    def branch(self) -> str | None:
        """The name of the branch, if the workload is a branch's preview."""
        return None
