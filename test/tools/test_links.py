"""Two processes move checked data over each kind of port."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from process import TIMEOUT
from rig import EVERY_OPERATION, INITIATOR, TARGET, TARGET6, Link, assert_all_checked, results

LINKS = {
    "memif": lambda rig: rig.memif().addressed("--mtu 4200"),
    "vhost": lambda rig: rig.vhost().addressed(),
    "tap": lambda rig: rig.tap().addressed(),
    "af_packet": lambda rig: rig.on_veth("af_packet").addressed(),
    "af_xdp": lambda rig: rig.on_veth("af_xdp").addressed(),
    "iface": lambda rig: rig.kernel_interfaces(),
}


def move_checked_data(rig, link, peer=TARGET, options=""):
    traffic = f"--op {EVERY_OPERATION} --size 9001 --count 200 --qps 2 {options}"
    target, initiator = rig.pair(link, traffic, peer)
    for end in (initiator, target):
        report = results(end)
        assert len(report["runs"]) == 7
        assert_all_checked(report, 200)


def move_data_by_tcp(server_host, client_host):
    data = os.urandom(300_000)
    with (
        server_host.socket(socket.AF_INET, socket.SOCK_STREAM) as server,
        client_host.socket(socket.AF_INET, socket.SOCK_STREAM) as client,
        ThreadPoolExecutor() as background,
    ):
        server.settimeout(TIMEOUT)
        client.settimeout(TIMEOUT)
        server.bind((TARGET, 0))
        server.listen()
        client.connect(server.getsockname())
        background.submit(client.sendall, data)
        with server.accept()[0] as accepted, accepted.makefile("rb") as stream:
            accepted.settimeout(TIMEOUT)
            assert stream.read(len(data)) == data


@pytest.mark.parametrize("kind", LINKS)
def test_ipv4(rig, kind):
    move_checked_data(rig, LINKS[kind](rig))


@pytest.mark.parametrize("kind", ["memif", "iface"])
def test_ipv6(rig, kind):
    move_checked_data(rig, LINKS[kind](rig), TARGET6)


def test_vlan_and_port_options(rig):
    options = "--vlan 100 --rx-descriptors 256 --tx-descriptors 256 --pool-size 2k"
    move_checked_data(rig, rig.memif().addressed(options), options="--priority 3")


def test_through_a_router(rig):
    router = rig.host()
    link = rig.through(router)
    router.sysctl("net/ipv4/ip_forward", 1)
    router.ip("address add 192.0.2.254/24 dev left")
    router.ip("address add 198.51.100.254/24 dev right")
    target = link.target.plus(f"--ip {TARGET}/24 --gateway 192.0.2.254")
    initiator = link.initiator.plus("--ip 198.51.100.1/24 --gateway 198.51.100.254")
    move_checked_data(rig, Link(target, initiator))


def test_the_initiator_may_start_first(rig):
    link = LINKS["af_packet"](rig)
    initiator = rig.start(f"--json --peer {TARGET} --count 10", link.initiator)
    initiator.wait_for("connecting")
    target = rig.listen(link)
    assert_all_checked(results(initiator), 10)
    target.succeed()


def test_the_initiator_impairs_both_directions(rig):
    options = "--op read --size 4k --count 300 --duplicate 20%"
    target, initiator = rig.pair(LINKS["memif"](rig), options)
    for name, end in (("initiator", initiator), ("target", target)):
        report = results(end)
        assert_all_checked(report, 300)
        assert report["counters"][name]["impair_duplicated"] > 10


@pytest.mark.parametrize("attempt", range(5))
def test_exit_survives_a_slow_interrupt_thread(rig, attempt):
    """Only some attempts catch that thread in the middle of the peer's hang-up."""
    ends = rig.pair(rig.memif().addressed(), "--op send --size 64 --duration 20")
    ends[0].wait_for("connected")
    for end in ends:
        for thread in Path(f"/proc/{end.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})
            if "intr" in (thread / "comm").read_text():
                os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
    ends[1].signal()
    for end in ends:
        end.succeed()


def test_a_target_keeps_serving_after_a_good_initiator_and_a_failed_one(rig):
    link = LINKS["af_packet"](rig)
    target = rig.listen(link, "--keep-serving")
    for options, status in [("--count 7", 0), ("--path-mtu 4096", 1), ("--count 9", 0)]:
        assert rig.start(f"--peer {TARGET} --op send {options}", link.initiator).wait() == status
    target.wait_for('"messages":9')
    target.signal()
    assert "the initiator failed" in target.fail()
    reports = [json.loads(line) for line in target.stdout.splitlines()]
    assert [[run["messages"] for run in each["runs"]] for each in reports] == [[7], [], [9]]
    assert "rx_rc_send_first_packets" not in reports[1]["counters"]["target"]


def test_both_ends_of_a_bidirectional_run_report_both_directions(rig):
    for end in rig.pair(LINKS["memif"](rig), "--bidirectional --size 3k --count 100"):
        assert_all_checked(results(end), 200)


def test_ping_pong(rig):
    for end in rig.pair(LINKS["memif"](rig), "--ping-pong --count 200"):
        assert results(end)["runs"][0]["checked_bytes"] == 2 * 200 * 64


@pytest.mark.parametrize(
    "options",
    [
        "--op send",
        "--op write-imm --qps 3",
        "--op read",
        "--op compare-swap",
        "--op write-imm --transport uc",
        "--ping-pong",
        "--request-reply --qps 3",
    ],
)
def test_connection_by_hand(rig, options):
    ends = rig.hand_set_pair(LINKS["memif"](rig), f"{options} --size 5000 --count 100")
    runs = [results(end)["runs"][0] for end in ends]
    assert [run["messages"] for run in runs] == [100, 100]
    assert max(run["checked_bytes"] for run in runs) == 100 * runs[0]["size"]


@pytest.mark.parametrize("size, qps", [(0, 1), (3072, 1), (100_001, 3)])
def test_a_target_counts_a_read_once_in_however_many_parts(rig, size, qps):
    """A textbook target agrees to nothing, so it takes each part for a READ."""
    link = LINKS["memif"](rig)
    link = replace(link, target=link.target.plus("--textbook"))
    both = f"--op read --size {size} --qps {qps} --count 30 --path-mtu 1024"
    ends = rig.hand_set_pair(link, both)
    assert [results(end)["runs"][0]["messages"] for end in ends] == [30, 30]


def test_a_kernel_interface_keeps_tcp_and_sends_no_port_unreachable(rig):
    link = rig.kernel_interfaces()
    target, initiator = rig.pair(link, "--op write --duration 20")
    target.wait_for("connected")
    move_data_by_tcp(link.target.host, link.initiator.host)
    initiator.wait_for("Gb/s")
    # Read now: a frame that is still on its way when a program ends is rightly refused.
    counters = [port.host.kernel_counters() for port in (link.target, link.initiator)]
    assert [(each["IcmpOutDestUnreachs"], each["UdpNoPorts"]) for each in counters] == [(0, 0)] * 2
    initiator.signal()
    assert results(initiator)["runs"][0]["checked_bytes"] > 0


def test_the_tap_carries_tcp_beside_the_traffic(rig):
    bare = rig.memif().addressed("--tap tap0")
    link = Link(*(replace(end, host=rig.host(ipv6=True)) for end in (bare.target, bare.initiator)))
    target, initiator = rig.pair(link, "--op write --duration 20")
    target.wait_for(f"connected to {INITIATOR}")
    move_data_by_tcp(link.target.host, link.initiator.host)
    initiator.wait_for("Gb/s")
    # An interrupt at the target ends both in good order, but the initiator did not get its run.
    target.signal()
    assert "the target was interrupted" in initiator.fail()
    for report in (results(target), json.loads(initiator.stdout)):
        assert report["interrupted"]
        assert report["runs"][0]["checked_bytes"] == report["runs"][0]["bytes"] > 0
