"""Beside a kernel TCP flow, through netem on the guest's loopback interface."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from cases import OF_LINK, Case, Group, figure
from guest import GUEST_TIMEOUT, GuestProcess
from process import wait_until
from runner import Runner
from soft_roce import booted, tcp_ports

MEGABITS = 20
SECONDS = 12
# Soft-RoCE has the UDP port in the guest's own namespace.
INSIDE = ["ip", "netns", "exec", "netem"]


class Shares(NamedTuple):
    uroce: float
    tcp: float


@functools.cache
def compete(runner: Runner, netem: str, tcp_first: bool) -> Shares:
    """perftest leaves out its first and last quarter. TCP's figure is that of its worst half."""
    guest, port = runner.keep(booted), next(tcp_ports)
    words = ["ib_write_bw", "-s", 16384, "-m", 1024, "-F", "-D", SECONDS,
             "-p", port]

    def on(address: str) -> list[object]:
        return [*INSIDE, runner.build / "app/run/uroce-run", "--udp", address, "--udp-no-offload",
                *words]

    def start_tcp() -> GuestProcess:
        flow = Path(__file__).with_name("tcp_flow.py")
        process = cleanup.enter_context(guest.start(*INSIDE, "python3", flow, SECONDS / 2))
        process.wait_for("sending")
        return process

    def datagrams() -> int:
        return int(guest.run(*INSIDE, "cat", "/proc/net/snmp").split("Udp:")[2].split()[0])

    guest.shell("ip netns add netem; ip -n netem link set lo up mtu 1500 gso_max_segs 1; "
                f"tc -n netem qdisc add dev lo root netem delay 10ms rate {MEGABITS}mbit {netem}")
    with ExitStack() as cleanup:
        cleanup.callback(guest.shell, "ip netns delete netem")
        server = cleanup.enter_context(guest.start(*on("127.0.0.2")))
        tcp = start_tcp() if tcp_first else None
        wait_until(lambda: not server.running or f":{port:04X} " in guest.run(
            *INSIDE, "cat", "/proc/net/tcp", "/proc/net/tcp6"), server.__str__, GUEST_TIMEOUT)
        client = cleanup.enter_context(guest.start(*on("127.0.0.3"), "127.0.0.2"))
        if tcp is None:
            # More than the initial window, so uroce has measured the empty path.
            wait_until(lambda: not client.running or datagrams() > 100, client.__str__,
                       GUEST_TIMEOUT)
            tcp = start_tcp()
        row = client.succeed().splitlines()[-2].split()
        tcp.signal()
        # perftest's rates are 0 if it fails to time the guest's CPU, so its count is used.
        megabits = int(row[1]) * 16384 * 8 / (SECONDS / 2) / 1e6, float(tcp.succeed().split()[-1])
    return Shares(*(100 * rate / MEGABITS for rate in megabits))


def beside_tcp(name: str, netem: str, goal: float | None, tcp_first: bool = True) -> list[Case]:
    bound = None if goal is None else figure(goal)
    shares = functools.partial(compete, netem=netem, tcp_first=tcp_first)
    return [Case(f"{name}-uroce", OF_LINK, lambda runner: shares(runner).uroce, goal=bound),
            Case(f"{name}-tcp", OF_LINK, lambda runner: shares(runner).tcp, goal=bound)]


BESIDE_TCP = Group("netem", "", [*beside_tcp("netem-full-queue", "limit 150", 25),
                                 *beside_tcp("netem-late-tcp", "limit 150", 25, tcp_first=False),
                                 *beside_tcp("netem-1%", "limit 150 loss 1%", None)],
                   rounds=1, by_default=False)
