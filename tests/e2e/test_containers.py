"""What only a container has: its confinement, a sleep without memory, and Docker beside gVisor."""

import errno
import shlex
from pathlib import Path

import pytest

from previewer.common.errors import Forbidden
from previewer.common.protocol import GIB, MIB, Shape
from previewer.node.runtimes.container import ids, runtime
from tests.support.node import Guest, needs_root, running_node
from tests.support.world import running_world

pytestmark = needs_root

SHAPE = Shape(image="minimal", cpus=1, memory=256 * MIB, disk=2 * GIB)
ALLOWING = {"node.allow_containers": True}

# bpf, perf_event_open, userfaultfd, io_uring_setup and keyctl, and then getpid as a control.
SYSTEM_CALLS = """
import ctypes, socket
libc = ctypes.CDLL(None, use_errno=True)
for number in (321, 298, 323, 425, 250, 39):
    print(ctypes.get_errno() if libc.syscall(number, -1, 0, 0, 0, 0) < 0 else 0)
for family in (socket.AF_VSOCK, socket.AF_KEY, socket.AF_INET):
    print(ctypes.get_errno() if libc.socket(family, socket.SOCK_STREAM, 0) < 0 else 0)
"""
MANY_THREADS = """
import threading
threading.stack_size(32768)
done, count = threading.Event(), 0
try:
    for count in range(5000):
        threading.Thread(target=done.wait).start()
except RuntimeError:
    pass
done.set()
print(count)
"""
WRITES_AS_IT_ENDS = """
mkdir /run/service/cache
printf '%s\\n' '#!/bin/sh' 'trap "echo written >/app/last; exit" TERM' ': >/run/up' \\
    'while :; do sleep 0.1; done' >/run/service/cache/run
chmod +x /run/service/cache/run
s6-svscanctl -a /run/service
until [ -e /run/up ]; do sleep 0.1; done
"""
COMPOSE_APP = {
    "previewer.toml": """
machine.services = ["docker"]
steps.import = { run = "bash import.sh", watch = ["import.sh"] }
steps.build = { run = "docker compose build", watch = ["Dockerfile", "web.py"] }
processes.web = { run = "docker compose up", port = 8000 }
""",
    "import.sh": """
python=$(readlink -f /usr/bin/python3)
libraries=$(ldd $python | grep -o '/[^ ]*')
tar -ch --exclude='config-*' /usr/bin/python3 /usr/lib/${python##*/} $libraries |
    docker import - python
""",
    "Dockerfile": "FROM python\nCOPY web.py /\n",
    "compose.yaml": """
services:
  web:
    build: .
    init: true
    command: [/usr/bin/python3, /web.py]
    ports: ["8000:8000"]
    depends_on: [store]
  store:
    image: python
    init: true
    command: [/usr/bin/python3, -m, http.server, --directory, /data, "80"]
    volumes: ["data:/data"]
volumes:
  data:
""",
    "web.py": """
import http.server, urllib.request

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = urllib.request.urlopen(f"http://store{self.path}").read()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
""",
}


def python(program):
    return f"python3 -c {shlex.quote(program)}"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node"), runtime="gvisor", more=ALLOWING) as node:
        yield node


@pytest.fixture
def guest(node):
    guest = Guest(node.client, "one", node.client.template(SHAPE, print, "container").id)
    guest.create()
    yield guest
    for machine in node.client.machines():
        print(node.client.console(machine.id))
        node.client.remove(machine.id)


def test_its_root_is_nobody_on_the_host_and_shares_no_id(node, guest):
    other = Guest(node.client, "two", guest.request.snapshot)
    other.create()
    maps = [each.run("cat /proc/self/uid_map").split() for each in (guest, other)]
    first, second = (int(each[1]) for each in maps)
    assert min(first, second) >= ids.FIRST and abs(first - second) >= ids.COUNT

    owners = "stat -c %u /etc/passwd /dev/null /proc/sys/kernel/core_pattern"
    assert guest.run(owners).split() == ["0", "65534", "65534"]
    assert Path("/dev/null").stat().st_uid < ids.FIRST  # crun gives away its standard streams
    on_disk = "mount --bind / /mnt && find /mnt/dev -type b,c | wc -l"
    assert guest.run(on_disk, user="root") == "0"


def test_the_filter_closes_what_apps_do_not_need(guest):
    answers = list(map(int, guest.run(python(SYSTEM_CALLS), user="root").split()))
    assert answers == [*[errno.ENOSYS] * 5, 0, *[errno.EAFNOSUPPORT] * 2, 0]


def test_it_is_held_to_its_memory_processors_and_processes(node, guest):
    def allocate(size):
        return guest.run(python(f"b'x' * {size}") + "; echo $?")

    assert allocate(SHAPE.memory // 2) == "0"
    assert not node.client.machine(guest.id).oom_kills
    assert "137" in allocate(SHAPE.memory).splitlines()
    assert not node.client.machine(guest.id).out_of_memory  # which would say that it was stopped
    assert node.client.machine(guest.id).oom_kills

    node.client.reshape(guest.id, SHAPE.model_copy(update={"memory": GIB}))
    most = runtime.ALLOWANCE.threads
    assert most - 100 < int(guest.run(python(MANY_THREADS))) < most
    assert node.processor_quota(guest.id) == SHAPE.cpus


def test_a_sleep_lets_services_write_what_they_hold(node, guest):
    guest.run(WRITES_AS_IT_ENDS, user="root")
    node.client.sleep(guest.id)
    started = node.client.start(guest.id)
    assert (started.booted, started.memory_lost) == (True, None)
    assert guest.run("cat /app/last") == "written"


def test_a_node_that_allows_none_ends_them_and_keeps_their_data(node, guest):
    guest.run("echo saved >/app/file")
    node.client.capture(guest.id, "saved")
    guest.run("echo later >/app/file")
    allowing = node.config.read_text()
    try:
        node.stop()
        node.config.write_text(allowing.replace("true", "false"))
        node.start()
        assert node.client.machine(guest.id).state == "asleep" and not node.processes(guest.id)
        assert node.client.info().offered == ("gvisor",)
        for refused in (
            lambda: node.client.start(guest.id),
            lambda: node.client.restore(guest.id, "saved"),
            Guest(node.client, "two", "saved").create,
        ):
            with pytest.raises(Forbidden):
                refused()
    finally:
        node.stop()
        node.config.write_text(allowing)
        node.start()
    node.client.start(guest.id)
    assert guest.run("cat /app/file") == "later"


def test_compose_serves_beside_gvisor_and_keeps_its_volume(tmp_path):
    with running_world(tmp_path, {"node.runtime": "gvisor", **ALLOWING}, app=True) as world:
        repo, cli = world.repository(COMPOSE_APP), world.cli
        repo.push("main", {})
        assert not (base := world.bases(repo))["error"], base
        preview = world.deployed(world.open({"README": "A change"}, repo))
        name, url = preview["name"], preview["url"]
        assert preview["runtime"] == "container"
        assert any(each["name"].startswith("clone the base") for each in preview["deploy"]["steps"])

        def write(text):
            program = shlex.quote(f"open('/data/note', 'w').write({text!r})")
            cli.shell(name, f"docker compose exec -T store /usr/bin/python3 -c {program}")

        def read():
            return world.server.request("GET", f"{url}/note").text

        write("first")
        assert "memory" not in cli("checkpoint", "save", name, "first").stderr
        write("second")
        cli("sleep", name)
        assert read() == "second"
        cli("checkpoint", "restore", name, "first", "--yes")
        assert read() == "first"
        assert world.preview(name)["notice"] is None and not world.crashes(name)
