"""Leaving out of a post the links that would open only on the server's own computer. Pure."""

import re

from previewer.common.config.settings import Settings

NOTE = "<sub>This preview runs on one person's computer, so its links are left out.</sub>"

_URL = r"https?://(?:[\w.-]+\.)?localhost\b[^\s)>`|]*"
_LINK = re.compile(rf"\[((?:\\.|[^\]\\])*)\]\({_URL}\)|<?{_URL}>?")


def hidden_links(settings: Settings) -> re.Pattern[str] | None:
    """Return the pattern of the links to leave out of posts, or None to keep them all."""
    forge = settings.forge
    hides = forge and forge.polls and settings.is_local and not forge.post_local_links
    return _LINK if hides else None


def without(links: re.Pattern[str] | None, text: str) -> str:
    """Return the text without those links. A link keeps its words, unless they are its address."""
    if links is None or not links.search(text):
        return text

    def words(link: re.Match[str]) -> str:
        begins_sentence = link.start() == 0 or text.endswith(("\n", ". "), 0, link.start())
        return links.sub("A local link" if begins_sentence else "a local link", link[1] or link[0])

    return f"{links.sub(words, text)}\n\n{NOTE}"
