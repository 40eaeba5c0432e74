"""Sides that are one DPDK program at each end of a link: uroce-testpmd, or the link limit."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cases import BANDWIDTH, LATENCY, RATE, Metric
from links import INITIATOR, MEMIF, TARGET, Link, Port
from runner import RunFailed, Runner, running, scratch_folder

FIGURES: dict[Metric, Callable[[Any], float]] = {
    BANDWIDTH: lambda run: float(run["gigabits_per_second"]),
    RATE: lambda run: float(run["messages_per_second"]) / 1e6,
    LATENCY: lambda run: float(run["latency_ns"]["p50"]) / 1e3,
}

ROLES = ("target", "initiator")
# The words that go before the program, at the end that is named.
Prefix = Callable[[str], list[str]]


class Ending(NamedTuple):
    report: Any
    peak_bytes: int


def eal_options(core: int, port: Port) -> list[str]:
    return [f"--lcores=0@{core}", "--no-pci", "--no-huge", "--no-shconf", "--no-telemetry",
            "-m", "128", f"--vdev={port.vdev}"]


def run_ends(runner: Runner, link: Link, program: str, options: tuple[str, str],
             prefix: Prefix | None = None) -> tuple[Ending, Ending]:
    """The target comes first, in `options` and in the result."""
    with scratch_folder() as folder, link.lay(folder) as ports:
        serving, asking = (
            [*port.enter, *(prefix(role) if prefix else []), str(runner.build / program),
             *eal_options(core, port), "--", *words.split()]
            for role, core, port, words in zip(ROLES, runner.cores, ports, options))
        with running(serving, folder / "target.log") as target:
            target.await_listening()
            with running(asking, folder / "initiator.log") as initiator:
                asked = Ending(json.loads(initiator.output(runner.seconds)), initiator.peak_bytes)
            return Ending(json.loads(target.output(0) or "{}"), target.peak_bytes), asked


@dataclass(frozen=True)
class Testpmd:
    metric: Metric
    # The initiator's options, and those of both ends.
    traffic: str
    link: Link = MEMIF
    switches: str = ""

    def run(self, runner: Runner, prefix: Prefix | None = None) -> tuple[Ending, Ending]:
        both = f"--mtu {self.link.mtu} --json {self.switches}"
        endings = run_ends(runner, self.link, "app/testpmd/uroce-testpmd", (
            f"--ip {TARGET}/24 {both}",
            f"--ip {INITIATOR}/24 {both} --peer {TARGET} --no-check --duration {runner.seconds} "
            f"{self.traffic}"), prefix)
        for ending in endings:
            for role, counters in ending.report["counters"].items():
                logging.info("%s: %s", role, {name: n for name, n in counters.items() if n})
        return endings

    def __call__(self, runner: Runner) -> float:
        run = self.run(runner)[1].report["runs"][-1]
        if run.get("lost"):
            raise RunFailed(f"{run['lost']} of {run['messages']} messages were lost")
        return FIGURES[self.metric](run)


@dataclass(frozen=True)
class Limit:
    metric: Metric
    # The payload of a frame.
    size: int
    link: Link = MEMIF
    # The memory that the ends copy from and into, if that is more than one payload.
    message: int = 0
    # The receiver's, if that is more still.
    region: int = 0
    # The target only sends each frame back, with 64 in flight.
    echoes: bool = False

    def __call__(self, runner: Runner) -> float:
        target, initiator = ("pong", "ping") if self.metric == LATENCY else ("sink", "stream")
        if self.echoes:
            target, initiator = "pong", "echo"
        job = f"{self.size} {runner.seconds}"
        _, ending = run_ends(runner, self.link, "test/bench/bench-link-limit",
                             (f"{target} {job} {self.region or self.message}",
                              f"{initiator} {job} {self.message}"))
        return FIGURES[self.metric](ending.report["runs"][0])
