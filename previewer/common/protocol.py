"""The messages between the server and a node. They carry ids and streams, never paths."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from previewer.common.runtimes import RUNTIMES, RuntimeName

MIB = 1024**2
GIB = 1024**3
DISK_RESERVE = 2 * GIB  # for running guests, which take blocks without asking
DISK_ONLY = "Only the disk was asked for."  # as a snapshot's `memory_lost`

INSTALLATION_HEADER = "X-Previewer-Installation"
INSTALLATION_FILE = "installation-id"  # in the server's state folder, and a copy in the node's

DIAL_PROTOCOL = "previewer-tcp"  # the HTTP Upgrade after which the node relays bytes to a guest
DIAL_ACCEPTED = (  # byte for byte, so that a client need not read past it
    f"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {DIAL_PROTOCOL}\r\n\r\n"
).encode()

Id = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]
# A folder of a node's pool, as a move or a backup names it.
Item = Annotated[str, Field(pattern=r"^(images|snapshots|machines)/[a-z0-9][a-z0-9-]{0,62}$")]
# A name or an IPv4 address, or `*.name`, or `*`, each with an optional port.
HOST_PATTERN = r"(\*|(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*)(:[0-9]{1,5})?"
MAX_HOSTS = 200
MAX_SECRET_HOSTS = 2000  # ten for each secret of a repository and of a preview


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class Shape(Message):
    """The hardware of a machine. Sizes are in bytes."""

    image: Id
    cpus: int = Field(ge=1, le=64)
    memory: int = Field(ge=128 * MIB, le=1024 * GIB, multiple_of=MIB)
    disk: int = Field(ge=2 * GIB, le=4096 * GIB, multiple_of=MIB)


class Identity(Message):
    """The host name and keys of a new clone. The node adds a machine id, entropy and the time."""

    hostname: Id
    host_key: str = Field(max_length=4096, repr=False)  # Ed25519, in OpenSSH's private format
    authorized_key: str = Field(max_length=1024)  # admits both root and the ordinary user

    def has_keys_of(self, other: "Identity") -> bool:
        return (self.host_key, self.authorized_key) == (other.host_key, other.authorized_key)


class Stamp(Message):
    """What the server last recorded about a machine. The node only stores it.

    A server that starts on an older database can tell from the stamp that the machine is ahead.
    """

    revision: int = 0
    active_at: datetime | None = None
    pinned: bool = False
    # The name of the machine's preview, and the commit that it serves.
    name: str = Field(default="", max_length=63)
    sha: str | None = Field(default=None, max_length=64)
    # During a deploy or a restore: the snapshot of the machine's earlier state, once it is taken.
    rollback_id: Id | None = None


class Route(Message):
    """A rule that sends requests for a host label, at or below a path, to a port of the guest."""

    label: str
    prefix: str
    port: int = Field(ge=1, le=65535)
    host_header: str | None


class Site(Message):
    """Where a preview answers: at `scheme://LABEL.domain:port`, for each route's label."""

    name: str
    scheme: Literal["http", "https"]
    domain: str
    port: int
    routes: tuple[Route, ...]  # the longest prefix first
    subdomains: bool = False


class SecretRule(Message):
    """A rule that replaces a secret's placeholder with its value in requests to these hosts."""

    name: str
    version: str
    hosts: tuple[str, ...]
    header: str
    per_minute: int


class Tally(Message):
    """How many requests a secret went into, since the node began to count under this id."""

    id: str
    name: str
    requests: int


class EgressRules(Message):
    """The hosts that a guest may reach. A machine that was given no rules reaches nothing."""

    allow: tuple[Annotated[str, Field(pattern=f"^{HOST_PATTERN}$", max_length=260)], ...] = Field(
        default=(), max_length=3 * MAX_HOSTS + MAX_SECRET_HOSTS
    )
    # The guest's own host names, which lead back to the guest.
    site: Site | None = None
    # Whether all the guest's SMTP goes to its own inbox.
    captures_mail: bool = False
    # The entries of `allow` that a person has listed by name. Only these are reached on SMTP ports.
    mail_hosts: tuple[str, ...] = Field(default=(), max_length=MAX_HOSTS)
    secrets: tuple[SecretRule, ...] = ()


class NewMachine(Message):
    snapshot: Id
    identity: Identity
    stamp: Stamp = Stamp()
    # A running clone of the snapshot, with the same keys, that is to become the new machine.
    # If it is not that, it is left alone.
    spare: Id | None = None


class Mend(Message):
    """What the server knows of a machine whose record its node cannot read."""

    shape: Shape
    runtime: RuntimeName
    stamp: Stamp = Stamp()


class Machine(Message):
    """A machine as observed. A stopped one has only its disk; a sleeping one also has memory."""

    id: Id
    state: Literal["running", "asleep", "stopped"]
    shape: Shape
    runtime: RuntimeName
    used_memory: int = 0  # host bytes, with the hypervisor's own and without shared pages
    out_of_memory: bool = False  # the host killed it for lack of memory since its last start
    oom_kills: int = 0  # its processes that the host has killed for memory while it runs
    stamp: Stamp = Stamp()
    egress: EgressRules = EgressRules()  # the rules in force
    authority: str | None = None  # the fingerprint of the guest's CA, if the node holds one
    # Hosts that the guest asked for, since they were last forgotten or the node started.
    reached: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()  # with its port, if it was mail
    private: tuple[str, ...] = ()  # allowed by name, but refused for their addresses
    tallies: tuple[Tally, ...] = ()

    @property
    def held_memory(self) -> int:
        """The bytes that count against the memory budget: its size, or more if it outgrew that."""
        if self.state != "running":
            return 0
        can_grow = "memory limit" in RUNTIMES[self.runtime].lacks
        return max(self.shape.memory, self.used_memory if can_grow else 0)


class NewEgress(Message):
    """A request to replace a machine's egress rules, certificate authority and secrets."""

    rules: EgressRules
    # The key and certificate of the authority that the guest trusts. It is kept in memory alone.
    authority: str | None = Field(default=None, max_length=8192, repr=False)
    # The values of the rules' secrets, by name. They too are kept in memory alone.
    values: dict[str, str] = Field(default_factory=dict, repr=False)
    # End every connection, and not only those that the rules forbid.
    cut: bool = False
    # Clear the lists of reached, blocked and private hosts.
    forget: bool = False


class Started(Message):
    """How a machine came to be running."""

    machine: Machine
    booted: bool = False  # from its disk alone, so its processes are only now starting
    memory_lost: str | None = None  # why saved memory could not be used
    was_spare: bool = False  # it is the spare that was named, whose connections go on


class Snapshot(Message):
    """Memory, device state and disk from one pause, as far as its runtime saves them. Immutable."""

    id: Id
    parent: Id | None
    shape: Shape
    runtime: RuntimeName
    runtime_version: str
    created_at: datetime
    pause_seconds: float
    memory_lost: str | None = None  # why it has less than its runtime saves
    template: bool = False  # a freshly booted image, which the node itself keeps and collects


class NodeInfo(Message):
    runtime: RuntimeName
    runtime_reason: str
    runtime_version: str
    on_request: tuple[RuntimeName, ...] = ()  # further runtimes that a template may be asked for
    free_disk: int
    used_disk: int  # by machines, snapshots and images
    total_memory: int
    free_memory: int
    # By item, why its record could not be read at the last listing.
    damaged: dict[str, str] = {}

    @property
    def offered(self) -> tuple[RuntimeName, ...]:
        """The runtimes of new machines, with the default first."""
        return (self.runtime, *self.on_request)


class Capture(Message):
    """A request to take a snapshot of a machine."""

    machine: Id
    use_reserve: bool = False  # it may take from DISK_RESERVE
    disk_only: bool = False  # with the guest's caches written to it, and no memory
    warm: bool = False  # it is likely to be resumed, so the host keeps its memory in its cache
    # The snapshot that is about to replace the machine. The node may start it meanwhile, under the
    # machine's present egress rules, with its connections held.
    then_restore: Id | None = None


class Duplicate(Message):
    """A request to copy a snapshot under another id."""

    source: Id


class Restore(Message):
    snapshot: Id


class Keep(Message):
    """A request to put a copy of a snapshot or a machine into a hold."""

    source: Id
    name: Item
    at_rest: bool = False  # refuse a machine that runs


class Hold(Message):
    """The state of a hold, which keeps copies unchanged while a move or a backup reads them."""

    images: list[Id]  # the images that its copies were made from
    faults: dict[Item, str]  # why each of these was left out of an archive


class Inventory(Message):
    """What the reader of an archive has already."""

    images: list[Id] = []
    snapshots: dict[Id, datetime] = {}  # with the time at which each was made


class Export(Message):
    """A request for an archive of a hold's items, without the blocks that the reader has."""

    items: list[Item]
    has: Inventory = Inventory()
    compress: bool = False


class Import(Message):
    """The first line of a request to import an archive. The archive follows."""

    items: list[Item]
    compressed: bool = False


class TemplateEvent(Message):
    """One line of the answer to a template request. The last has a snapshot or an error."""

    progress: str = ""  # empty in a heartbeat
    snapshot: Snapshot | None = None
    error: str | None = None
    hint: str | None = None
    status: int = 200
