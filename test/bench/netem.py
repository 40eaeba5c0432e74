"""Beside a kernel TCP flow, through netem on the guest's loopback interface."""

import functools
from pathlib import Path
from typing import NamedTuple

from cases import Case, Group, Metric, figure
from guest import GUEST_TIMEOUT
from process import wait_until
from runner import Runner
from soft_roce import booted, tcp_ports

MEGABITS = 20
SECONDS = 12
# Soft-RoCE has the UDP port in the guest's own namespace.
INSIDE = ["ip", "netns", "exec", "netem"]
OF_LINK = Metric("% of link")


class Shares(NamedTuple):
    uroce: float
    tcp: float


@functools.cache
def compete(runner: Runner, netem: str) -> Shares:
    """perftest leaves out its first and last quarter. TCP's figure is that of its worst half."""
    guest, port = runner.keep(booted), next(tcp_ports)
    words = ["ib_write_bw", "-s", 16384, "-m", 1024, "-F", "-D", SECONDS,
             "-p", port]

    def on(address: str) -> list[object]:
        return [*INSIDE, runner.build / "app/run/uroce-run", "--udp", address, "--udp-no-offload",
                *words]

    guest.shell("ip netns add netem; ip -n netem link set lo up mtu 1500 gso_max_segs 1; "
                f"tc -n netem qdisc add dev lo root netem delay 10ms rate {MEGABITS}mbit {netem}")
    flow = Path(__file__).with_name("tcp_flow.py")
    try:
        with guest.start(*INSIDE, "python3", flow, SECONDS / 2) as tcp, \
                guest.start(*on("127.0.0.2")) as server:
            tcp.wait_for("sending")
            wait_until(lambda: not server.running or f":{port:04X} " in guest.run(
                *INSIDE, "cat", "/proc/net/tcp", "/proc/net/tcp6"), server.__str__, GUEST_TIMEOUT)
            row = guest.run(*on("127.0.0.3"), "127.0.0.2").splitlines()[-2].split()
            tcp.signal()
            # The last column, millions of messages a second, has the most digits.
            megabits = float(row[4]) * 16384 * 8, float(tcp.succeed().split()[-1])
    finally:
        guest.shell("ip netns delete netem")
    return Shares(*(100 * rate / MEGABITS for rate in megabits))


def beside_tcp(name: str, netem: str, goal: float | None) -> list[Case]:
    bound = None if goal is None else figure(goal)
    return [Case(f"{name}-uroce", OF_LINK, lambda runner: compete(runner, netem).uroce, goal=bound),
            Case(f"{name}-tcp", OF_LINK, lambda runner: compete(runner, netem).tcp, goal=bound)]


BESIDE_TCP = Group("netem", "", [*beside_tcp("netem-full-queue", "limit 150", 25),
                                 *beside_tcp("netem-1%", "limit 150 loss 1%", None)],
                   rounds=1, by_default=False)
