"""uroce's connection manager against Linux's, and against the stock rping and udaddy."""

import itertools
import struct

import pytest
from guest import GUEST_TIMEOUT
from networks import Network
from pair import OPERATIONS
from peer import GRH, SPACE_TCP, SPACE_UDP, Op, Transport
from process import wait_until

NETWORKS = [
    Network("port", ipv6=False, mtu=4096),
    Network("port", ipv6=True, mtu=4096, via="vlan"),
    Network("interface", ipv6=False, mtu=4096, via="router"),
]
# What rping's client sends: where its server is to read the ping, or write the pong.
ADVERT = struct.Struct(">QII")
PINGS, PING_SIZE, PING_AT = 3, 5000, 1024
DATAGRAMS, DATAGRAM_SIZE = 10, 1000
UDADDY_PORT, UDP_QKEY = 7174, 0x01234567
ports = itertools.count(7200)


@pytest.fixture(scope="module", params=NETWORKS, ids=str)
def network(request):
    return request.param


@pytest.fixture
def port():
    return next(ports)


def await_listener(guest, port):
    wait_until(lambda: guest.listens_by_cm(port), lambda: "no listener", GUEST_TIMEOUT)


def resolve(end, address, port, transport):
    space = SPACE_UDP if transport == Transport.UD else SPACE_TCP
    end.order("resolve", space=space, source=end.address, address=address, port=port)
    end.event("ADDR_RESOLVED")
    end.order("resolve_route")
    end.event("ROUTE_RESOLVED")
    end.create(transport)


def request(pair, port, data):
    pair.target.order("listen", space=SPACE_TCP, address=pair.target.address, port=port)
    resolve(pair.initiator, pair.target.address, port, Transport.RC)
    pair.initiator.order("request", data=data.hex(), read_depth=4)
    assert pair.target.event("CONNECT_REQUEST")["data"] == data.hex()


def test_private_data_traffic_and_disconnection(pair, port):
    reply = bytes(range(60, 256))
    request(pair, port, bytes(range(56)))
    pair.target.create(Transport.RC)
    pair.target.order("accept", data=reply.hex(), read_depth=4)
    assert pair.initiator.event("ESTABLISHED")["data"] == reply.hex()
    pair.target.event("ESTABLISHED")
    pair.move([(op, 10_000) for op in OPERATIONS[Transport.RC]])
    pair.initiator.order("disconnect")
    pair.target.event("DISCONNECTED")
    pair.target.order("disconnect")
    pair.initiator.event("DISCONNECTED")


def test_a_rejection_carries_its_data(pair, port):
    reason = bytes(range(148))
    request(pair, port, bytes(56))
    pair.target.order("reject", data=reason.hex())
    rejection = pair.initiator.event("REJECTED")
    assert (rejection["status"], rejection["data"]) == ("28", reason.hex())


def test_a_port_with_no_listener_rejects(pair, port):
    resolve(pair.initiator, pair.target.address, port, Transport.RC)
    pair.initiator.order("request", data="")
    assert pair.initiator.event("REJECTED")["status"] == "8"


def test_rping_connects_to_us(guest, ours, port):
    def serve(op):
        address, rkey, length = ADVERT.unpack(ours.peek(ours.wait().offset, ADVERT.size))
        ours.receive(0, ADVERT.size)
        ours.post(op, PING_AT, length, remote=address, rkey=rkey)
        ours.wait()
        ours.post(Op.SEND, 64, ADVERT.size)
        assert ours.wait().offset == 64

    ours.order("listen", space=SPACE_TCP, address=ours.address, port=port)
    options = f"-c -a {ours.address} -p {port} -C {PINGS} -S {PING_SIZE} -V"
    with guest.start("rping", *options.split()) as client:
        ours.event("CONNECT_REQUEST")
        ours.create(Transport.RC)
        ours.receive(0, ADVERT.size)
        ours.order("accept", data="", read_depth=1)
        ours.event("ESTABLISHED")
        for ping in range(PINGS):
            serve(Op.READ)
            assert ours.peek(PING_AT, 13) == b"rdma-ping-%d: " % ping
            serve(Op.WRITE)
        ours.event("DISCONNECTED")
        ours.order("disconnect")
        # With -V it fails unless each pong equals its ping.
        client.succeed()


def test_rping_accepts_from_us(guest, network, ours, port):
    def advertise(offset):
        ours.receive(0, ADVERT.size)
        ours.poke(64, ADVERT.pack(ours.base + offset, ours.rkey, PING_SIZE))
        ours.post(Op.SEND, 64, ADVERT.size)
        assert {ours.wait().offset, ours.wait().offset} == {0, 64}

    options = f"-s -a {network.theirs} -p {port} -S {PING_SIZE} -v"
    with guest.start("rping", *options.split()) as server:
        await_listener(guest, port)
        resolve(ours, network.theirs, port, Transport.RC)
        ours.order("request", data="", read_depth=1)
        ours.event("ESTABLISHED")
        texts = [f"ping {ping} ".ljust(PING_SIZE - 1, "abc"[ping]) for ping in range(PINGS)]
        for text in texts:
            ours.poke(PING_AT, text.encode() + b"\0")
            advertise(PING_AT)
            advertise(PING_AT + PING_SIZE)
            assert ours.peek(PING_AT + PING_SIZE, PING_SIZE) == text.encode() + b"\0"
        ours.order("disconnect")
        ours.event("DISCONNECTED")
        server.wait()
        assert server.stdout.splitlines() == [f"server ping data: {text}" for text in texts]


def udaddy(*options):
    return "udaddy", "-C", DATAGRAMS, "-S", DATAGRAM_SIZE, *options


def make_room_for_datagrams(ours):
    for _ in range(DATAGRAMS):
        ours.receive(0, GRH + DATAGRAM_SIZE)


def take_datagrams(ours):
    """Returns the sender's QP number, which udaddy also gives as the immediate."""
    for _ in range(DATAGRAMS):
        while (done := ours.wait()).offset != 0:
            pass
        assert (done.length, done.immediate) == (GRH + DATAGRAM_SIZE, done.source_qpn)
    return done.source_qpn


def send_datagrams(ours, qpn, qkey):
    for _ in range(DATAGRAMS):
        ours.post(Op.SEND_IMM, 2048, DATAGRAM_SIZE, qpn=qpn, qkey=qkey, immediate=ours.qpn)


def test_udaddy_connects_to_us(guest, ours):
    ours.order("listen", space=SPACE_UDP, address=ours.address, port=UDADDY_PORT)
    with guest.start(*udaddy("-s", ours.address)) as client:
        ours.event("CONNECT_REQUEST")
        ours.create(Transport.UD)
        make_room_for_datagrams(ours)
        ours.order("accept", data="")
        qpn = take_datagrams(ours)
        ours.order("route_back", offset=0, length=GRH)
        send_datagrams(ours, qpn, UDP_QKEY)
        assert "data transfers complete" in client.succeed()


def test_udaddy_accepts_from_us(guest, network, ours):
    with guest.start(*udaddy("-b", network.theirs)) as server:
        await_listener(guest, UDADDY_PORT)
        resolve(ours, network.theirs, UDADDY_PORT, Transport.UD)
        make_room_for_datagrams(ours)
        ours.order("request", data="")
        found = ours.event("ESTABLISHED")
        send_datagrams(ours, int(found["qpn"]), int(found["qkey"]))
        assert take_datagrams(ours) == int(found["qpn"])
        assert "data transfers complete" in server.succeed()
