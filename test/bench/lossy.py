"""Loss and congestion beside textbook go-back-N: in the simulator, and on real links."""

import functools
import json
import logging
import subprocess
from collections.abc import Callable
from pathlib import Path

from cases import BANDWIDTH, RATE, SHARE, Case, Goal, Group, Metric, Side, figure
from ends import Testpmd
from links import MEMIF, Link, through_bridge
from runner import RunFailed

# UROCE_DEVICE_TEXTBOOK_RECOVERY
TEXTBOOK = 32
OPCODES = {"write": 0, "send": 2, "read": 4}
LOSS_PERCENTS = [0.1, 0.5, 1, 2, 5]
PORT_GIGABITS = 100
ROUND_TRIP_NS = 10_000

PACKETS = Metric("a packet", lower_is_better=True)
ROUND_TRIPS = Metric("RTTs", lower_is_better=True)
FAIRNESS = Metric("Jain")
FAILURES = Metric("QPs", lower_is_better=True)

# Gives the simulator's answer to a question, which is in the words that bench-lossy takes.
Ask = Callable[[str], dict[str, float]]


@functools.cache
def simulate(build: Path, question: str) -> dict[str, float]:
    """The time is virtual and the faults are seeded, so a question has one answer."""
    done = subprocess.run([build / "test/bench/bench-lossy"], input=question, text=True,
                          capture_output=True, check=False)
    logging.info("%s: %s", question, done.stdout.strip())
    if done.returncode != 0:
        raise RunFailed(f"{question}\nended with status {done.returncode}:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def as_textbook(question: str) -> str:
    """Under loss it mostly waits out ACK timeouts of 67 ms, so its run must hold several."""
    longer = "duration_us=500000" if "loss=" in question else ""
    return f"{question} sender_flags={TEXTBOOK} receiver_flags={TEXTBOOK} {longer}"


def simulated(name: str, metric: Metric, read: Callable[[Ask], float],
              goal: float | None = None) -> Case:
    def side(reword: Callable[[str], str]) -> Side:
        return lambda runner: read(lambda question: simulate(runner.build, reword(question)))

    return Case(f"sim-{name}", metric, side(str), side(as_textbook),
                None if goal is None else figure(goal))


def losing(percent: float) -> str:
    return f"loss={percent / 100} duration_us={100_000 if percent > 1 else 30_000}"


def kept(name: str, load: str, faults: str, goal: float | None = None) -> Case:
    def read(ask: Ask) -> float:
        return 100 * ask(f"{load} {faults}")["gbps"] / ask(load)["gbps"]

    return simulated(name, SHARE, read, goal)


def answer(name: str, metric: Metric, question: str, key: str, goal: float | None = None,
           scale: float = 1) -> Case:
    return simulated(name, metric, lambda ask: ask(question)[key] * scale, goal)


def under_loss(operation: str, percent: float, goal: float | None,
               most_packets: float | None) -> list[Case]:
    name, load = f"{operation}-{percent}%", f"opcode={OPCODES[operation]}"
    return [kept(name, load, losing(percent), goal),
            answer(f"{name}-packets", PACKETS, f"{load} {losing(percent)}", "packets_per_delivery",
                   most_packets)]


def far_apart(round_trip_us: int) -> list[Case]:
    name = f"rtt-{round_trip_us}us"
    load = (f"round_trip_us={round_trip_us} warm_up_us={50 * round_trip_us} "
            f"duration_us={300 * round_trip_us}")
    return [answer(f"{name}-lossless", BANDWIDTH, load, "gbps"),
            kept(f"{name}-1%", load, "loss=0.01"), kept(f"{name}-5%", load, "loss=0.05")]


def incast(senders: int, times: str) -> list[Case]:
    load = f"senders={senders} queue_bytes=1000000 {times}"
    return [
        answer(f"incast-{senders}{marks}-{name}", metric, f"{load} {marking}", key, goal, scale)
        for marks, marking in (("-ecn", "marking_bytes=100000"), ("", ""))
        for name, metric, key, goal, scale in (("use", SHARE, "gbps", 90, 100 / PORT_GIGABITS),
                                               ("fair", FAIRNESS, "fairness", 0.95, 1),
                                               ("failed", FAILURES, "failed_qps", 0, 1))]


SIMULATED = Group("simulator", "textbook", [
    *under_loss("write", 1, 90, 1.4), *under_loss("write", 5, 60, 1.4),
    *under_loss("send", 1, 90, 1.4), *under_loss("send", 5, 60, 1.4),
    *under_loss("read", 1, 80, None), *under_loss("read", 5, None, None),
    *(kept(f"write-{percent}%", "opcode=0", losing(percent)) for percent in (0.1, 0.5, 2)),
    *(kept(f"{operation}-to-textbook-{percent}%",
           f"opcode={OPCODES[operation]} receiver_flags={TEXTBOOK}", losing(percent), goal)
      for operation in ("write", "send") for percent, goal in ((1, 70), (5, 25))),
    *(kept(f"{operation}-reordered", f"opcode={opcode}", "reordering=0.01", 95)
      for operation, opcode in OPCODES.items()),
    *(kept(f"mtu1024-{percent}%", "mtu=3", losing(percent)) for percent in (1, 5)),
    *far_apart(50), *far_apart(200),
    answer("p999-1%", ROUND_TRIPS, "loss=0.01 pings=20000", "p999_ns", 20, 1 / ROUND_TRIP_NS),
    *incast(64, "warm_up_us=5000 duration_us=30000"),
], rounds=1)


def on_link(name: str, lossless: Link, lossy: Link, faults: str, goal: Goal | None) -> Case:
    def side(switches: str) -> Side:
        traffic = "--op write --size 64k"
        impaired = Testpmd(BANDWIDTH, f"{traffic} {faults}", lossy, switches)
        clean = Testpmd(BANDWIDTH, traffic, lossless, switches)
        return lambda runner: 100 * impaired(runner) / clean(runner)

    return Case(name, SHARE, side(""), side("--textbook"), goal)


def lossless(name: str, metric: Metric, traffic: str) -> Case:
    plain = Testpmd(metric, traffic, switches="--textbook --no-congestion-control")
    return Case(name, metric, Testpmd(metric, traffic), plain, Goal(0.97))


ON_LINKS = Group("loss", "textbook", [
    *(on_link(f"memif-{percent}%", MEMIF, MEMIF, f"--loss {percent}%", goal)
      for percent, goal in ((1, figure(85)), (5, figure(80)))),
    *(on_link(f"bridge-{percent}%", through_bridge(0), through_bridge(percent), "", goal)
      for percent, goal in ((1, figure(85)), (5, None))),
    lossless("lossless-64k", BANDWIDTH, "--op write --size 64k"),
    lossless("lossless-64", RATE, "--op write --size 64"),
])
