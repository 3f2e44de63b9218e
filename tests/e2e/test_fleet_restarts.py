"""Visitors during restarts of a fleet's node. It needs no Nomad, as no machine has to be placed."""

import json
from contextlib import closing

from previewer.admin.demo.installation import free_port
from previewer.server.machines.fleet.authority import Authority
from previewer.server.model import Member
from previewer.server.store import Store
from tests.support.load import APP, under_load
from tests.support.node import running_node
from tests.support.world import running_world

RESTARTS = 3


def make_a_fleet(world, address, authority):
    """Have the server reach its one node as the member of a fleet whose Nomad is down."""
    server = world.server
    server.stop()
    with closing(Store(server.state_dir / "previewer.db")) as store:
        store.members.add(Member(id="one", name="one", address=address))
    fleet = {"nomad_url": f"https://127.0.0.1:{free_port()}", "authority_file": str(authority)}
    lines = [each for each in server.config.read_text().splitlines() if "node.socket" not in each]
    lines += [f"fleet.{key} = {json.dumps(value)}" for key, value in fleet.items()]
    server.config.write_text("\n".join(lines))
    server.start()


async def test_no_request_fails_through_restarts_that_the_probes_notice(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("fleet"), f"127.0.0.1:{free_port()}"
    (certificate := folder / "node.pem").write_text(Authority(folder / "key").for_node("127.0.0.1"))
    remote = {"node.listen": address, "node.certificate_file": str(certificate)}

    def await_state(state):
        world.wait_for(state, lambda: world.server.api("/nodes").json()[0]["state"] == state, 60)

    def restart():
        for _ in range(RESTARTS):
            node.stop()
            await_state("unreachable")
            node.start()
            assert world.server.request("GET", url).text == "read"
            await_state("up")

    with (
        running_node(folder, runtime="gvisor", more=remote) as node,
        running_world(folder, {"node.socket": str(node.socket)}, app=True) as world,
    ):
        pull = world.open({"app.py": APP})
        url = world.deployed(pull)["url"]
        make_a_fleet(world, address, folder / "key")
        world.until(pull, node="one", available=True)
        assert world.server.request("GET", url).text == "read"
        outcomes, posted = await under_load(world.server.port, url, restart)
        assert outcomes.keys() == {"read", "written"}
        assert sorted(world.server.request("GET", f"{url}/saved").text.split()) == sorted(posted)
