"""The labels of a view's hosts. Each is one DNS label, so that a wildcard certificate covers it.

    shop-pr-12             shop-pr-12---5f0c2a91be
    shop-pr-12--api        shop-pr-12---5f0c2a91be--api--KEY
    acme.shop-pr-12        shop-pr-12---5f0c2a91be---acme

A script's call to a second host may carry no cookie. The key, which no address bar shows, then
stands in for it.
"""

import re
import secrets
from dataclasses import dataclass

from previewer.common.config.settings import Settings
from previewer.common.names import SEPARATOR, VIEW_SEPARATOR, slug
from previewer.server.auth.preview_sessions import PreviewSessions
from previewer.server.model import Preview, Release

# With the longest name of a process, these fill a label's 63 characters.
_STEM_LENGTH, _RANDOM_BYTES, KEY_LENGTH = 14, 5, 12
_NAME = re.compile(rf"[a-z0-9-]+?{VIEW_SEPARATOR}[0-9a-f]{{{2 * _RANDOM_BYTES}}}")


def new_view_name(stem: str) -> str:
    return view_name(stem, secrets.token_hex(_RANDOM_BYTES))


def view_name(stem: str, hex_digits: str) -> str:
    return f"{slug(stem, _STEM_LENGTH)}{VIEW_SEPARATOR}{hex_digits[: 2 * _RANDOM_BYTES]}"


def view_name_in(label: str) -> str:
    """Return the name of the view that a label belongs to, or ""."""
    return found[0] if (found := _NAME.match(label)) else ""


@dataclass(frozen=True)
class ViewHosts:
    preview_name: str
    name: str
    key: str
    domain: str

    @classmethod
    def of(
        cls, settings: Settings, sessions: PreviewSessions, preview: Preview, name: str
    ) -> "ViewHosts":
        """Return the hosts of the preview's view or test copy that has this name."""
        key = sessions.derive("view", name)[:KEY_LENGTH]
        return cls(preview.name, name, key, settings.domain(preview.isolated))

    def labels(self, release: Release) -> list[str]:
        """Return the view's label for each host that the release has."""
        return [self.for_view(each) for each in release.labels(self.preview_name)]

    def for_view(self, label: str) -> str:
        """Return the view's label that stands for one of the preview's."""
        tenant, _, own = label.rpartition(".")
        if tenant:
            return VIEW_SEPARATOR.join([self.name, *tenant.split(".")])
        process = own.removeprefix(self.preview_name)
        return f"{self.name}{process}{SEPARATOR}{self.key}" if process else self.name

    def for_preview(self, label: str) -> str | None:
        """Return the preview's label for which one of the view's stands, or None."""
        rest = label.removeprefix(self.name)
        if rest.startswith(VIEW_SEPARATOR):
            found = ".".join([*rest.split(VIEW_SEPARATOR)[1:], self.preview_name])
        else:
            found = self.preview_name + rest.rpartition(SEPARATOR)[0]
        return found if secrets.compare_digest(self.for_view(found), label) else None
