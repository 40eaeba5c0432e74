"""Datagrams to a group, with each side sending."""

from contextlib import contextmanager, nullcontext

import pytest
from networks import Network
from peer import GRH, QKEY, SPACE_UDP, Op, Transport, gid

MULTICAST_QPN = 0xFFFFFF
NETWORKS = [Network(mode, ipv6, 1024) for mode in ("port", "interface") for ipv6 in (False, True)]


@pytest.fixture(scope="module", params=NETWORKS, ids=str)
def network(request):
    return request.param


@contextmanager
def kernel_joined(guest, group):
    """Soft-RoCE's own attach leaves the IP layer out of the group, which then drops the packets."""
    guest.run("ip", "address", "add", group, "dev", "eth0", "autojoin")
    try:
        yield
    finally:
        guest.run("ip", "address", "delete", f"{group}/128", "dev", "eth0")


def join_by_cm(end, group):
    end.order("resolve", space=SPACE_UDP, source=end.address, address=group, port=0)
    end.event("ADDR_RESOLVED")
    end.create(Transport.UD)
    end.order("join", address=group)
    return end.event("MULTICAST_JOIN")


def send_to_group(pair, qkey):
    for length in (0, 1, pair.mtu - 1, pair.mtu):
        pair.initiator.scramble(0, length)
        pair.target.receive(0, GRH + length)
        pair.post(Op.SEND, 0, length, qpn=MULTICAST_QPN, qkey=qkey)
        pair.initiator.wait()
        done = pair.target.wait()
        assert (done.length, done.source_qpn) == (GRH + length, pair.initiator.qpn)
        assert pair.target.crc(GRH, length) == pair.initiator.crc(0, length)


def test_a_group(guest, network, pair, theirs):
    if network.ipv6:
        group = "ff0e::1:2345"
        pair.connect(Transport.UD)
        pair.target.order("attach", group=gid(group))
        pair.initiator.route(group)
        with kernel_joined(guest, group) if pair.target is theirs else nullcontext():
            send_to_group(pair, QKEY)
    else:
        joins = [join_by_cm(end, "239.1.2.3") for end in (pair.initiator, pair.target)]
        assert joins[0]["qkey"] == joins[1]["qkey"]
        send_to_group(pair, int(joins[0]["qkey"]))
