"""What `secret set` reads from its standard input and from a .env file."""

import subprocess

import pytest

from previewer.cli.secrets import parse_env, parse_value
from previewer.common.errors import Invalid


@pytest.mark.parametrize("end", ["", "\n", "\r\n", "\n\n"])
def test_one_line_loses_its_end(end):
    assert parse_value(f" token {end}") == " token "


@pytest.mark.parametrize("text", ["a\nb", "a\nb\n", "a\r\nb\r\n", "\na\n\n"])
def test_several_lines_are_kept_as_they_are(text):
    assert parse_value(text) == text


def test_an_openssh_key_is_usable_however_it_was_piped(tmp_path):
    file = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file], check=True)
    key = file.read_text()
    assert {parse_value(each) for each in (key, key[:-1], key.replace("\n", "\r\n"))} == {key}


@pytest.fixture
def node_app(tmp_path):
    (tmp_path / "package.json").write_text("{}")
    return [tmp_path]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('"{"type":"x"}"', '{"type":"x"}'),
        ('"["a", "b"]" \r', '["a", "b"]'),
        (r'"{"key":"a\nb"}"', '{"key":"a\nb"}'),
        (r"""'{"key":"a\nb#"}'""", r'{"key":"a\nb#"}'),
        (r"'^\d+$' # digits", r"^\d+$"),
        (r'"a\nb"', "a\nb"),
        ('"a\r\nb"', "a\nb"),
        (r"C:\temp", r"C:\temp"),
        (" # nothing", ""),
    ],
)
def test_a_value_is_read_as_the_loaders_that_accept_it_do(node_app, written, value):
    for folders in ([], node_app):
        assert parse_env(f"A={written}\nB=2\n", folders) == {"A": value, "B": "2"}


@pytest.mark.parametrize(
    "written",
    [
        r"'hush\\x'",
        r"'hush\'s'",
        r'"hush\$x"',
        r'"hush\d"',
        "`hush`",
        '"{"hush":"#fff"}"',
        r'"{"hush":"\\"}"',
        '"hush" "x"',
        '"hush',
    ],
)
def test_a_value_on_which_loaders_differ_is_refused_by_its_line(written):
    with pytest.raises(Invalid, match=r"[Ll]ine 4\b") as refusal:
        parse_env(f"A=1\n# note\n\nB={written}\nC=3\n")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "value"), [("a#b", "a#b"), (r'"a\"b"', 'a"b'), (r'"a\\b"', r"a\b")]
)
def test_what_only_nodes_loader_reads_otherwise_is_refused_beside_its_app(node_app, written, value):
    assert parse_env(f"A={written}") == {"A": value}
    with pytest.raises(Invalid, match="Line 1 "):
        parse_env(f"A={written}", node_app)


def test_a_reference_that_is_kept_is_pointed_out(capsys):
    assert parse_env("A='${X}'\nB=${A}") == {"A": "${X}", "B": "${A}"}
    assert capsys.readouterr().err == "Line 2 names a variable, which is not substituted.\n"


@pytest.mark.parametrize("written", [r"C:\temp", r'"a\nb"', r'"{"key":"a\nb"}"'])
def test_a_backslash_that_rubys_loader_reads_otherwise_is_refused_beside_its_app(tmp_path, written):
    (tmp_path / "Gemfile").touch()
    with pytest.raises(Invalid, match="Line 1 has a backslash outside single quotes"):
        parse_env(f"A={written}", [tmp_path])
    sound = f"A='{written}'\nB=b # \\\nC=\"c\" # \\\n"
    assert parse_env(sound, [tmp_path]) == {"A": written, "B": "b", "C": "c"}


def test_a_reference_without_braces_is_pointed_out_where_loaders_substitute_it(node_app, capsys):
    for folders, said in (([], False), (node_app, True)):
        assert parse_env("A=pa$word", folders) == {"A": "pa$word"}
        assert ("Line 1 names a variable" in capsys.readouterr().err) == said
