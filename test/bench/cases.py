"""What scripts/bench measures. A new case or link is a new row."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Metric:
    unit: str
    # Picks the figure out of one run in a program's JSON.
    read: Callable[[dict[str, Any]], float]
    lower_is_better: bool = False


BANDWIDTH = Metric("Gb/s", lambda run: float(run["gigabits_per_second"]))
RATE = Metric("M/s", lambda run: float(run["messages_per_second"]) / 1e6)
LATENCY = Metric("us", lambda run: float(run["latency_ns"]["p50"]) / 1e3, lower_is_better=True)


class Limit(NamedTuple):
    """The roles of bench-link-limit's two ends, and the bytes that a frame carries."""
    initiator: str
    target: str
    size: int


@dataclass(frozen=True)
class Case:
    name: str
    metric: Metric
    limit: Limit
    # For uroce-testpmd's initiator.
    options: str
    # The ratio of uroce to the limit that we aim for.
    goal: float | None = None


def stream(size: int) -> Limit:
    return Limit("stream", "sink", size)


def bulk(name: str, operation: str, path_mtu: int, goal: float | None = None) -> Case:
    options = f"--op {operation} --size 64k --path-mtu {path_mtu}"
    return Case(name, BANDWIDTH, stream(path_mtu), options, goal)


CASES = [
    bulk("write-64k", "write", 4096, goal=0.6),
    bulk("send-64k", "send", 4096),
    bulk("read-64k", "read", 4096),
    bulk("write-64k-mtu1024", "write", 1024, goal=0.6),
    bulk("send-64k-mtu1024", "send", 1024),
    bulk("read-64k-mtu1024", "read", 1024),
    Case("write-64", RATE, stream(64), "--op write --size 64", goal=0.35),
    Case("send-64", RATE, stream(64), "--op send --size 64"),
    Case("send-latency", LATENCY, Limit("ping", "pong", 64), "--ping-pong --size 64", goal=3),
]


@dataclass(frozen=True)
class Link:
    """Each end's EAL options, in which {folder} is a private folder for sockets."""
    target: str
    initiator: str
    mtu: int

    @staticmethod
    def arguments(end: str, folder: Path) -> list[str]:
        return [word.format(folder=folder) for word in end.split()]


MEMIF = "--vdev=net_memif0,socket={folder}/memif,bsize=4352,rsize=8"

LINKS = {
    "memif": Link(f"{MEMIF},role=server", f"{MEMIF},role=client", mtu=4200),
}
