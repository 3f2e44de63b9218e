"""The rules of trust, which follow from whose code a preview runs."""

from previewer.common.config.domains import fork_domain_fault, fork_domain_remedy
from previewer.common.config.project import PreviewOptions
from previewer.common.config.settings import Settings
from previewer.common.runtimes import RuntimeName, has
from previewer.server.model import Preview, Provenance, PullRequest, Workload, uploader_of
from previewer.server.policy.rules import Rules

FORK: Provenance = "fork"


def is_stranger(provenance: Provenance) -> bool:
    """Whether anyone can have written the code, which then has its own quota and fetch limit."""
    return provenance == FORK


def is_isolated(provenance: Provenance, default: PreviewOptions) -> bool:
    """Whether the code runs isolated. Here and below, `default` is the default branch's options."""
    return provenance == FORK or (provenance == "bot" and default.bots != "trusted")


def is_trusted(owner: Workload, rules: Rules) -> bool:
    """Whether the owner is trusted.

    A bot's preview is not, once the default branch distrusts bots.
    """
    return not (owner.isolated or is_isolated(owner.provenance, rules.options))


def gets_secrets(owner: Workload, rules: Rules) -> bool:
    return is_trusted(owner, rules) and asks_for_secrets(owner)


def gets_private_submodules(owner: Workload, rules: Rules) -> bool:
    """Whether other repositories may be fetched for the owner with the server's credentials.

    A public repository's previews and logs are public by default, so it must first set `access`.
    """
    is_private = rules.repository is not None and rules.repository.private
    return gets_secrets(owner, rules) and (is_private or rules.options.access is not None)


def asks_for_secrets(owner: Workload) -> bool:
    """Whether the owner wants its repository's secrets.

    Nobody has reviewed an upload, so it gets them only on request, and its bases never do.
    """
    return uploader_of(owner.origin) is None or (isinstance(owner, Preview) and owner.spec.secrets)


def ownership_obstacle(owner: Workload) -> str | None:
    """Return why an upload may not run, if its owner has lost write permission."""
    if not (isinstance(owner, Preview) and owner.spec.disowned):
        return None
    return (
        f"Its owner, {uploader_of(owner.origin)}, no longer has write permission on the "
        "repository, so it may not run. The admin can replace or remove it."
    )


def unwelcome(provenance: Provenance, default: PreviewOptions, *, by_bot: bool) -> str | None:
    """Return why the repository gives this pull request no preview, if it gives none."""
    if provenance == FORK and default.forks == "never":
        return "This repository gives pull requests from forks no preview."
    if by_bot and default.bots == "never":
        return "This repository gives pull requests from bots no preview."
    return None


def needs_approval(provenance: Provenance, default: PreviewOptions) -> bool:
    return provenance == FORK and default.forks != "auto"


def awaits_approval(pull: PullRequest) -> bool:
    return buildable_sha(pull) != pull.head_sha


def buildable_sha(pull: PullRequest) -> str | None:
    """Return the pull request's newest commit that may run."""
    return pull.approved_sha if pull.provenance == FORK else pull.head_sha


def domain_obstacle(provenance: Provenance, settings: Settings) -> str | None:
    """Return why the code may not be served: a fork's scripts could set others' cookies."""
    if provenance != FORK or not (fault := fork_domain_fault(settings)):
        return None
    return (
        f"Forks get no preview on this server, because they need a domain of their own and {fault}."
        f" For its operator: {fork_domain_remedy(settings)}"
    )


def container_obstacle(runtime: RuntimeName, *, trusted: bool, allowed: bool) -> str | None:
    """Return why this code may not share the host's kernel, if it would on this runtime.

    No setting lets code that is not trusted do so.
    """
    if has(runtime, "own kernel"):
        return None
    if not trusted:
        return (
            "Isolated code never runs in a container, which shares the host's kernel. "
            "It needs a new machine, on a server whose node.runtime is another."
        )
    if not allowed:
        return (
            "Its machine is a container, and this server does not allow those. Its operator can "
            "set node.allow_containers. Or reset the preview, which then starts with new data."
        )
    return None


def boundary_obstacle(
    provenance: Provenance, isolated: bool, runtime: RuntimeName, *, waived: bool
) -> str | None:
    """Return why a fork or an isolated bot may not run on a runtime that is no boundary."""
    if waived or not (isolated and provenance in (FORK, "bot")):
        return None
    if has(runtime, "security boundary"):
        return None
    return (
        "This server runs machines under emulation, which is no security boundary, so "
        f"{'forks' if provenance == FORK else 'isolated bots'} get no preview. "
        "Its operator can set node.allow_emulated_forks."
    )
