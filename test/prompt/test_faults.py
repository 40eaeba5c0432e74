"""What the faults and hand-built frames put on the wire, as Scapy reads it from the captures."""

import itertools
import struct

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import checksum, rdpcap

# UC sends each packet once, so every frame on the wire can be foretold.
STREAM = """
    tester: create qp u type uc qpn 0x33 depth 1k
    peer: create qp u type uc qpn 0x44
    tester: connect qp u remote-qpn 0x44 mtu 1024 remote-rkey 0x1234 remote-address 0x10000
    peer: connect qp u remote-qpn 0x33 mtu 1024
    peer: capture start wire.pcap
"""


def captured(prompt, name="wire.pcap"):
    """The tester's RoCE frames."""
    frames = rdpcap(str(prompt.folder / name))
    return [frame for frame in frames if BTH in frame and frame[IP].src != "192.0.2.2"]


def is_sealed(frame):
    fresh = frame.copy()
    fresh[BTH].icrc = None
    return bytes(fresh)[-4:] == frame.original[-4:] and checksum(frame.original[14:34]) == 0


def stream(prompt, faults, count=6):
    prompt.connected(f"{STREAM}{faults}\npost write u length 8 count {count}\nwait 80ms")
    return captured(prompt)


def psns(frames):
    return [frame[BTH].psn for frame in frames]


ORDERS = {
    "drop {} nth 2": [0, 2, 3, 4, 5],
    "drop {} nth 2 count 3": [0, 4, 5],
    "drop {} every 3": [0, 1, 3, 4],
    "drop {} nth 1 every 2 opcode send-only,uc-write-only qp u": [1, 3, 5],
    "drop {} qp q": [0, 1, 2, 3, 4, 5],
    "duplicate {} psn 4": [0, 1, 2, 3, 4, 4, 5],
    "reorder {} nth 2 by 2": [0, 2, 3, 1, 4, 5],
    "reorder {} nth 6": [0, 1, 2, 3, 4, 5],
    "delay {} 1ms nth 1 count 2": [2, 3, 4, 5, 0, 1],
}


@pytest.mark.parametrize("fault", ORDERS)
def test_a_fault_on_sending_strikes_just_its_frames(prompt, fault):
    frames = stream(prompt, "fault " + fault.format("tx"))
    assert psns(frames) == ORDERS[fault]
    assert all(map(is_sealed, frames))


def test_the_same_faults_on_receiving(prompt):
    """Each datagram carries its number, and the receives keep them in the order of arrival."""
    lines = ["both: create qp u type ud", "fill m hex 000102030405",
             "peer: post recv u count 100 length 41 stride 64"]
    receives = itertools.count()
    for fault in (fault for fault in ORDERS if "opcode" not in fault and "psn" not in fault):
        lines += ["peer: clear faults", "peer: fault " + fault.format("rx"),
                  "post send u length 1 stride 1 count 6 remote-qpn $peer.u.qpn",
                  f"peer: expect completion u count {len(ORDERS[fault])}"]
        lines += [f"peer: compare m offset {64 * next(receives) + 40} hex {number:02}"
                  for number in ORDERS[fault]]
    prompt.connected("\n".join(lines) + f"""
        peer: clear faults
        peer: fault corrupt rx nth 1
        peer: fault rewrite rx imm +5
        peer: fault mark rx
        peer: fault duplicate rx nth 2
        post send-imm u length 0 imm 1 remote-qpn $peer.u.qpn count 2
        peer: expect completion u imm 6 count 2
        peer: expect no completion u for 0
        peer: expect counter rx_icrc_errors == 1
        # The low bits of the IPv4 header's second byte, in the GRH.
        peer: compare m offset {64 * next(receives) + 21} hex 03""")


def test_chance_is_repeatable_by_its_seed(prompt):
    runs = [psns(stream(prompt, f"fault drop tx probability 25% seed {seed}", 400))
            for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert all(260 < len(run) < 340 for run in runs)


def test_a_delay_is_as_long_as_asked(prompt):
    frames = stream(prompt, "capture start near.pcap\nsend frame cnp\nfault delay tx 30ms", 1)
    assert frames[1].time - captured(prompt, "near.pcap")[0].time >= 0.030


def test_corruption_spoils_the_icrc_and_nothing_else_does(prompt):
    frames = stream(prompt, """
        fault corrupt tx nth 1
        fault mark tx nth 2
        fault rewrite tx psn -3 nth 3
        fault rewrite tx rkey 0xfeedf00d nth 4
        fault rewrite tx dma-length +1 nth 4
        fault rewrite tx src-ip 192.0.2.77 nth 5
        fault rewrite tx opcode 0x3f nth 6""")
    assert [is_sealed(frame) for frame in frames] == [False] + [True] * 5
    assert [frame[IP].tos for frame in frames[1:3]] == [3, 2]
    assert frames[2][BTH].psn == 0xFFFFFF
    assert struct.unpack_from(">QII", bytes(frames[3][BTH].payload)) == (0x10000, 0xFEEDF00D, 9)
    assert (frames[4][IP].src, frames[5][BTH].opcode) == ("192.0.2.77", 0x3F)


def test_a_hand_built_frame_has_each_field_in_its_place(prompt):
    raw = (Ether(dst="02:00:00:00:00:07", src="02:00:00:00:00:08")
           / IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=9, dport=4791, chksum=0)
           / BTH(opcode=4, dqpn=9, icrc=0) / b"data")
    prompt.connected(f"""
        peer: capture start wire.pcap
        send frame write-only-immediate qp q text hello imm 7
        send frame compare-swap dest-qp 0xabcdef psn 0x123456 pkey 0x8005 solicited 1 becn 1 \
            version 2 migrated 0 ack-request 0 ttl 9 dscp 46 ip-id 77 src-port 50000 \
            address 1 rkey 2 operand 3 compare 4
        send frame atomic-ack credits 100 msn 5 original 6
        send frame ack rnr-timer 7
        send raw {bytes(raw).hex()} seal""")
    frames = captured(prompt)
    write, swap, answer, rnr, sealed = frames
    assert all(map(is_sealed, frames))
    assert (write[BTH].dqpn, write[BTH].psn, write[BTH].padcount) == (0x22, 100, 3)
    assert write.original[54:-4] == struct.pack(">QIII", 0x10000, 0x1234, 5, 7) + b"hello\0\0\0"
    assert swap.original[42:-4] == bytes.fromhex("1382800540abcdef00123456") + struct.pack(
        ">QIQQ", 1, 2, 3, 4)
    assert (swap[IP].ttl, swap[IP].tos, swap[IP].id, swap[UDP].sport) == (9, 46 << 2, 77, 50000)
    # 96 credits, the most that the scale has below 100, are code 13.
    assert answer.original[54:-4] == struct.pack(">IQ", 13 << 24 | 5, 6)
    assert rnr.original[54] == 0x27
    assert sealed.original[:-4] == bytes(raw)[:-4]


def test_answers_keep_to_the_vlan(prompt):
    prompt.connected("""
        capture start
        peer: fault answer nak remote-operation
        post write q length 8
        expect frame rx vlan 7 nak remote-operation psn 100 valid 1
        expect completion q status rem-op-err""", "--vlan", "7")


def test_an_answer_that_was_removed_holds_nothing_back(prompt):
    prompt.succeed("""
        both: create mr m
        both: create qp q
        peer: accept qp q
        connect qp q
        peer: fault answer silence
        post write q length 8
        peer: expect fault 1 hits >= 1
        peer: remove fault 1
        expect completion q
        peer: fault mark rx opcode cnp
        post write q length 8
        expect completion q""")


def test_an_answer_acknowledges_no_request_that_was_lost(prompt):
    prompt.succeed("""
        both: create mr m
        both: create qp q
        peer: accept qp q
        connect qp q
        fill m byte 7
        peer: fault drop rx nth 1
        peer: fault answer rnr 1 nth 1
        post write q length 8 count 2
        expect completion q id 1
        expect completion q id 2
        expect counter rnr_nak_retry_err == 1
        peer: compare m length 8 byte 7""", "--textbook")


def test_an_answer_to_a_duplicate_holds_nothing_back(prompt):
    prompt.connected("""
        peer: fault answer silence nth 2
        post write q length 8
        expect completion q
        send frame write-only qp q psn 100 payload 8
        peer: expect fault 1 hits 1
        post write q length 8
        expect completion q""")
