"""Whether a pull request asks for a preview, and why it may still get none. Pure."""

import hashlib
import json
from collections.abc import Sequence

from previewer.common.config.patterns import select
from previewer.common.config.project import FILE_NAME, PreviewOptions
from previewer.server.forges.reader import LivePullRequest

SWITCHED_OFF = "This server is no longer set up to preview this repository."
NO_FILE = f"This commit has no {FILE_NAME}. Put it back to have new commits deployed."


def missing_label(options: PreviewOptions, pull: LivePullRequest) -> str | None:
    """Return the refusal for a pull request that lacks the required label, or None.

    Without the label it has not asked for a preview, so it is told only if it once had.
    """
    labels = {label.casefold() for label in pull.labels}
    if options.label and options.label.casefold() not in labels:
        return f'Only pull requests with the label "{options.label}" get a preview.'
    return None


def filtered_out(
    options: PreviewOptions, pull: LivePullRequest, changed: Sequence[str] | None
) -> str | None:
    """Return why the filters on drafts and paths exclude a pull request, or None.

    `changed` is None when the list of changed files is unknown or incomplete.
    """
    if pull.draft and not options.drafts:
        return "Drafts get no preview. Mark it ready for review, or set preview.drafts = true."
    if options.paths is not None and changed is not None and not select(options.paths, changed):
        return f"It changes none of the files that preview.paths names in {FILE_NAME}."
    return None


def fingerprint(pull: LivePullRequest) -> str:
    """Hash the facts of a pull request that decide its verdict and its title."""
    facts = [
        pull.open,
        pull.head_sha,
        pull.base_branch,
        pull.draft,
        sorted(pull.labels),
        pull.title,
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
