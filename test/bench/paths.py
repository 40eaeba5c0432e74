"""Long, lossy and crowded paths, and hosts that pause, in the simulator. Each case asks about
several paths, and its figure is the worst answer."""

import itertools
import random
from collections.abc import Iterable
from typing import NamedTuple

from cases import SHARE, Case, Group, Metric, figure
from lossy import FAILURES, FAIRNESS, OPCODES, PACKETS, simulate

SHALLOW_QUEUE = 200_000
DEEP_QUEUE = 1_000_000
# The values of enum ibv_mtu.
MTUS = {1024: 3, 4096: 5}

RATIO = Metric("x")
OF_BOUND = Metric("of the bound", lower_is_better=True)


class Path(NamedTuple):
    gigabits: float
    round_trip_us: float
    mtu: int
    shallow: bool
    # The sender's link, as a multiple of the bottleneck.
    access: int = 4

    def question(self, operation: str, busy_us: float = 0) -> str:
        """`busy_us` is the time for which enough must be posted, if longer than a round trip."""
        bytes_per_us = self.gigabits * 125
        cycle_us = max(self.round_trip_us, busy_us)
        # A QP may have 128 READs under way. These cover 16 round trips.
        size = max(64 * 1024, int(bytes_per_us * cycle_us / 8))
        queue = SHALLOW_QUEUE if self.shallow else max(SHALLOW_QUEUE,
                                                       bytes_per_us * self.round_trip_us)
        return (f"opcode={OPCODES[operation]} mtu={MTUS[self.mtu]} message_size={size} depth=128 "
                f"round_trip_us={self.round_trip_us} queue_bytes={queue} "
                f"receiver_megabits={self.gigabits * 1000} "
                f"sender_megabits={self.gigabits * 1000 * self.access} "
                f"warm_up_us={30 * cycle_us} "
                f"duration_us={max(50 * cycle_us, 400 * size / bytes_per_us)}")


def corners(*points: tuple[float, float]) -> list[Path]:
    """A bandwidth-delay product under the shallow queue gives the same path twice."""
    every = itertools.product(points, MTUS, (True, False))
    return [Path(gigabits, round_trip, mtu, shallow)
            for (gigabits, round_trip), mtu, shallow in every
            if shallow or gigabits * 125 * round_trip > SHALLOW_QUEUE]


def between(count: int, longest_us: float) -> list[Path]:
    """Seeded paths of 10 to 100 Gb/s, with a bandwidth-delay product of 25 MB at most."""
    dice = random.Random(count)
    rates = [round(10 * 10 ** dice.random()) for _ in range(count)]
    return [Path(rate, round(10 * (min(longest_us, 200_000 / rate) / 10) ** dice.random()),
                 dice.choice(list(MTUS)), dice.random() < 0.5, dice.choice((1, 2, 4)))
            for rate in rates]


def questions(paths: Iterable[Path], more: str = "", busy_us: float = 0) -> list[str]:
    return [f"{path.question(operation, busy_us)} {more}"
            for path in paths for operation in OPCODES]


class Row(NamedTuple):
    name: str
    metric: Metric
    goal: float
    key: str
    questions: list[str]
    scale: float = 1

    def case(self, prefix: str) -> Case:
        worst = max if self.metric.lower_is_better else min
        return Case(f"{prefix}-{self.name}", self.metric,
                    lambda runner: self.scale * worst(simulate(runner.build, question)[self.key]
                                                      for question in self.questions),
                    goal=figure(self.goal))


def one_flow(lossless: list[Path], lossy: list[Path], near: list[Path]) -> list[Row]:
    beside = [f"{question} pings=300 bulk={bulk}" for bulk in (1, 2)
              for question in questions(near)]
    return [
        Row("lossless", SHARE, 95, "share", questions(lossless), 100),
        Row("1%", SHARE, 93, "share", questions(lossy, "loss=0.01"), 100),
        Row("5%", SHARE, 85, "share", questions(lossy, "loss=0.05"), 100),
        Row("5%-packets", PACKETS, 1.1, "packets_per_delivery", questions(lossy, "loss=0.05")),
        Row("sprayed", SHARE, 90, "share",
            questions(near, "reordering=1 lateness_us=50 duration_us=25000", 60), 100),
        Row("pausing", SHARE, 85, "share",
            questions(near, "pause_us=500 pause_period_us=2000 duration_us=20000"), 100 / 0.75),
        Row("napping", SHARE, 85, "share", questions(near, "pause_us=1000", 1000), 100),
        Row("after-pauses", RATIO, 0.9, "speed",
            [f"round_trip_us={path.round_trip_us} pause_us=500 pings=1" for path in near]),
        Row("beside-bulk", OF_BOUND, 1, "p99_of_bound", beside),
    ]


def crowd(name: str, queue: int, operations: Iterable[str], mtus: Iterable[int],
          more: str = "") -> list[Row]:
    asked = [f"senders=1000 depth=8 queue_bytes={queue} opcode={OPCODES[operation]} "
             f"mtu={MTUS[mtu]} warm_up_us=30000 duration_us=60000 {marking} {more}"
             for operation in operations for mtu in mtus
             for marking in ("", "marking_bytes=100000")]
    return [Row(f"{name}-use", SHARE, 90, "share", asked, 100),
            Row(f"{name}-fair", FAIRNESS, 0.9, "fairness", asked),
            Row(f"{name}-failed", FAILURES, 0, "failed_qps", asked)]


def sharing(name: str, groups: Iterable[tuple[int, float, str, int]]) -> list[Row]:
    """Each group is a number of senders, a round trip, an operation and a path MTU. Fewer than 100
    senders start one after another. All have 300 round trips to find their shares."""
    asked = [f"senders={senders} depth={8 if senders >= 100 else 128} queue_bytes={DEEP_QUEUE} "
             f"round_trip_us={round_trip} opcode={OPCODES[operation]} mtu={MTUS[mtu]} "
             f"stagger_us={0 if senders >= 100 else 50 * round_trip} "
             f"warm_up_us={300 * round_trip} duration_us={max(300 * round_trip, 60 * senders)}"
             for senders, round_trip, operation, mtu in groups]
    return [Row(f"{name}-use", SHARE, 90, "share", asked, 100),
            Row(f"{name}-fair", FAIRNESS, 0.9, "fairness", asked)]


NEAR = [Path(100, 10, 4096, True), Path(10, 100, 1024, True)]
SHORT = [*NEAR, Path(25, 200, 4096, False), Path(10, 2000, 4096, True)]
QUICK_ROWS = [*one_flow(SHORT, SHORT, NEAR),
              *crowd("1000", DEEP_QUEUE, ("write", "read"), (4096,)),
              *sharing("few", [(8, 100, "write", 4096)])]

FAR = corners((100, 10), (10, 10), (100, 2000), (10, 2000))
SWEEP_ROWS = [*one_flow([*FAR, *corners((10, 20_000)), *between(12, 20_000)],
                        [*FAR, *between(13, 2000)],
                        [*corners((100, 10), (10, 10), (25, 200)), *between(6, 500)]),
              *crowd("1000", DEEP_QUEUE, OPCODES, MTUS),
              *crowd("1000-shallow", SHALLOW_QUEUE, OPCODES, MTUS),
              *crowd("1000-inside", DEEP_QUEUE, ("write", "read"), MTUS, "bottleneck_inside=1"),
              *sharing("few", itertools.product((2, 8), (50, 100, 200), ("write", "read"), MTUS)),
              *sharing("1000-far", [(1000, 50, "write", 4096), (1000, 100, "read", 1024),
                                    (1000, 200, "send", 4096)])]

QUICK = Group("paths", "", [row.case("paths") for row in QUICK_ROWS], rounds=1)
SWEEP = Group("sweep", "", [row.case("sweep") for row in SWEEP_ROWS], rounds=1, by_default=False)
