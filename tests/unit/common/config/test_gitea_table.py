import pytest

from previewer.common.config.document import parse_document
from previewer.common.config.gitea import GiteaSettings
from previewer.common.errors import Invalid

TABLE = 'url = "https://git.example.com"\ntoken = "t"\nrepositories = ["acme/shop"]\n'


def bots(entry):
    return parse_document(GiteaSettings, f'{TABLE}bots = ["{entry}"]'.encode(), "config.toml").bots


@pytest.mark.parametrize("entry", ["@ci", "renovate[bot]", "ci, deps", "ci@example.com", ""])
def test_a_bot_that_no_account_could_match_is_refused(entry):
    with pytest.raises(Invalid, match="one account's name"):
        bots(entry)


def test_a_bots_name_may_have_wildcards_and_stray_spaces():
    assert bots(" CI.v2_*-bot ") == ("CI.v2_*-bot",)
