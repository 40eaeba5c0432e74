"""What the options for loss and congestion do to a stream of WRITEs between clients of uroced."""

import re

import pytest

from process import wait_until

PORT = 18515
WRITES = ["ib_write_bw", "-F", "-x", 1, "-m", 4096, "-p", PORT, "-N", "-n", 500_000]
LOSS = ["--loss", "2%"]


class End:
    def __init__(self, host, process):
        self.host = host
        self.process = process

    def listed(self):
        assert self.process.running, str(self.process)
        return self.host.listed(self.process)

    def count(self, name):
        return self.listed().get("counters", {}).get(name, 0)

    def qp(self):
        (qp,) = self.listed()["qps"]
        return qp

    def await_count(self, name, least):
        wait_until(lambda: self.count(name) >= least, lambda: f"{name}: {self.listed()}")


@pytest.fixture
def stream(daemon_hosts, running):
    near, far = daemon_hosts

    def start(sending=(), receiving=()):
        receiver = running(far.start(*receiving, *WRITES))
        wait_until(lambda: far.listens(PORT) or not receiver.running, receiver.__str__)
        sender = running(near.start(*sending, *WRITES, far.address))
        return End(near, sender), End(far, receiver)

    return start


@pytest.fixture
def ecn_capable(network):
    """Counts the ECN-capable packets that reach the receiver's host."""
    network[1].run("nft", "table netdev port { chain frames { type filter hook ingress "
                   "device eth0 priority 0; udp dport 4791 ip ecn != not-ect counter; }; }")
    return lambda: int(re.search(r"packets (\d+)", network[1].run("nft", "list ruleset"))[1])


def test_by_default_recovery_is_selective_and_packets_are_ecn_capable(stream, ecn_capable):
    sender, receiver = stream(LOSS)
    sender.await_count("sack_agreements", 1)
    receiver.await_count("rx_held", 100)
    assert sender.qp()["recovery"] == "selective"
    assert receiver.qp()["recovery"] == "selective"
    assert ecn_capable() > 100


def test_with_both_flags_nothing_is_held_agreed_or_ecn_capable(stream, ecn_capable):
    sender, receiver = stream([*LOSS, "--no-congestion-control"],
                              ["--textbook", "--no-congestion-control"])
    receiver.await_count("rx_after_gap", 100)
    receiver.await_count("sack_offers_ignored", 1)
    assert receiver.count("rx_held") == 0
    assert sender.count("sack_agreements") == 0
    assert ecn_capable() == 0


def test_window_memory_limits_the_window_at_both_ends(stream):
    # No controller moves these windows: the sender has none, and the receiver sends no request.
    sender, receiver = stream([*LOSS, "--no-congestion-control"], ["--window-memory", "64k"])
    sender.await_count("sack_agreements", 1)
    window = sender.qp()["window"]
    assert 8 < window < 16
    assert receiver.qp()["window"] == window
    # What was sent before the agreement may still overflow.
    receiver.await_count("rx_packets", receiver.count("rx_packets") + 1000)
    overflows = receiver.count("rx_hold_overflow")
    receiver.await_count("rx_held", receiver.count("rx_held") + 200)
    assert receiver.count("rx_hold_overflow") == overflows
