"""The harness itself: a test that trusts it could otherwise pass for nothing."""

import signal

from guest import GUEST, GUEST6, HOST, HOST6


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
