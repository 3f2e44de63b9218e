"""What the comment, the check, the API and the dashboard call a merge check's result. Pure."""

from previewer.server.model import MergeResult


def describe_merge(result: MergeResult | None) -> str:
    """Return a sentence, without its full stop, that holds nothing from a guest."""
    if result is None:
        return "The migrations are yet to be tried on the default branch"
    if result.status == "passes":
        return "The migrations pass when merged into the default branch"
    if result.inconclusive:
        return "The migrations could not be checked against the default branch"
    if result.status == "fails":
        return "This fails to migrate when merged into the default branch"
    if result.migration_conflicts:
        return "A migration conflicts with the default branch"
    return "This conflicts with the default branch, so its migrations were not tried there"
