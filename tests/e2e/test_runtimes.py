"""Real machines under a real node, on each runtime. A microVM is on KVM where that works."""

import os
import re
import shlex
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import paramiko
import pytest

from previewer.common.errors import Invalid, NoRoom, NotFound, Stopped, Unavailable
from previewer.common.protocol import GIB, MIB, EgressRules, NewEgress, Shape, Stamp
from previewer.common.runtimes import RUNTIMES, has
from previewer.node.runtimes.gvisor.runsc import CONTAINER, FIRST_ID, SAVED, runsc
from previewer.node.runtimes.qemu.microvm import DEVICES
from previewer.node.sandbox.cgroups import HYPERVISOR_MEMORY
from tests.support.contract import assert_resumed
from tests.support.node import Guest, nearly_full, needs_root, running_node, wait_for

pytestmark = needs_root

SHAPE = Shape(image="minimal", cpus=1, memory=512 * MIB, disk=3 * GIB)
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
RANDOM = "head -c 12 /dev/urandom | base64"
OPEN = NewEgress(rules=EgressRules(allow=("localhost",)))

# Asks the node's name server, since the guest's /etc/hosts would answer for localhost.
LOOK_UP = r"""
import socket
dns = socket.socket(type=socket.SOCK_DGRAM)
server = open("/etc/resolv.conf").read().split()[1]
dns.sendto(b"id\1\0\0\1\0\0\0\0\0\0\x09localhost\0\0\1\0\1", (server, 53))
print(socket.inet_ntoa(dns.recv(512)[-4:]))
"""
PAUSE_QEMU = r"""
import socket
monitor = socket.socket(socket.AF_UNIX)
monitor.connect("\0monitor")
monitor.sendall(b'{"execute": "qmp_capabilities"}{"execute": "stop"}')
next(line for line in monitor.makefile() if "STOP" in line)
"""
ECHO_ON_LOOPBACK = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
print(flush=True)
connection, _ = server.accept()
connection.sendall(connection.makefile("rb").read())
"""
# The server closes first, so it is its end that stays in TIME_WAIT.
CONNECT_OFTEN = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
for count in range(1, 1001):
    with socket.create_connection(("127.0.0.1", 8000), timeout=20) as client:
        server.accept()[0].close()
        client.recv(1)
print(count)
"""
GREET_AND_CLOSE = """
import os, socket
server = socket.create_server(("127.0.0.1", 8000))
if not os.fork():
    os.closerange(0, 3)
    while True:
        with server.accept()[0] as connection:
            connection.sendall(b"hello")
"""
LINK_MANY = """
import os
os.mkdir("/app/many")
os.chdir("/app/many")
for name in map(str, range(30_000)):
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY))
    os.link(name, name + ".link")
print(len(os.listdir()))
"""


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.visits += 1
        self.request.sendall(b"hello")


@pytest.fixture(scope="module")
def servers():
    """Two servers on the host's loopback. Guests are allowed only the first."""
    pair = [socketserver.TCPServer(("127.0.0.1", 0), Greeter) for _ in range(2)]
    for server in pair:
        server.visits, server.port = 0, server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield pair
    for server in pair:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module", params=["microvm", "gvisor", "container"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def node(tmp_path_factory, servers, runtime):
    allowed = [f"127.0.0.1/32:{servers[0].port}"]
    folder, more = tmp_path_factory.mktemp("machines"), {"node.allow_containers": True}
    with running_node(folder, runtime=runtime, allow_private=allowed, more=more) as node:
        yield node


@pytest.fixture(scope="module")
def template(node):
    def leave(line):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        node.client.template(SHAPE, leave)
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: node.client.template(SHAPE, print), range(2))
    assert one == other
    return one


def skip_without(template, capability):
    if why := RUNTIMES[template.runtime].lacks.get(capability):
        pytest.skip(why)


@pytest.fixture
def saved_memory(template):
    skip_without(template, "saved memory")


@pytest.fixture
def own_kernel(template):
    skip_without(template, "own kernel")


@pytest.fixture
def kept(template):
    """A file that a sleep or a snapshot keeps. It is in memory, if the runtime saves that."""
    return "/dev/shm/file" if has(template.runtime, "saved memory") else "/app/kept"


@pytest.fixture
def guest(node, template):
    guest = Guest(node.client, "one", template.id)
    assert_resumed(guest.create())
    yield guest
    for machine in node.client.machines():
        print(node.client.console(machine.id))
        node.client.remove(machine.id)
    for snapshot in node.client.snapshots():
        if not snapshot.template:
            node.client.remove_snapshot(snapshot.id)


def assert_clock_is_right(guest):
    before = time.time()
    assert before - 1 < float(guest.run("date +%s.%N")) < time.time() + 1


def greeting(guest, address, server):
    return guest.run(f"cat 2>/dev/null </dev/tcp/{address}/{server.port} || echo refused")


def test_more_hard_links_than_the_host_has_descriptors_can_be_made(node, guest):
    assert guest.run(f"python3 -c {shlex.quote(LINK_MANY)}") == "60000"
    node.client.sleep(guest.id)
    assert_resumed(node.client.start(guest.id))
    assert guest.run("stat -c '%h %U' /app/many/29999.link") == f"2 {guest.run('whoami')}"


def test_a_guest_that_outgrows_its_memory_is_stopped_and_keeps_its_disk(node, template, guest):
    if has(template.runtime, "memory limit"):
        pytest.skip("Such a guest loses only its largest process.")
    guest.run("echo kept >/app/file")
    # This is less than the kernel's limit, so only the node can be what stops it.
    size = SHAPE.memory + HYPERVISOR_MEMORY
    hog = f"import time; time.sleep(2); held = b'x' * {size}; time.sleep(600)"
    guest.run(f"setsid python3 -c {shlex.quote(hog)} </dev/null >/dev/null 2>&1 &")
    wait_for("the machine to stop", lambda: node.client.machine(guest.id).state == "stopped", 120)
    assert node.client.machine(guest.id).out_of_memory
    assert not node.client.start(guest.id).machine.out_of_memory
    assert guest.run("cat /app/file") == "kept"


def test_a_clone_has_its_own_kernel_identity_and_entropy(node, template, guest):
    guest.run("echo inherited >/app/file")
    clone = Guest(node.client, "two", node.client.capture(guest.id, "copy").id)
    clone.create()

    facts = f"hostname; cat /etc/machine-id; {RANDOM}"
    first, second = guest.run(facts).split(), clone.run(facts, user="root").split()
    assert (first[0], second[0]) == ("one", "two")
    assert not set(first) & set(second)
    kernel, file = clone.run(f"cat {BOOT_ID}; sudo cat /app/file").split()
    assert (kernel != BOOT_ID.read_text().strip()) == has(template.runtime, "own kernel")
    assert file == "inherited"
    with pytest.raises(paramiko.AuthenticationException):
        clone.run("true", key=guest.key)


def assert_no_memory_can_be_merged(node, guest):
    """`mg` marks what the host's KSM may share with other machines, even while KSM is off."""
    flags = []
    for pid in node.processes(guest.id):
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps").read_text().splitlines()
            flags += [each.split() for each in lines if each.startswith("VmFlags:")]
    assert flags and not any("mg" in each for each in flags)


def test_hypervisors_are_confined_and_share_no_uid(own_kernel, node, template, guest, runtime):
    if runtime == "gvisor":
        pytest.skip("gVisor drops its own privileges.")
    Guest(node.client, "two", template.id).create()
    uids = set()
    for id in ("one", "two"):
        process = Path(f"/proc/{node.hypervisor(id)}")
        lines = (process / "status").read_text().splitlines()
        status = {key: value.split() for key, _, value in (x.partition(":") for x in lines)}
        uids |= set(status["Uid"])
        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        assert int(status["CapPrm"][0], 16) == 0
        assert {path.name for path in (process / "root").iterdir()} <= {
            "usr",
            "lib",
            "lib64",
            "dev",
            "machine",
        }
    assert len(uids) == 2
    assert "0" not in uids


def test_gvisor_is_not_the_hosts_root_and_the_disk_has_the_guests_own_ids(node, guest, runtime):
    if runtime != "gvisor":
        pytest.skip("The other runtimes have ids of their own.")
    owners = {}
    for process in (Path(f"/proc/{pid}") for pid in node.processes(guest.id)):
        with suppress(OSError):
            program = (process / "cmdline").read_text().partition("\0")[0]
            owners[program] = int(re.search(r"Uid:\t(\d+)", (process / "status").read_text())[1])
    assert owners["runsc-sandbox"] == owners["runsc-gofer"] == FIRST_ID
    guest.run("touch /app/far && chown 1516583083:7 /app/far && sync", user="root")
    node.client.stop(guest.id)
    disk = next(node.machine_folder(guest.id).glob("*/disk"))
    inode = subprocess.check_output(["debugfs", "-R", "stat /app/far", disk], text=True)
    assert re.search(r"User: +1516583083 +Group: +7 ", inode)


def test_a_mounted_disk_hears_of_failed_writes_and_its_loop_device_goes_too(node, guest, runtime):
    if runtime == "microvm":
        pytest.skip("QEMU opens its disk itself.")
    mounts = Path(f"/proc/{node.hypervisor(guest.id)}/mounts").read_text().splitlines()
    (device,) = (Path(line.split()[0]).name for line in mounts if " /run/root " in line)
    loop = Path("/sys/block", device, "loop")
    assert [(loop / flag).read_text() for flag in ("dio", "autoclear")] == ["1\n", "1\n"]


def test_restore_brings_back_memory_and_disk_with_a_new_clock_and_entropy(node, guest, kept):
    guest.run(f"echo old | tee /app/file {kept}")
    snapshot = node.client.capture(guest.id, "before")
    assert node.client.capture(guest.id, "before") == snapshot
    guest.run(f"echo new | tee /app/file {kept}; sync")
    with pytest.raises(NotFound):
        node.client.restore(guest.id, "missing")
    assert guest.run("cat /app/file") == "new"

    node.client.restore(guest.id, "before")
    *first, first_uuid = guest.run(f"cat /app/file {kept}; {RANDOM}").split()
    node.client.remove(guest.id)
    node.client.restore(guest.id, "before")
    *again, again_uuid = guest.run(f"cat /app/file {kept}; {RANDOM}").split()

    assert first == again == ["old", "old"]
    assert first_uuid != again_uuid
    assert_clock_is_right(guest)


def test_clones_share_the_memory_they_read_and_write_none_to_the_disk(
    saved_memory, node, guest, runtime
):
    if runtime == "gvisor":
        pytest.skip("gVisor loads all of a guest's memory.")
    guest.run("head -c 64M /dev/urandom >/dev/shm/common")
    node.client.capture(guest.id, "base")
    saved = node.folder / "pool/snapshots/base/guest/memory"
    before = saved.stat()
    clones = [Guest(node.client, id, "base") for id in ("two", "three")]
    for clone in clones:
        clone.create()
        clone.run("cksum /dev/shm/common; head -c 32M /dev/urandom >/dev/shm/own; sync")

    maps = Path(f"/proc/{node.hypervisor('two')}/smaps").read_text()
    sizes = dict(re.findall(r"(\w+): +(\d+) kB", maps.partition("/machine/memory")[2][:500]))
    assert int(sizes["Shared_Clean"]) > 64 * 1024 and int(sizes["Anonymous"]) > 32 * 1024
    assert (saved.stat().st_mtime_ns, saved.stat().st_blocks) == (
        before.st_mtime_ns,
        before.st_blocks,
    )
    assert len({clone.run("cksum /dev/shm/own") for clone in clones}) == 2


def test_a_clone_holds_no_copy_of_the_kernel_and_makes_no_huge_pages(node, guest, runtime):
    if runtime != "microvm":
        pytest.skip("Only QEMU boots a kernel.")
    arguments = Path(f"/proc/{node.hypervisor(guest.id)}/cmdline").read_text().split("\0")
    assert "-incoming" in arguments and "-kernel" not in arguments
    assert "transparent_hugepage=madvise" in guest.run("cat /proc/cmdline").split()


def test_memory_that_has_not_changed_is_stored_once(saved_memory, node, guest):
    def used():
        os.sync()
        return shutil.disk_usage(node.folder / "pool").used

    checksum = guest.run("head -c 128M /dev/urandom >/dev/shm/file; cksum /dev/shm/file")
    node.client.capture(guest.id, "first")
    before = used()
    guest.run("echo later >/dev/shm/note")
    node.client.capture(guest.id, "second")
    node.client.sleep(guest.id)
    node.client.start(guest.id)
    node.client.capture(guest.id, "third")
    assert used() - before < 128 * MIB

    node.client.remove_snapshot("first")
    for snapshot in ("second", "third"):
        assert not node.client.restore(guest.id, snapshot).booted
        assert guest.run("cksum /dev/shm/file; cat /dev/shm/note") == f"{checksum}\nlater"
    assert node.client.machine(guest.id).used_memory > 0


def test_a_sleeping_machine_has_no_process_and_wakes_with_its_memory(node, guest, kept):
    guest.run(f"echo kept >{kept}")
    node.client.sleep(guest.id)
    node.client.sleep(guest.id)
    assert node.client.machine(guest.id).state == "asleep"
    assert not node.processes(guest.id)
    with pytest.raises(Stopped):
        node.client.dial(guest.id, 22)
    time.sleep(3)

    assert_resumed(node.client.start(guest.id))
    assert guest.run(f"cat {kept}") == "kept"
    assert_clock_is_right(guest)
    assert_no_memory_can_be_merged(node, guest)


def test_connections_that_ended_before_a_sleep_hold_up_none_after_it(node, guest):
    for _ in range(2):
        assert guest.run(f"python3 -c {shlex.quote(CONNECT_OFTEN)}") == "1000"
        node.client.sleep(guest.id)
        assert_resumed(node.client.start(guest.id))


def test_every_dial_gets_through_to_a_guest_that_is_only_ever_briefly_awake(node, guest, runtime):
    if runtime != "gvisor":
        pytest.skip("Only gVisor renews TIME_WAIT when it wakes.")
    guest.run(f"setsid --wait python3 -c {shlex.quote(GREET_AND_CLOSE)}")
    for _ in range(6):
        for _ in range(300):
            with node.client.dial(guest.id, 8000) as connection, connection.makefile() as answer:
                assert answer.read() == "hello"
        node.client.sleep(guest.id)
        node.client.start(guest.id)


def test_a_killed_hypervisor_boots_from_its_disk_and_never_from_old_memory(node, guest):
    node.client.sleep(guest.id)
    node.client.start(guest.id)
    machine_id = guest.run("echo kept >/app/file; sync; cat /etc/machine-id")
    os.kill(node.hypervisor(guest.id), signal.SIGKILL)
    wait_for("the machine to stop", lambda: node.client.machine(guest.id).state == "stopped")

    started = node.client.start(guest.id)

    assert (started.booted, started.memory_lost) == (True, None)
    assert guest.run("hostname; cat /app/file /etc/machine-id").split() == [
        *("one", "kept", machine_id)
    ]
    assert_no_memory_can_be_merged(node, guest)


def test_memory_that_does_not_load_is_reported_lost_and_the_disk_is_kept(
    saved_memory, node, guest, runtime
):
    guest.run("echo unsynced >/app/file")
    node.client.sleep(guest.id)
    name, reason = ("checkpoint.img", "gVisor") if runtime == "gvisor" else ("devices", "by old")
    saved = node.machine_folder(guest.id) / "guest" / name
    content = saved.read_bytes()
    saved.write_bytes(content[9:] if runtime == "gvisor" else content.replace(b"QEMU", b"old", 1))

    started = node.client.start(guest.id)

    assert started.booted
    assert reason in started.memory_lost
    assert guest.run("cat /app/file") == "unsynced"


def test_reshaping_keeps_the_disk_and_only_grows_it(node, guest, runtime):
    guest.run("echo unsynced >/app/file")
    with pytest.raises(Invalid, match="cannot shrink"):
        node.client.reshape(guest.id, SHAPE.model_copy(update={"disk": 2 * GIB}))
    larger = SHAPE.model_copy(update={"cpus": 2, "memory": 640 * MIB, "disk": 5 * GIB})
    assert 3 * GIB <= int(guest.run("df -B1 --output=avail /").split()[1]) < 3.5 * GIB

    assert node.client.reshape(guest.id, larger).machine.shape == larger
    assert not node.client.reshape(guest.id, larger).booted

    file, cpus, _, size = guest.run("cat /app/file; nproc; df -B1 --output=avail /").split()
    assert file == "unsynced" and (cpus == "2" or runtime != "microvm")
    assert int(size) >= 5 * GIB
    assert int(guest.run("grep MemTotal /proc/meminfo").split()[1]) > 512 * 1024


def test_a_crash_during_a_reshaping_is_not_hidden_by_its_boot(node, guest, own_kernel):
    def signal_all(number):
        for pid in node.processes(guest.id):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    signal_all(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        reshaped = pool.submit(node.client.reshape, guest.id, SHAPE.model_copy(update={"cpus": 2}))
        time.sleep(1)
        signal_all(signal.SIGKILL)
        assert isinstance(reshaped.exception(), Unavailable)
    assert node.client.machine(guest.id).shape == SHAPE


def test_stopping_keeps_the_disk_and_drops_memory_whether_running_or_saved(node, guest):
    guest.run("echo kept | tee /app/file /dev/shm/file; sync")
    node.client.sleep(guest.id)
    for _ in range(2):
        node.client.stop(guest.id)
        assert node.client.machine(guest.id).state == "stopped"
    node.client.capture(guest.id, "stopped")
    assert not node.processes(guest.id)

    assert node.client.restore(guest.id, "stopped").booted
    assert guest.run("cat /app/file; ls /dev/shm") == "kept"
    node.client.stop(guest.id)
    assert node.client.machine(guest.id).state == "stopped"
    assert not node.processes(guest.id)


def test_the_stamp_and_the_egress_rules_belong_to_the_machine_and_not_its_snapshots(node, guest):
    def labels():
        machine = node.client.machine(guest.id)
        return machine.stamp, machine.egress

    stamp = Stamp(revision=7, active_at=datetime.now(UTC), pinned=True)
    node.client.capture(guest.id, "before")
    node.client.stamp(guest.id, stamp)
    node.client.set_egress(guest.id, OPEN)
    node.client.capture(guest.id, "after")
    node.client.restore(guest.id, "before")
    node.client.reshape(guest.id, SHAPE.model_copy(update={"cpus": 2}))
    node.client.sleep(guest.id)
    node.client.stop(guest.id)
    node.stop(signal.SIGKILL)
    node.start()
    assert labels() == (stamp, OPEN.rules)

    node.client.remove(guest.id)
    node.client.restore(guest.id, "after")
    assert labels() == (Stamp(), EgressRules())
    node.client.remove(guest.id)
    node.client.create(guest.id, guest.request.model_copy(update={"stamp": stamp}))
    assert labels() == (stamp, EgressRules())


def test_a_port_on_the_guests_loopback_is_reached_with_half_close(node, guest):
    with pytest.raises(Unavailable, match="port 8000"):
        node.client.dial(guest.id, 8000)
    guest.run(f"read -r < <(setsid python3 -c {shlex.quote(ECHO_ON_LOOPBACK)} 2>&1)")
    sent = os.urandom(4 * MIB)

    with node.client.dial(guest.id, 8000) as connection, connection.makefile("rb") as answer:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert answer.read() == sent


def test_egress_reaches_only_the_private_ports_that_are_allowed(node, guest, servers):
    allowed, forbidden = servers
    node.client.set_egress(guest.id, OPEN)
    localhost = guest.run(f"python3 -c {shlex.quote(LOOK_UP)}")

    assert localhost.startswith(("198.18.", "127.18."))
    assert greeting(guest, localhost, allowed) == "hello"
    assert greeting(guest, localhost, forbidden) == "refused"
    assert forbidden.visits == 0
    assert f"localhost:{forbidden.port}" in node.log.read_text()

    clone = Guest(node.client, "two", node.client.capture(guest.id, "copy").id)
    clone.create()
    assert greeting(clone, localhost, allowed) == "refused"
    node.client.set_egress(clone.id, OPEN)
    assert greeting(clone, localhost, allowed) == "hello"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_new_node_adopts_running_machines(node, guest, servers, number):
    node.client.set_egress(guest.id, OPEN)
    localhost = guest.run(f"python3 -c {shlex.quote(LOOK_UP)}")
    hypervisor = node.hypervisor(guest.id)

    node.stop(number)
    with pytest.raises(Unavailable):
        node.client.machines()
    node.start()

    assert node.client.machine(guest.id).state == "running"
    assert node.hypervisor(guest.id) == hypervisor
    assert greeting(guest, localhost, servers[0]) == "hello"
    node.client.sleep(guest.id)
    assert_resumed(node.client.start(guest.id))


def test_a_node_killed_mid_capture_and_mid_create_is_repaired_by_the_next(
    node, template, guest, runtime
):
    partial = node.folder / "pool/partial"
    with ThreadPoolExecutor() as pool:
        pool.submit(Guest(node.client, "half", template.id).create)
        wait_for("the clone's hypervisor", lambda: node.processes("half"))
        node.stop(signal.SIGKILL)
    # What a capture leaves if it dies in its pause.
    (partial / "capture").mkdir()
    enter = ["nsenter", "--target", str(node.hypervisor(guest.id))]
    pauses = {
        "gvisor": ["--mount", "--pid", "--root", *runsc("pause", CONTAINER)],
        "microvm": ["--net", sys.executable, "-c", PAUSE_QEMU],
    }
    if runtime in pauses:
        subprocess.run([*enter, *pauses[runtime]], check=True, timeout=30)
    else:
        node.freeze(guest.id)
    time.sleep(2)

    node.start()

    assert [machine.id for machine in node.client.machines()] == [guest.id]
    assert not node.processes("half")
    assert not node.machine_folder("half").exists()
    assert not list(partial.iterdir())
    assert_clock_is_right(guest)


def test_remove_leaves_no_process_namespace_or_file(node, guest):
    namespace = Path(f"/proc/{node.hypervisor(guest.id)}/ns/net").readlink()
    assert node.holders(namespace)

    with node.client.dial(guest.id, 22) as connection, connection.makefile("rb") as stream:
        assert stream.readline().startswith(b"SSH-2.0-")
        node.client.remove(guest.id)
        node.client.remove(guest.id)
        stream.read()

    assert node.client.machine(guest.id) is None
    assert not node.processes(guest.id)
    assert not node.holders(namespace)
    assert not node.machine_folder(guest.id).exists()


def test_an_open_deleted_file_costs_at_most_the_memory(node, guest, runtime):
    guest.run(
        "echo kept >/app/file; exec 3>/app/gone; rm /app/gone; setsid sleep 999 &>/dev/null &"
    )
    node.client.capture(guest.id, "awkward")
    assert guest.run("echo later >/app/file; pgrep -c sleep") != "0"
    started = node.client.restore(guest.id, "awkward")
    assert ("deleted file" in (started.memory_lost or "")) == (runtime == "gvisor")
    assert guest.run("cat /app/file") == "kept"


def test_a_snapshot_whose_memory_is_lost_later_has_every_write(saved_memory, node, guest, runtime):
    guest.run("echo unsynced >/app/file")
    node.client.capture(guest.id, "saved")
    marker = SAVED if runtime == "gvisor" else DEVICES
    (node.folder / "pool/snapshots/saved/guest" / marker).unlink()
    assert node.client.restore(guest.id, "saved").booted
    assert guest.run("cat /app/file") == "unsynced"


def test_files_in_tmp_outlast_a_boot(node, guest):
    guest.run("echo kept >/tmp/app.db; sync")
    node.client.stop(guest.id)
    node.client.capture(guest.id, "disk-only")
    assert node.client.restore(guest.id, "disk-only").booted
    assert guest.run("cat /tmp/app.db; stat --format=%a /tmp") == "kept\n1777"


def test_a_guest_without_its_programs_is_still_saved_restored_and_booted(node, guest, kept):
    guest.run(f"rm /usr/bin/perl; echo kept | tee /app/file {kept}; sync", user="root")
    node.client.capture(guest.id, "broken")
    assert_resumed(node.client.restore(guest.id, "broken"))
    node.client.sleep(guest.id)
    assert_resumed(node.client.start(guest.id))
    assert guest.run(f"cat {kept}") == "kept"
    assert node.client.reshape(guest.id, SHAPE.model_copy(update={"cpus": 2})).booted
    assert guest.run("cat /app/file") == "kept"

    clone = Guest(node.client, "two", "broken")
    with pytest.raises(Unavailable, match=r"could not be given its own keys.*perl"):
        clone.create()
    assert node.client.machine(clone.id) is None
    assert not node.processes(clone.id)


def test_a_guest_whose_agent_hangs_is_still_saved_and_restored(node, guest, runtime):
    # A container has no agent, but a sleep asks its supervisor to stop the services.
    agents = {"gvisor": "^python3 -B /run/relay", "container": "^s6-supervise"}
    agent = agents.get(runtime, "^qemu-ga")
    hang = f"sleep 1; kill -STOP $(pgrep --newest --full '{agent}')"
    guest.run(f'echo kept >/app/file; sync; setsid sh -c "{hang}" &>/dev/null &', user="root")
    time.sleep(3)

    node.client.capture(guest.id, "hung")
    node.client.sleep(guest.id)
    started = node.client.restore(guest.id, "hung")

    assert_resumed(started)  # although under gVisor the agent is also the guest's network
    assert guest.run("cat /app/file") == "kept"


def test_stopping_does_not_wait_for_a_guest_that_never_finishes_booting(node, guest):
    guest.run("rm /usr/sbin/sshd; sync", user="root")
    node.client.stop(guest.id)
    with ThreadPoolExecutor() as pool:
        booting = pool.submit(node.client.start, guest.id)
        wait_for("the boot", lambda: "sshd" in node.client.console(guest.id), 120)
        node.client.stop(guest.id)
        with pytest.raises(Unavailable, match="guest stopped"):
            booting.result()
    assert node.client.machine(guest.id).state == "stopped"


def test_the_disks_reserve_is_only_for_those_who_ask_and_costs_at_most_memory(
    node, template, guest, runtime, kept
):
    guest.run(f"echo kept | tee /app/file {kept}")
    with nearly_full(node.folder / "pool", GIB):
        with pytest.raises(NoRoom, match="reserved"):
            node.client.capture(guest.id, "routine")
        node.client.capture(guest.id, "needed", use_reserve=True)
        assert_resumed(node.client.restore(guest.id, "needed"))
        node.client.sleep(guest.id)
        node.client.start(guest.id)
        assert guest.run(f"cat {kept}") == "kept"

        with nearly_full(node.folder / "pool", 300 * MIB):
            wait_for("the pause", lambda: "machines are paused" in node.log.read_text())
            node.client.capture(guest.id, "paused", use_reserve=True)
            with pytest.raises(NoRoom, match="paused"):
                node.client.restore(guest.id, "needed")
            if runtime == "microvm":  # the others' files are all on the host already
                with pytest.raises(NoRoom, match="losing data"):
                    node.client.sleep(guest.id)
    wait_for("room", lambda: "machines run again" in node.log.read_text())
    assert guest.run(f"cat {kept}") == "kept"
    lost = node.client.restore(guest.id, "paused").memory_lost
    assert ("too little free disk" in lost) if has(template.runtime, "saved memory") else not lost
    assert guest.run("cat /app/file") == "kept"


def test_a_machine_keeps_its_runtime_when_the_nodes_changes(node, guest, runtime, kept):
    own = node.client.machine(guest.id).runtime
    guest.run(f"echo kept >{kept}")
    node.client.sleep(guest.id)
    original = node.config.read_text()
    try:
        node.stop()
        node.config.write_text(
            original.replace(f'"{runtime}"', '"emulation"' if own == "gvisor" else '"gvisor"')
        )
        node.start()
        assert node.client.start(guest.id).machine.runtime == own != node.client.info().runtime
        assert guest.run(f"cat {kept}") == "kept"
    finally:
        node.stop()
        node.config.write_text(original)
        node.start()
