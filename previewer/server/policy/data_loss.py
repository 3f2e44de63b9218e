"""Which comparisons keep a commit's check from passing."""

from collections.abc import Sequence

from previewer.server.model import Comparison, Release


def still_applied(comparisons: Sequence[Comparison], release: Release) -> list[Comparison]:
    """Return the comparisons of deploys whose migrations the release has, unchanged."""
    applied = release.applied.items()
    return [each for each in comparisons if each.deploy_id and each.migrations.items() <= applied]


def made_by(comparisons: Sequence[Comparison], sha: str) -> list[Comparison]:
    """Return the comparisons of the commit's own deploys. A branch's check rests on no others.

    A branch keeps its migrations for good, so one loss would otherwise mark every later commit.
    """
    return [each for each in comparisons if each.deploy_id and each.after.sha == sha]


def unaccepted(
    comparisons: Sequence[Comparison], release: Release, *, isolated: bool
) -> list[Comparison]:
    """Return the unaccepted comparisons that did not find every value kept, oldest first.

    An isolated preview's own code could have forged its counts, so they settle nothing.
    """
    relevant = [each for each in still_applied(comparisons, release) if each.measured]

    def is_settled(comparison: Comparison) -> bool:
        same = [each for each in relevant if each.migrations == comparison.migrations]
        # Without recognised migrations, two deploys may have applied quite different ones.
        same = same if "" not in comparison.migrations else [comparison]
        # A comparison that began from a base has measured all that the pull request adds.
        measured_since = any(
            each.is_complete and (each in same or each.checkpoint is None)
            for each in relevant[relevant.index(comparison) :]
        )
        accepted = any(each.accepted_by for each in same)
        return accepted or (measured_since and not (comparison.changed_values or isolated))

    return [each for each in relevant if not is_settled(each)]
