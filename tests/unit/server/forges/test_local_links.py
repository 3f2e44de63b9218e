import pytest

from previewer.common.config.settings import Settings
from previewer.server.forges.local_links import NOTE, hidden_links, without

POLLING = Settings(github={"token": "token", "repositories": ["acme/shop"]})
URL = "http://shop-pr-1.localhost:8080"


@pytest.mark.parametrize(
    ("text", "posted"),
    [
        (f"<{URL}> is serving.", "A local link is serving."),
        (f"It failed. <{URL}> is still serving.", "It failed. A local link is still serving."),
        (f"It is on its way to <{URL}>", "It is on its way to a local link"),
        (f"[Report a bug]({URL}/report)", "Report a bug"),
    ],
)
def test_a_sentence_stays_whole_without_its_link(text, posted):
    assert without(hidden_links(POLLING), text) == f"{posted}\n\n{NOTE}"
