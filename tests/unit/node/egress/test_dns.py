import random
import socket
from ipaddress import IPv4Address

import pytest
from dnslib import RCODE, DNSRecord

from previewer.node.egress import dns, fake_addresses
from previewer.node.egress.interception import FAKE_NETWORK


@pytest.fixture
def addresses(tmp_path, monkeypatch):
    async def resolve(name):
        if name == "known.test":
            return [IPv4Address("192.0.2.1")]
        raise socket.gaierror(socket.EAI_AGAIN if name == "slow.test" else socket.EAI_NONAME, "")

    monkeypatch.setattr(dns, "resolve", resolve)
    return fake_addresses.FakeAddresses(tmp_path / "names.json", FAKE_NETWORK)


async def ask(addresses, name, type="A"):
    return DNSRecord.parse(await dns.answer(DNSRecord.question(name, type).pack(), addresses, bool))


async def test_a_name_in_any_case_gets_one_fake_address_that_outlasts_the_node(addresses, tmp_path):
    (record,) = (await ask(addresses, "Known.TEST")).rr
    address = IPv4Address(str(record.rdata))
    assert address in FAKE_NETWORK
    assert address == addresses.address_of("known.test")
    assert (
        fake_addresses.FakeAddresses(tmp_path / "names.json", FAKE_NETWORK).name_of(address)
        == "known.test"
    )


@pytest.mark.parametrize(
    ("name", "type", "code"),
    [
        ("unknown.test", "A", RCODE.NXDOMAIN),
        ("two words.test", "A", RCODE.NXDOMAIN),
        ("slow.test", "A", RCODE.SERVFAIL),
        ("known.test", "AAAA", RCODE.NOERROR),
    ],
)
async def test_other_queries_get_no_address(addresses, name, type, code):
    reply = await ask(addresses, name, type)
    assert (reply.header.rcode, reply.rr) == (code, [])


async def test_a_mangled_query_is_dropped_or_answered(addresses):
    chance = random.Random(1)
    for _ in range(3000):
        packet = bytearray(DNSRecord.question("known.test").pack())
        for _ in range(3):
            packet[chance.randrange(len(packet))] = chance.choice([0, 1, 12, 192, 255])
        reply = await dns.answer(bytes(packet[: chance.randrange(20, 40)]), addresses, bool)
        assert reply is None or reply[:2] == packet[:2]


def test_a_full_table_forgets_the_stalest_name_and_does_not_reuse_its_address(
    addresses, monkeypatch
):
    monkeypatch.setattr(fake_addresses, "MAX_NAMES", 2)
    kept, stale = addresses.address_of("kept"), addresses.address_of("stale")
    addresses.address_of("kept")
    addresses.address_of("new")
    assert (addresses.name_of(kept), addresses.name_of(stale)) == ("kept", None)
