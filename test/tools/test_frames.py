"""Our frames, as Scapy and tshark read them, are what we meant."""

import socket
import struct
from dataclasses import dataclass

import pytest
from process import run
from rig import INITIATOR, TARGET, Port, assert_all_checked, results
from scapy.contrib.roce import BTH
from scapy.data import ETH_P_ALL
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.utils import wrpcap

MTU = 1024
SIZES = [1, 2, 3, 5, MTU + 1]
ACKNOWLEDGE = 0x11
UC_WRITE_ONLY_WITH_IMMEDIATE = 0x2B
WORD = 2**64
STEP = 0x9E3779B97F4A7C15

# The opcodes of a message in one packet, and in two.
OPCODES = {
    "send": ([0x04], [0x00, 0x02]),
    "send-imm": ([0x05], [0x00, 0x03]),
    "write": ([0x0A], [0x06, 0x08]),
    "write-imm": ([0x0B], [0x06, 0x09]),
    "read": ([0x10], [0x0D, 0x0F]),
}
# The bytes between the BTH and the payload.
EXTENSIONS = {0x03: 4, 0x05: 4, 0x06: 16, 0x09: 4, 0x0A: 16, 0x0B: 20, 0x0D: 4, 0x0F: 4, 0x10: 4}
FIELDS = """bth.opcode bth.padcnt bth.destqp bth.psn reth.va reth.r_key reth.dmalen immdt
    atomiceth.swapdt atomiceth.cmpdt atomicacketh.origremdt""".split()


def splitmix64(state):
    value = (state + STEP) % WORD
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB % WORD
    return value ^ value >> 31


def pattern(number, size, seed=1, qp=0):
    """As the manual defines it."""
    first = splitmix64(splitmix64(seed) + (qp << 48) + number)
    words = ((first + index * STEP) % WORD for index in range(size // 8 + 1))
    return b"".join(struct.pack("<Q", word) for word in words)[:size]


@dataclass
class Packet:
    scapy: Ether
    tshark: dict

    @property
    def bth(self):
        return self.scapy[BTH]

    @property
    def body(self):
        """All between the BTH and the ICRC."""
        return self.bth.original[12:-4]


def read_with_tshark(packets, path):
    wrpcap(str(path), packets)
    fields = [word for name in FIELDS for word in ("-e", f"infiniband.{name}")]
    output = run("tshark", "-n", "-r", path, "-T", "fields", "-E", "occurrence=f", *fields)
    for line in output.splitlines():
        values = {name: value for name, value in zip(FIELDS, line.split("\t")) if value}
        yield {
            name: int(value.replace(":", ""), 16 if name == "immdt" else 0)
            for name, value in values.items()
        }


def decode(frames, folder):
    """The RoCE packets, each once, having checked what is common to all."""
    packets = [packet for packet in map(Ether, frames) if BTH in packet]
    decoded = {}
    for packet, fields in zip(packets, read_with_tshark(packets, folder / "pcap"), strict=True):
        bth, rebuilt = packet[BTH], packet.copy()
        del rebuilt[BTH].icrc, rebuilt[IP].chksum
        assert bytes(rebuilt) == bytes(packet), "the ICRC or the IP checksum is wrong"
        assert packet[IP].len == packet[UDP].len + 20
        assert packet[UDP].len % 4 == 0
        assert (packet[IP].flags, bth.version, bth.pkey) == ("DF", 0, 0xFFFF)
        seen_by_scapy = [bth.opcode, bth.padcount, bth.dqpn, bth.psn]
        assert [fields[name] for name in FIELDS[:4]] == seen_by_scapy
        decoded.setdefault((packet[IP].src, bth.dqpn, bth.psn, bth.opcode), Packet(packet, fields))
    return list(decoded.values())


def assert_carries(packets, opcodes, data):
    assert [packet.bth.opcode for packet in packets] == opcodes
    for index, packet in enumerate(packets):
        piece = data[index * MTU:][:MTU]
        pad = -len(piece) % 4
        assert packet.bth.padcount == pad
        assert packet.body[EXTENSIONS.get(packet.bth.opcode, 0):] == piece + bytes(pad)


def messages_by_qp(packets, source):
    """Leaves out the first two QPs: QP 1, and the one that carries control messages."""
    by_qp = {}
    for packet in packets:
        if packet.scapy[IP].src == source and packet.bth.opcode != ACKNOWLEDGE:
            by_qp.setdefault(packet.bth.dqpn, []).append(packet)
    return list(by_qp.values())[2:]


def test_short_and_padded_messages(rig):
    link, relay = rig.relayed()
    sizes = ",".join(map(str, SIZES))
    for end in rig.pair(link, f"--op {','.join(OPCODES)} --size {sizes} --count 2 --batch 2"):
        end.succeed()
    packets = decode(relay.frames, rig.folder)
    requests = messages_by_qp(packets, INITIATOR)
    responses = iter(messages_by_qp(packets, TARGET))
    runs = [(operation, size) for operation in OPCODES for size in SIZES]
    for (operation, size), sent in zip(runs, requests, strict=True):
        opcodes = OPCODES[operation][size > MTU]
        carriers = next(responses) if operation == "read" else sent
        for number in range(2):
            message = carriers[number * len(opcodes):][:len(opcodes)]
            assert_carries(message, opcodes, pattern(number, size))
            if operation.endswith("imm"):
                assert message[-1].tshark["immdt"] == number
        if not operation.startswith("send"):
            assert sent[0].tshark["reth.dmalen"] == size
        psns = [(packet.bth.psn - sent[0].bth.psn) % 2**24 for packet in carriers]
        assert psns == list(range(len(carriers)))


def test_hand_set_numbers_are_on_the_wire(rig):
    link, relay = rig.relayed()
    options = "--op write --no-check --size 5 --count 3 --vlan 100 --priority 5 --traffic-class 104"
    for end in rig.hand_set_pair(link, options):
        end.succeed()
    packets = decode(relay.frames, rig.folder)
    requests = [packet for packet in packets if packet.bth.dqpn == 0x11]
    assert [packet.bth.psn for packet in requests] == [0xFFFFFE, 0xFFFFFF, 0]
    for packet in requests:
        assert [packet.tshark[name] for name in FIELDS[4:7]] == [0x10000, 0x1234, 5]
        assert (packet.scapy[Dot1Q].vlan, packet.scapy[Dot1Q].prio) == (100, 5)
        assert packet.scapy[IP].tos >> 2 == 104 >> 2
    answers = [packet.bth for packet in packets if packet not in requests]
    assert {(bth.opcode, bth.dqpn) for bth in answers} == {(ACKNOWLEDGE, 0x22)}
    assert (answers[-1].psn, answers[-1].msn) == (0, 3)


def test_writes_sweep_a_region_and_idle_qps_stay_silent(rig):
    link, relay = rig.relayed()
    options = "--op write --no-check --size 64 --count 5 --region 200 --idle-qps 3"
    for end in rig.hand_set_pair(link, options):
        end.succeed()
    requests = [p for p in decode(relay.frames, rig.folder) if p.bth.opcode != ACKNOWLEDGE]
    assert [packet.tshark["reth.va"] - 0x10000 for packet in requests] == [0, 64, 128, 0, 64]


@pytest.mark.parametrize(
    "operation, opcode, operands",
    [("fetch-add", 0x14, [(1, 0)] * 3), ("compare-swap", 0x13, [(1, 0), (2, 1), (3, 2)])],
)
def test_atomics(rig, operation, opcode, operands):
    link, relay = rig.relayed()
    for end in rig.hand_set_pair(link, f"--op {operation} --count 3"):
        assert results(end)["runs"][0]["messages"] == 3
    packets = decode(relay.frames, rig.folder)
    requests = [packet for packet in packets if packet.bth.opcode == opcode]
    for packet, both in zip(requests, operands, strict=True):
        assert (packet.tshark["atomiceth.swapdt"], packet.tshark["atomiceth.cmpdt"]) == both
        assert packet.body == struct.pack(">QIQQ", 0x10000, 0x1234, *both)
    answers = [packet.tshark for packet in packets if packet.bth.opcode == 0x12]
    assert [fields["atomicacketh.origremdt"] for fields in answers] == [0, 1, 2]


def test_a_uc_target_takes_the_stream_of_a_peer_that_only_sends(rig):
    """As an FPGA does: it answers no ARP, and all its numbers are fixed."""
    ours, theirs = rig.hosts_on_a_cable()
    mac, count, size = "02:00:00:00:00:01", 3, 64
    ours.ip(f"link set dev eth0 address {mac}")
    target = rig.start(
        f"--json --ip {TARGET}/24 --target --peer {INITIATOR} --qpn 17 --remote-qpn 2 --rkey 0x100 "
        f"--transport uc --op write-imm --size {size} --count {count}",
        Port("--vdev=net_af_packet0,iface=eth0", host=ours),
    )
    target.wait_for("ready")
    headers = Ether(src="02:00:00:00:00:02", dst=mac) / IP(src=INITIATOR, dst=TARGET, flags="DF")
    with theirs.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as wire:
        wire.bind(("eth0", 0))
        for number in range(count):
            reth_and_immediate = struct.pack(">QIII", number * size, 0x100, size, number)
            bth = BTH(opcode=UC_WRITE_ONLY_WITH_IMMEDIATE, dqpn=17, psn=number)
            body = reth_and_immediate + pattern(number, size)
            wire.send(bytes(headers / UDP(sport=0xC000, chksum=0) / bth / body))
        assert_all_checked(results(target), count)
        wire.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                frame = Ether(wire.recv(2048))
                assert BTH not in frame
                assert not (ARP in frame and frame[ARP].pdst == INITIATOR)
