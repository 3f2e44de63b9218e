"""Whatever a Dockerfile, its scripts and a Compose file say, `init` writes a valid file."""

import json
import posixpath
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from previewer.cli.init import draft_for
from previewer.cli.init.containers import dockerfile
from previewer.cli.init.folder import Folder
from previewer.common.config.project import parse_project
from previewer.common.errors import Invalid
from tests.support.fuzzing import fewer_examples, must_reach, nearly, reached

WORDS = ("\n", "\\\n", '"', "'", "[", "${", "$$", "..", "/", "*", " ", "<<A\n", "²", "9" * 5000)
INSTRUCTIONS = (
    *("FROM node:22 AS a", "FROM --platform=$P a AS b", "FROM ${BASE:-node}"),
    *("ARG BASE=node PORT", "ENV A=/b/c DATA_DIR='/d e'", "ENV PORT 3000", "EXPOSE $PORT 53/udp"),
    *("WORKDIR /b", "WORKDIR ../ui", "COPY . .", 'COPY ["package*.json", "./"]', "ADD ui /a"),
    *("COPY --from=a /b/dist www", "COPY --from=0 /b/node_modules www/node_modules"),
    *("RUN npm run build && mv www/a.js www/b.js", "RUN <<A\nmkdir -p data /srv/a\nA"),
    *('VOLUME ["/b/www/a", "/d"]', 'ENTRYPOINT ["tini", "--", "./start.sh"]', "CMD node a.js"),
)
COMMANDS = (
    *("cd /b", "cd ui", "if [ -f a ]; then", "fi", "until npm run migrate; do", "done"),
    *("./start.sh", "sh -c 'npm run seed'", "node worker.js &", 'exec gosu a "$@"', "node a.js"),
)
SERVICES = {
    "web": {"build": {"context": ".", "target": "a"}, "volumes": ["./ui:/a", "data:/b/data"]},
    "worker": {"extends": "web", "command": ["./start.sh", "node", "worker.js"]},
    "jobs": {"extends": {"file": "compose.yaml", "service": "worker"}, "working_dir": "/a"},
    "setup": {"<<": [{"build": "."}], "restart": "no", "entrypoint": "npm run migrate"},
    "db": {"image": "postgres:${V:-16}", "environment": ["A=${B:?c}"], "expose": [5432]},
}
PACKAGE = json.dumps({"scripts": {"start": "node a.js", "build": "a"}})


def lines_of(choices, first=""):
    some = st.lists(st.sampled_from(choices), min_size=1, max_size=8)
    return nearly(some.map(lambda lines: first + "\n".join(lines)), WORDS)


@must_reach
@given(lines_of(INSTRUCTIONS, "FROM a\n"))
def test_a_dockerfiles_stages_have_absolute_paths_and_real_ports(text):
    file = dockerfile.read(SimpleNamespace(read=lambda _: text), "Dockerfile")
    assert all(0 < index < len(file.stages) for index in file.names.values())
    for stage in file.stages:
        for path in (stage.workdir, *(each.target for each in stage.copies)):
            assert path.startswith("/") and posixpath.normpath(path) == path
        assert all(0 < each < 65536 for each in stage.ports)
        reached(stage.copies or stage.ports)


COMPOSE = st.lists(st.sampled_from(list(SERVICES)), max_size=3).map(
    lambda names: {"services": {each: SERVICES[each] for each in ("web", *names)}}
)


@must_reach
@fewer_examples(4)
@given(
    lines_of(INSTRUCTIONS, 'FROM node\nWORKDIR /b\nCOPY . .\nCMD ["./start.sh"]\n'),
    lines_of(COMMANDS),
    st.none() | nearly(COMPOSE, ("web", "..", "/", "a" * 300, ".:/", "compose.yaml", "\ud800")),
)
def test_containers_give_a_valid_file_or_name_the_one_at_fault(
    tmp_path_factory, image, script, compose
):
    texts = {"Dockerfile": image, "start.sh": script, "package.json": PACKAGE, "ui/a.js": ""}
    texts |= {"compose.yaml": json.dumps(compose)} if compose else {}
    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as place:
        ((root := Path(place).resolve()) / "ui").mkdir()
        for name, text in texts.items():
            (root / name).write_text(text, "utf-8")
        # Neither git nor Docker is asked.
        with (
            patch.object(Folder, "at", lambda path: Folder(path, frozenset(texts))),
            patch("shutil.which", lambda _: None),
        ):
            try:
                written = draft_for(root).render()
            except Invalid as refusal:
                assert any(name in refusal.message for name in texts)
                return
    assert parse_project(written.encode()).processes
    reached()
