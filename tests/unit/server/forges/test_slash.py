import pytest

from previewer.common.errors import Invalid
from previewer.server.forges.slash import Invocation, command_lines, parse


@pytest.mark.parametrize(
    "body",
    [
        "/preview restore good",
        "\ufeff  /Preview\u00a0 RESTORE\t`good` \r\n",
        "Oops.\r\n/preview restore good\r\nThanks!",
        "- one\n- two\n/preview restore good",
        "> /preview destroy\n\n/preview restore good <!-- please -->",
        "```\n/preview destroy\n```\n/preview restore good",
        "<!-- a note -->\n/preview restore good",
    ],
)
def test_a_command_is_read_as_people_really_write_it(body):
    assert parse(command_lines(body)) == [Invocation("restore", "good")]


@pytest.mark.parametrize(
    "body",
    [
        "> /preview reset",
        "> You could try\n/preview reset",
        "```sh\n/preview reset\n```",
        "~~~\r\n/preview reset",
        "1. Try:\n   ```\n   /preview reset\n   ```",
        "Try:\n\n    /preview reset",
        "`/preview reset`",
        "<!--\n\n/preview reset\n\n-->",
        "Hello <!--\n/preview reset\n-->",
        "<pre>\n/preview reset\n</pre>",
        "Try /preview reset",
        "/previews reset",
        "<!-- previewer reply 1 -->\n/preview reset",
        "x" * 15_980 + "\n/preview restore good-one",
    ],
    ids=lambda body: body[:30],
)
def test_text_that_only_mentions_a_command_is_ignored(body):
    assert command_lines(body) == ()


def test_several_commands_keep_their_order_and_a_bare_one_asks_for_help():
    invocations = parse(command_lines("/preview checkpoint a_b_\n/preview deploy\n/preview"))
    assert invocations == [
        Invocation("checkpoint", "a_b_"),
        Invocation("deploy"),
        Invocation("help"),
    ]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("/preview restor x", "Did you mean `/preview restore NAME`"),
        ("/preview rm", "Did you mean `/preview destroy`"),
        ("/preview restore", "Put `/preview restore NAME` on"),
        ("/preview checkpoint two words", "Put `/preview checkpoint NAME` on"),
        ("/preview destroy nothing", "Put `/preview destroy` on"),
        ("/preview keep\n" * 6, "at most 5"),
        ("/preview restore " + "x" * 300, "at most 200"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(body, advice):
    with pytest.raises(Invalid, match=advice):
        parse(command_lines(body))
