"""Beside Soft-RoCE and towards it, in the guest of test/interop, whose CPUs are emulated."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from cases import BANDWIDTH, LATENCY, Case, Goal, Group, Metric
from guest import GUEST, GUEST_TIMEOUT, Guest, why_no_guest
from lossy import TEXTBOOK
from networks import ON_LINE, Loss, Network
from pair import Pair
from peer import Op, Peer, Transport
from process import wait_until
from runner import RunFailed, Runner, Skipped
from stock import Program, launcher

NETWORK = Network("port", ipv6=False, mtu=4096)
MESSAGE = 65536
MESSAGES = 32
# 67 ms, which is what most programs ask for.
ACK_TIMEOUT = 14
ATTEMPTS = 5
tcp_ports = itertools.count(18600)


@contextmanager
def booted(_runner: Runner) -> Iterator[Guest]:
    if reason := why_no_guest():
        raise Skipped(reason)
    with ExitStack() as cleanup:
        yield Guest(cleanup, cpus=2)


@contextmanager
def linux_peer(runner: Runner) -> Iterator[Peer]:
    guest = runner.keep(booted)
    with guest.start(*ON_LINE, "/dev/line", runner.build / "test/interop/peer-linux") as process:
        peer = Peer(process, guest.line.fileno())
        peer.address = NETWORK.theirs
        yield peer


def run_inside(runner: Runner, program: Program, prefix: list[str]) -> float:
    """Both ends are in the guest, on a CPU each."""
    guest = runner.keep(booted)
    for port in itertools.islice(tcp_ports, ATTEMPTS):
        words = [*prefix, *program.words(runner), "-p", port]
        with guest.start("taskset", "-c", 0, *words) as server:
            wait_until(lambda: not server.running or f":{port:04X} " in guest.run(
                "cat", "/proc/net/tcp", "/proc/net/tcp6"), server.__str__, GUEST_TIMEOUT)
            with guest.start("taskset", "-c", 1, *words, GUEST) as client:
                output = client.succeed()
            server.succeed()
        # perftest has no figures if the guest stood still as it timed its clock.
        if "Correlation coefficient" not in client.stderr:
            return program.read(output)
    raise RunFailed(str(client))


def inside(name: str, metric: Metric, program: Program, goal: Goal | None = None) -> Case:
    return Case(name, metric,
                lambda runner: run_inside(runner, program, launcher(runner, "/dev/shm")),
                lambda runner: run_inside(runner, program, []), goal)


def seconds_to_move(pair: Pair, operation: Op) -> float:
    """Every byte is checked, once the clock has stopped."""
    offsets = range(0, MESSAGES * MESSAGE, MESSAGE)
    ends = pair.initiator, pair.target
    for end in ends:
        end.scramble(0, offsets.stop)
    source, destination = ends[::-1] if operation == Op.READ else ends
    sent = source.crc(0, offsets.stop)
    receives = offsets if operation == Op.SEND else ()
    for offset in receives:
        pair.target.receive(offset, MESSAGE)

    start = time.monotonic()
    for offset in offsets:
        pair.post(operation, offset, MESSAGE)
    for _ in offsets:
        pair.initiator.wait()
    seconds = time.monotonic() - start

    for _ in receives:
        pair.target.wait()
    if destination.crc(0, offsets.stop) != sent:
        raise RunFailed(f"the data of a {operation.name} arrived changed")
    return seconds


@dataclass(frozen=True)
class Transfer:
    """In Mb/s, through a switch that drops frames both ways."""
    operation: Op
    uroce_initiates: bool
    percent: int
    flags: int

    def __call__(self, runner: Runner) -> float:
        guest, theirs = runner.keep(booted), runner.keep(linux_peer)
        program = runner.build / "test/interop/peer-uroce"
        with NETWORK.host(guest) as host, NETWORK.peer(host, program, self.flags) as ours:
            initiator, target = (ours, theirs) if self.uroce_initiates else (theirs, ours)
            pair = Pair(initiator, target, NETWORK.mtu)
            pair.connect(Transport.RC, timeout=ACK_TIMEOUT, read_depth=16)
            # So that both know the other's MAC address before the clock starts.
            pair.move([(Op.WRITE, 1)])
            batches: list[float] = []
            with Loss(guest, self.percent):
                # The guest is slow, so it takes longer to meet enough losses.
                while sum(batches) < 3 * runner.seconds:
                    batches.append(seconds_to_move(pair, self.operation))
            counters = {name: count for name, count in ours.counters().items() if count}
            logging.info("%s: %d batches: %s", self, len(batches), counters)
        return len(batches) * MESSAGES * MESSAGE * 8 / sum(batches) / 1e6


IN_GUEST = Group("guest", "Soft-RoCE", [
    inside("guest-64", Metric("k/s"),
           Program("ib_write_bw -s 64 -N -F -x 1", 150_000, column=4, scale=1e3), Goal(5)),
    inside("guest-latency", LATENCY, Program("ib_send_lat -s 64 -F -x 1", 10_000, column=4)),
    inside("guest-64k", BANDWIDTH,
           Program("ib_write_bw -s 65536 -N -F -x 1 --report_gbits", 1000, column=3)),
], rounds=3)

UNDER_LOSS = Group("soft-roce", "textbook", [
    Case(f"{'uroce' if ours else 'linux'}-{operation.name.lower()}s-{percent}%", Metric("Mb/s"),
         Transfer(operation, ours, percent, 0), Transfer(operation, ours, percent, TEXTBOOK),
         Goal(1))
    for ours in (True, False) for operation in (Op.WRITE, Op.SEND, Op.READ) for percent in (1, 5)
], rounds=3)
