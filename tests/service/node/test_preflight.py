"""A host that cannot run machines is told so at once, by the node and by `doctor`."""

import subprocess

import pytest

from previewer.admin.demo.installation import PREVIEWER
from tests.support.node import needs_root

LACKS = {
    "cgroups": "mount -t tmpfs -o ro none /sys/fs/cgroup",
    "loop devices": "mount -t tmpfs none {folder}/node; mount --bind /bin/false $(which losetup)",
    "sandbox": "mount --bind /bin/false $(which setpriv)",
}


@needs_root
@pytest.mark.parametrize("lack", LACKS)
@pytest.mark.long
def test_the_node_ends_for_good_and_doctor_fails(tmp_path, lack):
    (tmp_path / "node").mkdir()
    (config := tmp_path / "config.toml").write_text('state_dir = "."\nlisten = "127.0.0.1:1"')
    script = f'{LACKS[lack].format(folder=tmp_path)}; exec "$@"'

    def run(command):
        line = ["unshare", "--mount", "sh", "-ec", script, "sh", *PREVIEWER, command]
        return subprocess.run([*line, "--config", config], capture_output=True, text=True)

    node, doctor = run("node"), run("doctor")
    assert (node.returncode, doctor.returncode) == (78, 1)
    assert f"{lack} cannot be used" in node.stderr and f"fail  {lack}" in doctor.stdout
