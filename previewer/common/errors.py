"""Failures that a person can act on. They keep their kind and hint across both HTTP APIs."""

from collections.abc import Mapping
from typing import ClassVar


class PreviewerError(Exception):
    """An error with a message for a person, and a `hint` that says what to do next."""

    status: ClassVar[int] = 500

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message

    def to_json(self) -> dict[str, str | None]:
        return {"error": self.message, "hint": self.hint}


class Invalid(PreviewerError):
    status = 400


class Incomplete(Invalid):
    """An upload that omits content which the server lacks. A full upload may work."""

    status = 422


class Unauthorized(PreviewerError):
    status = 401


class Forbidden(PreviewerError):
    status = 403


class NotFound(PreviewerError):
    status = 404


class Conflict(PreviewerError):
    """A request that is valid, but not possible in the present state."""

    status = 409


class Stopped(Conflict):
    """A request to a machine that is not running. Work that had started it can start it again."""

    status = 424


class TooLarge(PreviewerError):
    status = 413


class Unavailable(PreviewerError):
    """A temporary fault: the outcome is unknown, and the same call may work later."""

    status = 503

    def __init__(
        self, message: str, hint: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, hint)
        self.retry_after = retry_after


class Unfinished(Unavailable):
    """A change that is stored, but has not had all its effect yet. The server keeps trying."""


class NodeAway(Unavailable):
    """A node that takes no connections, as while it restarts. Nothing has been sent to it."""


class Damaged(PreviewerError):
    """A file of one machine or snapshot that cannot be read. All else on its node still works."""

    status = 417


class WrongInstallation(Unavailable):
    """A request to another server's node, which counts as unreachable until that is mended."""

    status = 421


class OtherRelease(Unavailable):
    """A mismatch between two programs' releases. One of the programs has to be replaced."""

    status = 412


class NoRoom(PreviewerError):
    """A lack of disk or memory on the host for more work."""

    status = 507


class Unsupported(PreviewerError):
    """A host that cannot run machines until a person changes it, so a retry is no use."""

    exit_status: ClassVar[int] = 78  # EX_CONFIG


def explain(error: Exception) -> str:
    """Return a message about any error, for the person who meets it."""
    if isinstance(error, PreviewerError):
        return str(error)
    reason = error.strerror if isinstance(error, OSError) else None
    return (
        f"The server met an error of its own ({reason or type(error).__name__}). "
        "Its log has the details. Ask the operator, or try again."
    )


def error_from_json(status: int, body: Mapping[str, str]) -> PreviewerError:
    refusals = (Invalid, Unauthorized, Forbidden, NotFound, Conflict, TooLarge)
    kinds = (*refusals, Incomplete, Stopped, Unavailable, WrongInstallation, OtherRelease, NoRoom)
    kind = next((kind for kind in (*kinds, Damaged) if kind.status == status), PreviewerError)
    return kind(body["error"], body.get("hint"))
