"""What `init` reads from an example .env file."""

from previewer.cli.init.folder import Folder
from previewer.cli.init.variables import declared


def test_json_is_read_and_an_ambiguous_example_counts_as_none(tmp_path):
    (tmp_path / ".env.example").write_text('ACCOUNT="{"type":"x"}"\n' + r"SHARE='\\host'")
    examples = {name: each.example for name, each in declared(Folder.at(tmp_path)).items()}
    assert examples == {"ACCOUNT": '{"type":"x"}', "SHARE": ""}
