"""The one shape of all that scripts/bench measures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from runner import Runner

# Makes one run, and returns its figure in the case's unit.
Side = Callable[[Runner], float]


class Metric(NamedTuple):
    unit: str
    lower_is_better: bool = False


BANDWIDTH = Metric("Gb/s")
RATE = Metric("M/s")
LATENCY = Metric("us", lower_is_better=True)
SHARE = Metric("%")
OF_LINK = Metric("% of link")


class Goal(NamedTuple):
    """A bound on the ratio of the two sides, or else on uroce's own figure."""
    bound: float
    of_ratio: bool = True


def figure(bound: float) -> Goal:
    return Goal(bound, of_ratio=False)


@dataclass(frozen=True)
class Case:
    name: str
    metric: Metric
    uroce: Side
    against: Side | None = None
    goal: Goal | None = None


@dataclass(frozen=True)
class Group:
    """Cases that are run together, and share a table."""
    name: str
    # What its cases are measured against.
    against: str
    cases: list[Case]
    rounds: int = 5
    by_default: bool = True
