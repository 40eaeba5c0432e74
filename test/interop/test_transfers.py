"""Every operation at every awkward size, on each kind of network, with each side initiating."""

import struct

import pytest
from networks import Network
from pair import OPERATIONS, Pair
from peer import GRH, QKEY, Op, Transport

NETWORKS = [
    Network("port", ipv6=False, mtu=1024),
    Network("port", ipv6=True, mtu=4096),
    Network("port", ipv6=False, mtu=4096, via="vlan"),
    Network("port", ipv6=True, mtu=4096, via="vlan"),
    Network("port", ipv6=False, mtu=4096, via="router"),
    Network("port", ipv6=True, mtu=4096, via="router"),
    Network("interface", ipv6=False, mtu=4096),
    Network("interface", ipv6=True, mtu=1024),
    Network("interface", ipv6=False, mtu=4096, via="router"),
    Network("interface", ipv6=True, mtu=4096, via="router"),
]
WORD = struct.Struct("=Q")


@pytest.fixture(scope="module", params=NETWORKS, ids=str)
def network(request):
    return request.param


@pytest.mark.parametrize("transport", Transport, ids=lambda transport: transport.name)
def test_sizes(pair, transport):
    sizes = [0, 1, pair.mtu - 1, pair.mtu]
    if transport != Transport.UD:
        sizes += [pair.mtu + 1, 1 << 20]
    pair.connect(transport)
    pair.move([(op, size) for size in sizes for op in OPERATIONS[transport]])


def test_atomics(pair):
    def fetch(op, **operands):
        pair.post(op, 64, WORD.size, **operands)
        pair.initiator.wait()
        return [WORD.unpack(end.peek(64, WORD.size))[0] for end in (pair.initiator, pair.target)]

    first, added, swapped = 0x01020304_F5060708, 0x10_20000001, 0x1122334455667788
    pair.connect(Transport.RC)
    pair.target.poke(64, WORD.pack(first))
    assert fetch(Op.FETCH_ADD, operand=added) == [first, first + added]
    assert fetch(Op.COMPARE_SWAP, operand=first, swap=swapped) == [first + added] * 2
    assert fetch(Op.COMPARE_SWAP, operand=first + added, swap=swapped) == [first + added, swapped]


def test_the_watch_sees_this_network(ours, theirs, network, watch):
    pair = Pair(ours, theirs, network.mtu)
    pair.connect(Transport.RC)
    watch.take_standard_frames()
    pair.post(Op.WRITE, 0, 2 * pair.mtu)
    pair.initiator.wait()
    assert watch.take_standard_frames() >= 2


def test_a_datagram_is_answered_from_its_header(pair):
    pair.connect(Transport.UD)
    pair.initiator.receive(1000, GRH + 6)
    pair.target.receive(0, GRH)
    pair.post(Op.SEND, 0, 0)
    pair.initiator.wait()
    question = pair.target.wait()

    pair.target.order("route_back", offset=0, length=GRH)
    pair.target.poke(100, b"answer")
    pair.target.post(Op.SEND, 100, 6, qpn=question.source_qpn, qkey=QKEY)
    pair.initiator.wait()
    assert pair.initiator.peek(1000 + GRH, 6) == b"answer"


def test_whoever_owns_the_port_answers_ping(guest, network, ours):
    before = ours.counters()["echo_replies"]
    guest.run("ping", "-c1", "-w20", "-s4000", "-Mdo", network.ours)
    assert (ours.counters()["echo_replies"] > before) == (network.mode == "port")
