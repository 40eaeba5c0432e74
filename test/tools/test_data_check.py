"""One bit is changed in flight, under a good ICRC. Only the data check can catch it."""

import re

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether

BTH_OFFSET = 14 + 20 + 8
AFTER_BTH = BTH_OFFSET + 12
SEND_MIDDLE, SEND_LAST_IMM, WRITE_MIDDLE, WRITE_LAST = 0x01, 0x03, 0x07, 0x08
READ_RESPONSE_MIDDLE, ATOMIC_ACKNOWLEDGE, FETCH_ADD = 0x0E, 0x12, 0x14
UC = 0x20

# Messages of 2051 bytes go as 1024, 1024 and 3. Each row changes the sixth message's packet with
# this opcode, this many bytes after the BTH.
CASES = [
    ("--op send", SEND_MIDDLE, 77, "message 5 of QP 0 has 0x.. at offset 1101, not"),
    ("--op send-imm", SEND_LAST_IMM, 4 + 2, "message 5 of QP 0 has 0x.. at offset 2050,"),
    ("--op send-imm", SEND_LAST_IMM, 3, "message 5 of QP 0 has the immediate 4"),
    ("--op write", WRITE_MIDDLE, 0, "message 5 of QP 0 has 0x.. at offset 1024,"),
    ("--op write", WRITE_LAST, 2, "message 5 of QP 0 has 0x.. at offset 2050,"),
    ("--op write-imm", WRITE_MIDDLE, 1023, "message 5 of QP 0 has 0x.. at offset 2047,"),
    ("--op write-imm --transport uc", UC | WRITE_MIDDLE, 9, "message 5 .* at offset 1033,"),
    ("--op read", READ_RESPONSE_MIDDLE, 8, "message 5 of QP 0 has 0x.. at offset 1032,"),
    ("--op fetch-add", ATOMIC_ACKNOWLEDGE, 4 + 7, "message 5 of QP 0 returned 4, not 5"),
    ("--op compare-swap", ATOMIC_ACKNOWLEDGE, 4 + 7, "message 5 of QP 0 returned 4, not 5"),
    ("--op fetch-add --count 6", FETCH_ADD, 12 + 7, "6 atomics counted up to 5"),
    ("--request-reply", SEND_MIDDLE, 1, "message 5 of QP 0 has 0x.. at offset 1025,"),
    ("--ping-pong", SEND_MIDDLE, 1, "message 5 of QP 0 has 0x.. at offset 1025,"),
]


def flip_in_sixth(opcode, offset):
    packets = []

    def edit(frame):
        if frame[12:14] != b"\x08\x00" or frame[BTH_OFFSET] != opcode:
            return frame
        # By QP and PSN, so that a resend is neither counted nor left whole.
        identity = frame[BTH_OFFSET + 5:BTH_OFFSET + 8], frame[BTH_OFFSET + 9:AFTER_BTH]
        if identity not in packets:
            packets.append(identity)
        if packets.index(identity) != 5:
            return frame
        changed = bytearray(frame)
        changed[AFTER_BTH + offset] ^= 1
        packet = Ether(bytes(changed))
        del packet[BTH].icrc
        return bytes(packet)

    return edit


@pytest.mark.parametrize("options, opcode, offset, complaint", CASES)
def test_a_wrong_bit_is_named_at_both_ends(rig, options, opcode, offset, complaint):
    link, relay = rig.relayed()
    relay.edit = flip_in_sixth(opcode, offset)
    for end in rig.pair(link, f"--size 2051 --count 20 {options}"):
        assert re.search(f"the data check failed: {complaint}", end.fail()), end.stderr
