from unittest.mock import Mock

import pytest

from previewer.cli import env
from previewer.cli.mcp.tools import Tools
from previewer.common.errors import PreviewerError


def client_that_gets(command):
    client = Mock()
    client.send.return_value.json.return_value = {"command": command}
    client.preview.return_value = {"token": None}
    return client


@pytest.mark.parametrize(
    ("command", "outcome"), [(None, "Nothing runs now"), ({"id": "1"}, "have started")]
)
def test_the_command_and_the_tool_change_variables_alike(monkeypatch, capsys, command, outcome):
    client = client_that_gets(command)
    monkeypatch.setattr(env, "connect", lambda: client)
    env.set_variables("shop", ["A=1"])
    assert outcome in capsys.readouterr().err
    assert outcome in Tools(client).env_set("shop", {"A": "1"})
    first, second = client.send.call_args_list
    assert first == second == (("PATCH", "/previews/shop/env"), {"json": {"env": {"A": "1"}}})


def test_a_restart_that_fails_says_that_the_change_is_kept():
    client = client_that_gets({"id": "1"})
    client.finish.side_effect = PreviewerError("web exited.")
    with pytest.raises(PreviewerError, match=r"web exited\. The change is kept\."):
        Tools(client).env_set("shop", {"A": None})
