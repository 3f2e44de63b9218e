"""The runtime suite on KVM, inside an emulated host. Put QEMU 10 first on PATH: 7.2 is unstable."""

import subprocess
from base64 import b64encode

import pytest

from previewer.common.config.settings import Settings
from previewer.node.images import builder, recipes
from tests.support.debian import make_disk, running_debian
from tests.support.packaging import ROOT

SUITE = "tests/e2e/test_runtimes.py"
RUNTIME = """
from previewer.common.config.settings import Settings
from previewer.node.images import builder, recipes
from previewer.node.runtimes.registry import Registry
cache, recipe = Settings().cache_dir, recipes.find_recipes({})["minimal"]
print(Registry("microvm", cache, lambda: builder.build(cache, print, recipe)).default.name)
"""
PREPARE = """
apt-get -q update
apt-get -qy install --no-install-recommends bubblewrap e2fsprogs git-lfs iproute2 mmdebstrap \\
    nftables python3-venv xfsprogs
modprobe kvm_amd
mkdir /src && cd /src && base64 -d | tar -xzf -
python3 -m venv /venv
/venv/bin/pip install -q -c previewer/constraints.txt -e . pytest pytest-timeout
"""


@pytest.mark.timeout(4 * 3600)
def test_the_runtime_suite_passes_on_nested_kvm(tmp_path):
    wanted = recipes.find_recipes({}).values()
    make_disk(tmp_path, [builder.build(Settings().cache_dir, print, each) for each in wanted])
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "--format=tar.gz", "HEAD"])
    with running_debian(tmp_path, 1, cpus=2) as debian:
        debian.await_boot()
        debian.run(PREPARE, b64encode(archive).decode())
        assert debian.run(f"/venv/bin/python -c '{RUNTIME}'") == "kvm"
        options = "--noconftest -k microvm --basetemp /var/tmp/tests --timeout 3600 -v --tb=short"
        results = debian.run(f"cd /src && /venv/bin/pytest {options} {SUITE} | tee /root/results")
        print(results)
        assert " passed" in results and "FAILED" not in results and "ERROR" not in results
