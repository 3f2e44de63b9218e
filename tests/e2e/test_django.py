"""A framework's own starter project, with its dependencies installed inside the guest."""

import subprocess
import sys

from tests.support.cli import Checkout


def test_init_and_up_serve_a_project_fresh_from_startproject(world, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "django", "startproject", "shop"], cwd=tmp_path, check=True
    )
    checkout = Checkout(tmp_path / "shop")
    checkout.commit({"requirements.txt": "Django>=5.2,<5.3\n"})
    assert "for Django" in world.cli("init", checkout.path).stdout
    checkout.commit({})
    url = world.cli.json("up", checkout.path)["url"]
    assert "The install worked successfully" in world.server.request("GET", url).text
    assert "Log in" in world.server.request("GET", f"{url}/admin/login/").text
