"""uroce-testpmd on UDP sockets: what the kernel really sends, and what it takes from others.

Both ends are on the loopback interface of one namespace.
"""

import random
import socket
import zlib
from collections import Counter

import pytest
from rig import (EVERY_OPERATION, INITIATOR, INITIATOR6, TARGET, TARGET6, Link, Port,
                 assert_all_checked, results)
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
COUNT = 4
TRAFFIC = f"--op {EVERY_OPERATION} --size 0,61,9001 --path-mtu 1024 --count {COUNT}"


@pytest.fixture
def host(rig):
    made = rig.host(ipv6=True)
    for address in (TARGET, INITIATOR, TARGET6, INITIATOR6):
        made.ip(f"address add {address} dev lo nodad")
    return made


def on_udp(host, addresses=(TARGET, INITIATOR), options=""):
    return Link(*(Port(options=f"--udp {address} {options}", host=host) for address in addresses))


def counters_of(report):
    (counters,) = report["counters"].values()
    return Counter(counters)


def captured(rig, host, addresses, options=""):
    """The frames of a checked run, and the target's counters."""
    # The kernel then cuts each datagram up, as it does for a NIC that cannot.
    host.ip("link set lo gso_max_segs 1")
    with host.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        ends = rig.pair(on_udp(host, addresses, options), f"{TRAFFIC} --traffic-class 104",
                        addresses[0])
        reports = [results(end) for end in ends]
        tap.setblocking(False)
        frames = []
        with pytest.raises(BlockingIOError):
            while True:
                frame, (_, _, kind, *_) = tap.recvfrom(65536)
                if kind == socket.PACKET_HOST and UDP in (parsed := Ether(frame)):
                    frames.append(parsed)
    assert_all_checked(reports[1], COUNT)
    assert len(frames) > 150
    return frames, counters_of(reports[0])


@pytest.mark.parametrize("options", ["", "--udp-no-offload"])
def test_scapy_agrees_with_every_icrc_that_the_kernel_sent(rig, host, options):
    frames, counters = captured(rig, host, (TARGET, INITIATOR), options)
    for frame in frames:
        rebuilt = frame.copy()
        del rebuilt[BTH].icrc
        assert bytes(rebuilt) == bytes(frame)
        assert (frame[IP].flags, frame[IP].ttl, frame[UDP].dport) == ("DF", 64, 4791)
        assert frame[UDP].sport >= 0xC000
    # DSCP 26, and ECN-capable.
    assert 104 | 2 in {frame[IP].tos for frame in frames}
    ids, checksums = zip(*((frame[IP].id, frame[UDP].chksum) for frame in frames))
    assert (max(ids) > 3, any(checksums)) == (not options, not options)
    assert counters["rx_icrc_errors"] == 0


@pytest.mark.parametrize("options", ["", "--udp-no-offload"])
def test_every_icrc_over_ipv6_is_right(rig, host, options):
    """Scapy computes only that of IPv4."""
    frames, _ = captured(rig, host, (TARGET6, INITIATOR6), options)
    for frame in frames:
        packet = bytearray(bytes(frame)[14:])
        packet[0] |= 0x0F
        for masked in (1, 2, 3, 7, 46, 47, 52):
            packet[masked] = 0xFF
        assert zlib.crc32(b"\xff" * 8 + packet[:-4]).to_bytes(4, "little") == packet[-4:]
    assert 104 | 2 in {frame.tc for frame in frames}
    assert any(frame[UDP].chksum for frame in frames) == (not options)


def test_packets_with_any_identification_are_taken_but_only_with_df(rig, host):
    count = 50
    target = rig.start(f"--json --target --peer {INITIATOR} --qpn 0x11 --remote-qpn 0x22 "
                       f"--size 64 --no-check --count {count}", on_udp(host).target)
    target.wait_for("ready")
    ids = random.Random(1).sample(range(100, 65536, 2), count + 1)
    with host.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for psn, flags, identification in zip([0, *range(count)], [0, *["DF"] * count], ids):
            packet = (IP(src=INITIATOR, dst=TARGET, id=identification, flags=flags)
                      / UDP(sport=0xC123, dport=4791, chksum=0)
                      / BTH(opcode=4, dqpn=0x11, psn=psn) / bytes(64))
            raw.sendto(bytes(packet), (TARGET, 0))
    counters = counters_of(results(target))
    assert (counters["udp_rx_id_solved"], counters["rx_icrc_errors"]) == (count, 1)


def test_faults_on_purpose_are_repaired_and_reach_no_other_address(rig, host):
    faults = "--loss 2% --duplicate 2% --reorder 2% --corrupt 2%"
    ends = rig.pair(on_udp(host), f"--size 20000 --path-mtu 1024 --count 40 {faults}")
    target, initiator = (results(end) for end in ends)
    assert_all_checked(initiator, 40)
    assert counters_of(target)["rx_icrc_errors"] > 0
    assert counters_of(initiator)["udp_host_unreachable"] == 0
    assert counters_of(initiator)["tx_discards"] == 0


def test_congestion_marks_reach_the_engine(rig, host):
    """An end without congestion control sends the ECN bits that it is given."""
    marked = "--op write --count 2 --no-congestion-control --traffic-class 3"
    for addresses in ((TARGET, INITIATOR), (TARGET6, INITIATOR6)):
        target, _ = rig.pair(on_udp(host, addresses), marked, addresses[0])
        assert counters_of(results(target))["np_cnp_sent"] > 0


def test_two_loopback_addresses_are_two_devices(rig, host):
    ends = rig.pair(on_udp(host, ("127.0.0.1", "127.0.0.2")), f"--count {COUNT}", "127.0.0.1")
    assert_all_checked(results(ends[1]), COUNT)
