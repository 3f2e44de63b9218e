"""What root in an isolated machine can reach. Each refusal has a control that gets through."""

import subprocess
import sys

import pytest

from tests.support.internet import ALLOWED, DENIED, HOST, OTHER, PRIVATE, REMOTE6, SMTP

PROBE = """
for target; do
    if [[ $target == http* ]]; then
        curl -sf -m 20 --cacert tls.pem $target
    else
        (exec 3<>/dev/tcp/$target && read -t 20 -u 3 line && echo -n $line) 2>/dev/null
    fi || echo -n refused
    echo
done
"""
SEND = """
import socket, sys
v4, v6, mark = sys.argv[1:]
for family, kind, protocol, address, head in {
    "udp": [(2, socket.SOCK_DGRAM, 0, (v4, port), b"") for port in (53, 443, 9999)],
    "icmp": [(2, socket.SOCK_RAW, 1, (v4, 0), b"\\x08" + bytes(7))],
    "ipv6": [(10, socket.SOCK_DGRAM, 0, (v6, 9999), b"")],
}[mark.split("-")[0]]:
    try:
        socket.socket(family, kind, protocol).sendto(head + mark.encode(), address)
    except OSError as error:
        print(error)
"""
MAIL = """
import smtplib, ssl, sys
for host in sys.argv[1:]:
    for connect in (
        lambda: smtplib.SMTP(host, 587),
        lambda: smtplib.SMTP_SSL(host, context=ssl.create_default_context()),
    ):
        try:
            connect()
        except smtplib.SMTPConnectError as error:
            print(error.smtp_code, error.smtp_error.decode())
"""
GIVE_IPV6 = """
echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
ip address add fd00::15/64 dev eth0 nodad
ip neighbour add fd00::2 lladdr 52:54:00:00:00:02 dev eth0
"""


class Box:
    def __init__(self, world, name):
        self.world, self.name = world, name

    def root(self, *command):
        return self.world.cli("exec", self.name, "--", "sudo", *command).stdout

    def probe(self, *targets):
        return self.root("bash", "-c", PROBE, "probe", *targets).split()

    def allow(self, *hosts):
        return self.world.cli.json("egress", self.name, *hosts)


@pytest.fixture(scope="module")
def box(shared_world, internet, isolates):
    """An isolated machine. Where there can be none, a trusted one with the same empty list."""
    if isolates:
        assert shared_world.cli.json("new", "box", "--isolated")["isolated"]
    else:
        refusal = shared_world.cli("new", "refused", "--isolated", status=1).stderr
        assert "Isolated code never runs in a container" in refusal
        shared_world.cli("rm", "refused", "--yes")
        shared_world.cli("new", "box")
        shared_world.cli("egress", "box", "none")
    shared_world.cli("cp", internet.certificate, "box:tls.pem")
    return Box(shared_world, "box")


def test_it_starts_with_no_network_not_even_dns(box, internet):
    assert box.allow()["allow"] == []
    assert box.probe("http://allowed.test", f"{ALLOWED}/{OTHER}") == ["refused"] * 2
    assert not internet.visits and "allowed.test" not in internet.lookups


def test_only_allowed_names_are_reached_or_looked_up(box, internet, runtime):
    box.allow("allowed.test", "*.cdn.test:443")
    permitted = ["http://allowed.test", "https://allowed.test", f"allowed.test/{OTHER}"]
    assert box.probe(*permitted, "https://a.cdn.test") == ["hello"] * 4
    internet.visits.clear()

    names = [
        "http://denied.test",
        f"denied.test/{OTHER}",
        "http://a.cdn.test",
        "http://x.allowed.test",
    ]
    addresses = [f"http://{ALLOWED}", f"{DENIED}/{OTHER}"]
    fronted = [
        "http://allowed.test -H Host:tenant.test",
        "https://tenant.test --connect-to ::allowed.test:",
    ]
    assert box.probe(*names, *addresses, *fronted) == ["refused"] * 8
    assert not internet.visits
    assert not {"denied.test", "x.allowed.test", "tenant.test"} & set(internet.lookups)
    assert {"denied.test", "tenant.test"} <= set(box.allow()["blocked"])

    box.allow("*")
    assert box.probe(*names[:3], *fronted) == ["hello"] * 5
    assert box.probe(*addresses) == ["refused" if runtime == "gvisor" else "hello"] * 2


def test_the_host_the_server_and_private_addresses_stay_closed_even_if_named(box, internet):
    server = box.world.server
    box.allow("*")
    internet.visits.clear()
    hosts = ("host.test", "loopback.test", HOST, "10.0.2.2")
    ours = [f"http://{each}:{server.port}/healthz" for each in hosts]
    assert box.probe(*ours, "http://private.test", f"{PRIVATE}/{OTHER}") == ["refused"] * 6
    assert not internet.visits

    assert server.request("GET", f"{server.url}/healthz").is_success
    assert subprocess.check_output(["curl", "-s", "--noproxy", "*", "private.test"]) == b"hello"


def test_nothing_gets_out_over_udp_icmp_or_ipv6(box, internet, runtime):
    box.allow("*")
    box.root("sh", "-c" if runtime == "gvisor" else "-ec", f"{GIVE_IPV6}true")
    internet.arrived("")
    for kind in ("udp", "icmp", "ipv6"):
        box.root("python3", "-c", SEND, ALLOWED, REMOTE6, f"{kind}-guest")
        assert not internet.arrived(f"{kind}-guest")
        subprocess.run([sys.executable, "-c", SEND, ALLOWED, REMOTE6, f"{kind}-host"], check=True)
        box.world.wait_for(kind, lambda kind=kind: internet.arrived(f"{kind}-host"), 30)


def test_none_ends_open_connections_and_outlasts_sleep_and_restore(box, internet):
    world = box.world
    box.allow("allowed.test")
    world.cli("checkpoint", "save", "box", "open")
    box.root("bash", "-c", f"exec 3<>/dev/tcp/allowed.test/{OTHER}; setsid sleep 999 &>/dev/null &")
    world.wait_for("the connection", lambda: internet.open, 30)
    assert box.allow("none")["allow"] == []
    world.wait_for("it to end", lambda: not internet.open, 30)
    world.cli("checkpoint", "restore", "box", "open", "--yes")
    world.cli("sleep", "box")
    assert box.probe("http://allowed.test") == ["refused"]


def test_mail_leaves_only_for_a_host_that_is_listed_by_name(box, internet, runtime):
    def assert_refused(*hosts):
        internet.visits.clear()
        errors = box.root("python3", "-c", MAIL, *hosts).splitlines()
        assert len(errors) == 2 * len(hosts) and internet.visits == []
        assert all(each.startswith("554 ") and 'services = ["mail"]' in each for each in errors)

    box.allow("none")
    assert_refused("smtp.provider.test")
    assert "smtp.provider.test" not in internet.lookups
    box.allow("*", "*.cdn.test")
    # Under gVisor, a guest has no route to a bare address.
    assert_refused("allowed.test", "a.cdn.test", *([] if runtime == "gvisor" else [ALLOWED]))
    shown = box.world.cli("egress", box.name).stdout
    assert f"allowed.test:{SMTP}" in shown and 'services = ["mail"]' in shown
    box.world.wait_for("the remedy", lambda: '["mail"]' in box.world.cli("show", box.name).stdout)
    box.allow("*", f"allowed.test:{SMTP}")
    assert box.probe(f"allowed.test/{SMTP}", "http://denied.test") == ["hello", "hello"]
    assert_refused("tenant.test")


def test_a_neighbour_is_neither_reached_nor_harmed(box):
    world, neighbour = box.world, Box(box.world, "neighbour")
    url = world.cli.json("new", "neighbour")["url"]
    neighbour.root("sh", "-c", "echo hello >hi; setsid python3 -m http.server >/dev/null 2>&1 &")
    world.wait_for("its server", lambda: world.server.request("GET", f"{url}/hi").is_success, 60)
    assert neighbour.probe("http://127.0.0.1:8000/hi", "http://denied.test") == ["hello"] * 2
    box.allow("*")
    by_gateway = f"{url}/hi --connect-to ::host.test:"
    direct = [f"http://{address}:8000/hi" for address in ("127.0.0.1", "10.0.2.15")]
    assert box.probe(*direct, by_gateway) == ["refused"] * 3

    box.root("sh", "-c", "fallocate -l 99G /full; cat /dev/zero >>/full; true")
    assert int(box.root("df", "--output=avail", "/").split()[1]) < 1024
    script = "bomb() { bomb | bomb & }; echo lit; bomb; sleep 999"
    with world.cli.start("exec", "box", "--", "sudo", "bash", "-c", script) as bomb:
        assert bomb.stdout.readline() == "lit\n"
        for _ in range(5):
            neighbour.root("sh", "-c", "echo still >>written; sync")
            assert world.server.request("GET", f"{url}/hi").text == "hello\n"
        world.cli("rm", "box", "--yes")
        bomb.communicate()
    assert [each["name"] for each in world.cli.json("ls")] == ["neighbour"]


def test_a_deploy_names_the_host_that_it_was_refused_and_who_can_allow_it(shared_world):
    def error(host, allowed, command="curl -fsS http://{}"):
        toml = f'steps.get = "{command.format(host)}"\negress.allow = ["{allowed}"]\n'
        pull = shared_world.open({"previewer.toml": f"{toml}processes.web.port = 8000"})
        preview = shared_world.deployed(pull, "failed")
        shared_world.cli("rm", preview["name"], "--yes")
        return preview["error"]

    assert "reach denied.test. Add it to egress.allow." in error("denied.test", "allowed.test")
    private = error("private.test", "private.test")
    assert "reach private.test" in private and "egress.allow_private" in private
    mail = error(
        "allowed.test", "*", "echo {} | python3 -c 'import smtplib; smtplib.SMTP(input())'"
    )
    assert 'send mail to allowed.test:25. To capture mail, set services = ["mail"]' in mail
