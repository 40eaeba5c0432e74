"""The harness itself: a test that trusts it could otherwise pass for nothing."""

import signal
import socket
import struct
from collections import Counter

from guest import GUEST, GUEST6, HOST, HOST6
from process import wait_until


def test_words_streams_and_status_come_through(guest):
    script = 'cat; echo "$1" >&2; exit 3'
    with guest.start("sh", "-c", script, "-", "two $words", stdin="fed") as process:
        assert (process.wait(), process.stdout, process.stderr) == (3, "fed", "two $words\n")


def test_a_signal_ends_a_program(guest):
    with guest.start("sh", "-c", "echo started; exec sleep 600") as process:
        process.wait_for("started")
        process.signal()
        assert process.wait() == -signal.SIGINT


def test_the_guest_writes_only_to_the_shared_folder(guest, tmp_path):
    guest.shell(f"mkdir -p {tmp_path}; touch {tmp_path}/own {guest.shared}/common")
    assert (guest.shared / "common").exists()
    assert not (tmp_path / "own").exists()


def test_a_neighbour_reaches_the_guest_with_jumbo_frames(guest):
    with guest.neighbour(f"{HOST}/24", f"{HOST6}/64") as host:
        for address in (GUEST, GUEST6):
            host.run("ping", "-c1", "-w20", "-s8000", "-Mdo", address)


def test_gid_1_is_the_ipv4_address(guest):
    gid = guest.run("cat", "/sys/class/infiniband/rxe0/ports/1/gids/1")
    assert gid == "0000:0000:0000:0000:0000:ffff:c000:0202\n"


def test_the_watch_tells_each_extension_from_the_standard(guest, watch):
    ack, read, first, middle = 0x11, 0x0C, 0x0D, 0x0E
    # The opcode, the byte of AckReq, and the bytes between the BTH and the ICRC.
    cases = [
        ((ack, 0, 4), []),
        ((ack, 0, 4 + 24), ["ack_with_payload"]),
        ((read, 0x80, 16), []),
        ((read, 0x80, 16 + 4), ["read_with_payload"]),
        ((read, 0x10, 16), ["reserved_bits"]),
        ((first, 0, 4 + 256), []),
        ((first, 0x40, 4 + 256), ["reserved_bits"]),
        ((first, 0, 4 + 260), ["first_with_overlap"]),
        ((middle, 0, 1024), []),
        ((middle, 0, 1032), ["middle_with_overlap"]),
    ]
    with (
        guest.neighbour(f"{HOST}/24") as host,
        host.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
    ):
        for (opcode, bits, size), extensions in cases:
            bth = struct.pack(">BxHIB3x", opcode, 0xFFFF, 0xABCDEF, bits)
            sender.sendto(bth + bytes(size + 4), (GUEST, 4791))
            counts = Counter()
            wait_until(lambda: counts.update(watch.take_counts()) or counts, lambda: "no frame")
            # The frame may have been between two rules.
            counts.update(watch.take_counts())
            assert counts == Counter(["frames", *extensions]), (opcode, bits, size)
