"""The demo, whose link loses nothing, while other work takes half of both cores."""

import functools
import json
import logging
from typing import Any

from cases import Case, Group, Metric, figure
from runner import Runner, kept_busy, running, scratch_folder

# A stall is rare, so each figure is the worst of this many runs.
RUNS = 20


def demo(runner: Runner) -> Any:
    cores = ",".join(map(str, runner.cores))
    words = ["taskset", "-c", cores, str(runner.build / "app/testpmd/uroce-testpmd"), "--json",
             "--duration", str(runner.seconds)]
    with (scratch_folder() as folder, kept_busy(runner.cores),
          running(words, folder / "log") as program):
        report = json.loads(program.output(3 * runner.seconds))
    logging.info("%.4f%% resent, READ within %.1f ms: %s", percent_resent(report),
                 longest_read_ms(report), report["counters"])
    return report


def percent_resent(report: Any) -> float:
    def total(counter: str) -> int:
        return sum(end.get(counter, 0) for end in report["counters"].values())

    return 100 * total("retransmitted_packets") / total("tx_packets")


def longest_read_ms(report: Any) -> float:
    """One batch is being timed at any moment, so no stall escapes."""
    (run,) = (run for run in report["runs"] if run["operation"] == "read")
    return float(run["latency_ns"]["max"]) / 1e6


@functools.cache
def demos(runner: Runner) -> list[Any]:
    return [demo(runner) for _ in range(RUNS)]


ON_BUSY_CORES = Group("busy", "", [
    Case("busy-resent", Metric("% of packets", lower_is_better=True),
         lambda runner: max(map(percent_resent, demos(runner))), goal=figure(0.1)),
    # One ACK timeout, of 67 ms, misses the goal.
    Case("busy-read-stall", Metric("ms", lower_is_better=True),
         lambda runner: max(map(longest_read_ms, demos(runner))), goal=figure(60)),
], rounds=1)
