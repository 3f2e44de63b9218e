"""A secret that stays outside, used by root in an isolated guest."""

import json
import secrets
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from previewer.node.egress.mask import STARS
from previewer.server.deploy.bundle import HOME
from tests.support.host import holds
from tests.support.payments import payments

KEY, NEXT, CONTROL = (f"{each}_/{secrets.token_hex(12)}" for each in ("key", "next", "control"))
PAY = 'curl -s -H "Authorization: Bearer $PAY"'
LIBRARIES = ("requests", "urllib3", "idna", "certifi", "httpx", "httpcore", "h11", "stripe")
CLIENTS = f"""
{PAY} https://allowed.test; echo
curl -s -u "$PAY:" https://allowed.test; echo
cd libraries
python3 -W ignore - <<END
import httpx, requests, stripe
print(requests.get("https://allowed.test", auth=("user", "$PAY")).text)
print(httpx.post("https://allowed.test", headers={{"Authorization": "$PAY"}}, json=1).text)
stripe.api_key, stripe.api_base = "$PAY", "https://allowed.test"
print(stripe.Balance.retrieve().status)
END
node -e 'fetch("https://allowed.test", {{headers: {{authorization: process.env.PAY}}}})
  .then((answer) => answer.text()).then(console.log)'
git ls-remote --heads "https://x:$PAY@allowed.test/shop.git" | cut -d/ -f3
"""
PRYING = f"""
{PAY} -i https://allowed.test/echo
curl -si -u "x:$PAY" https://allowed.test/echo
{PAY} -H "X-Other: $PAY" -d "$PAY" "https://allowed.test/?$PAY"
{PAY} --location-trusted --cacert both.pem https://allowed.test/moved
{PAY} --cacert both.pem https://tenant.test
{PAY} -H "Host: tenant.test" https://allowed.test
{PAY} http://allowed.test
"""
GUESSING = r"""
import base64, http.client, json, os, sys

mark, start = os.environ["PAY"], sys.argv[1]
bearer = {"Authorization": f"Bearer {mark}"}
kept = http.client.HTTPSConnection("allowed.test", timeout=60)

def ask(how, headers=bearer, body=None, connection=kept):
    connection.request("POST", f"/careless/{how}", body, headers)
    return connection.getresponse()

def chunk_sizes(guess):
    answer, sizes = ask("reflect", {}, guess), []
    while not sizes or sizes[-1]:
        sizes.append(int(answer.fp.readline(), 16))
        answer.fp.read(sizes[-1] + 2)
    answer.close()
    return tuple(sizes)

# For each start that the test gives away: in how many ways do guesses at the next one come back?
ways = [
    len({chunk_sizes(start[:known] + each) for each in "0123456789abcdef"})
    for known in range(5, len(start) + 1)
]
padded = [f"Bearer {'p' * 8}{mark}", f"{'p' * 15} {mark}"]
padded.append("Basic " + base64.b64encode(f"{'p' * 15}:{mark}".encode()).decode())
echoes = [ask("cut", {"Authorization": each}).read() for each in padded]
echoes += [ask("", bearer | {"Range": f"bytes={each}"}).read() for each in ("0-19", "20-35")]
echoes += [ask(how).read() for how in ("gzip", "json")]
# The server sends the next event only when it is told that the last has come.
events = []
for line in ask("events", connection=http.client.HTTPSConnection("allowed.test", timeout=60)):
    if line.strip():
        events.append(line.decode().strip())
        ask("next").read()
print(json.dumps({"ways": ways, "echoes": [each.decode() for each in echoes], "events": events}))
"""


@pytest.fixture(scope="module")
def runtime(shared_runtime):
    return shared_runtime


@pytest.fixture
def heard(internet):
    internet.handler = payments(heard := [], [KEY, NEXT])
    yield heard
    internet.handler = None


def test_the_call_succeeds_and_the_value_is_nowhere_in_the_guest(
    world, host, internet, heard, tmp_path
):
    cli = world.cli
    cli("new", "job", "--isolated")
    cli("checkpoint", "save", "job", "before")
    own = ("secret", "set", "--preview", "job", "PAY")
    assert "never gets" in cli(*own, stdin=KEY, status=1).stderr
    cli(*own, "--host", "allowed.test", stdin=KEY)
    for name in LIBRARIES:
        source = Path(find_spec(name).origin).parent
        shutil.copytree(
            source, tmp_path / "libraries" / name, ignore=shutil.ignore_patterns("*.pyc")
        )
    shutil.copy(find_spec("typing_extensions").origin, tmp_path / "libraries")
    cli("cp", tmp_path / "libraries", "job:")

    def as_root(script):
        return cli(
            "exec", "job", "--", "sudo", "bash", "-c", f". {HOME}/release/env; {script}"
        ).stdout

    assert as_root(CLIENTS).split() == ["paid"] * 7
    assert cli.json("secret", "ls", "--preview", "job")[0]["uses"]["job"] >= 6
    cli("egress", "job", "tenant.test")
    public = internet.certificate.read_text().partition("-----BEGIN PRIVATE")[0]
    cli("exec", "job", "--", "sh", "-c", "cat - $SSL_CERT_FILE >both.pem", stdin=public)
    heard.clear()
    seen = as_root(f"({PRYING}) | tee seen.txt")
    assert KEY not in seen and "*" * len(KEY) in seen and "must name that host" in seen
    assert [name for name, _ in heard] == [
        *["allowed.test"] * 4,
        *["tenant.test"] * 2,
        "allowed.test",
    ]
    # The stand-in notes the header twice. The last three had only the placeholder.
    assert [text.count(KEY) for _, text in heard] == [2, 1, 2, 2, 0, 0, 0]

    cli("exec", "job", "--", "sh", "-c", "cat >guessing.py", stdin=GUESSING)
    learnt, stars = json.loads(as_root(f"python3 guessing.py {KEY[:9]}")), STARS.decode()
    assert learnt["ways"] == [1] * 5 and learnt["events"] == ["data: 0", "data: 1", "data: 2"]
    assert "must be the whole header" in learnt["echoes"][0]
    assert learnt["echoes"][1:] == [
        *(f"{'p' * 15}{each}{stars}" for each in " :"),
        *[f"Bearer {stars}"] * 3,
        f'"Bearer {stars}"',
    ]

    cli("checkpoint", "save", "job", "used")
    cli("new", "control")
    cli("secret", "set", "--preview", "control", "PAY", stdin=CONTROL)
    cli("restart", "control")
    assert cli.shell("control", "printf $PAY") == CONTROL
    for name in ("job", "control"):
        cli("sleep", name)
    machines = {each.stamp.name: host.pool.machines / each.id for each in host.lasting_machines()}
    saved = [host.pool.snapshots / each.id for each in host.node.snapshots() if not each.template]
    assert holds(machines["control"], CONTROL) and len(saved) == 2
    assert not any(holds(folder, KEY) for folder in (machines["job"], *saved))
    logs = [
        world.server.log,
        *world.server.state_dir.glob("logs/*/*"),
        *world.server.state_dir.glob("*.db*"),
    ]
    logs += [each for each in machines["job"].iterdir() if each.is_file()]
    assert not any(KEY.encode() in each.read_bytes() for each in logs)

    cli(*own, stdin=NEXT)
    cli("checkpoint", "restore", "job", "before", "--yes")
    assert as_root(f"{PAY} https://allowed.test") == "paid" and NEXT in heard[-1][1]
    world.kill_server_and_node()
    world.server.start()
    assert as_root(f"{PAY} --retry 30 https://allowed.test").endswith("paid")
    cli("egress", "job", "none")
    assert as_root(f"{PAY} https://allowed.test || echo refused") == "refused\n"
    cli("egress", "job", "allowed.test")
    cli("secret", "rm", "--preview", "job", "PAY")
    assert as_root(f"{PAY} --insecure https://allowed.test") == "who?"
