import random
import socket
from ipaddress import IPv4Address

import pytest
from dnslib import RCODE, DNSRecord

from previewer.node import dns
from previewer.node.redirects import STAND_INS


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    async def resolve(name):
        if name == "known.test":
            return [IPv4Address("192.0.2.1")]
        raise socket.gaierror(socket.EAI_AGAIN if name == "slow.test" else socket.EAI_NONAME, "")

    monkeypatch.setattr(dns, "resolve", resolve)
    return dns.StandIns(tmp_path / "names.json", STAND_INS)


async def ask(stand_ins, name, type="A"):
    return DNSRecord.parse(await dns.answer(DNSRecord.question(name, type).pack(), stand_ins, bool))


async def test_a_name_in_any_case_gets_one_stand_in_that_outlasts_the_node(stand_ins, tmp_path):
    (record,) = (await ask(stand_ins, "Known.TEST")).rr
    address = IPv4Address(str(record.rdata))
    assert address in STAND_INS
    assert address == stand_ins.address_of("known.test")
    assert dns.StandIns(tmp_path / "names.json", STAND_INS).name_of(address) == "known.test"


@pytest.mark.parametrize(
    ("name", "type", "code"),
    [
        ("unknown.test", "A", RCODE.NXDOMAIN),
        ("two words.test", "A", RCODE.NXDOMAIN),
        ("slow.test", "A", RCODE.SERVFAIL),
        ("known.test", "AAAA", RCODE.NOERROR),
    ],
)
async def test_other_queries_get_no_address(stand_ins, name, type, code):
    reply = await ask(stand_ins, name, type)
    assert (reply.header.rcode, reply.rr) == (code, [])


async def test_a_mangled_query_is_dropped_or_answered(stand_ins):
    chance = random.Random(1)
    for _ in range(3000):
        packet = bytearray(DNSRecord.question("known.test").pack())
        for _ in range(3):
            packet[chance.randrange(len(packet))] = chance.choice([0, 1, 12, 192, 255])
        reply = await dns.answer(bytes(packet[: chance.randrange(20, 40)]), stand_ins, bool)
        assert reply is None or reply[:2] == packet[:2]


def test_a_full_table_forgets_the_stalest_name_and_does_not_reuse_its_address(
    stand_ins, monkeypatch
):
    monkeypatch.setattr(dns, "MAX_NAMES", 2)
    kept, stale = stand_ins.address_of("kept"), stand_ins.address_of("stale")
    stand_ins.address_of("kept")
    stand_ins.address_of("new")
    assert (stand_ins.name_of(kept), stand_ins.name_of(stale)) == ("kept", None)
