"""Measures uroce against the limit of the link that it runs on. See doc/performance.md."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from statistics import median

from cases import CASES, LINKS, Case
from runner import RunFailed, Runner, kept_awake
from stock import STOCK_CASES, StockCase

BUILD = Path(os.environ.get("UROCE_BUILD", Path(__file__).parents[2] / "build"))
ALL_CASES: list[Case | StockCase] = [*CASES, *STOCK_CASES]


@dataclass
class Result:
    """A case's figures, one pair from each round."""
    case: Case | StockCase
    uroce: list[float] = field(default_factory=list)
    limit: list[float] = field(default_factory=list)

    def ratios(self) -> list[float]:
        return [ours / limit for ours, limit in zip(self.uroce, self.limit)]

    def verdict(self) -> str:
        goal, ratio = self.case.goal, median(self.ratios())
        if goal is None:
            return ""
        if self.case.metric.lower_is_better:
            return f"<= {goal:.2f} {'met' if ratio <= goal else 'MISSED'}"
        return f">= {goal:.2f} {'met' if ratio >= goal else 'MISSED'}"


def runs_of(runner: Runner, case: Case | StockCase) -> list[Callable[[], float]]:
    """The limit's, and uroce's."""
    if isinstance(case, StockCase):
        return [partial(case.limit, runner), partial(case.uroce, runner)]
    return [partial(runner.limit, case), partial(runner.uroce, case)]


def measure(runner: Runner, cases: list[Case | StockCase], rounds: int) -> list[Result]:
    """The two runs of a pair are adjacent, and take turns at going first, so that drift cancels."""
    results = [Result(case) for case in cases]
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for result in results:
            pair = list(zip(runs_of(runner, result.case), (result.limit, result.uroce)))
            for run, figures in reversed(pair) if number % 2 else pair:
                figures.append(run())
    return results


def as_table(results: list[Result]) -> str:
    row = "{:<20} {:>8} {:>8} {:<4} {:>6}  {:<11} {}".format
    lines = [row("case", "uroce", "limit", "", "ratio", "range", "goal")]
    for result in results:
        ratios = result.ratios()
        lines.append(row(result.case.name, f"{median(result.uroce):.2f}",
                         f"{median(result.limit):.2f}", result.case.metric.unit,
                         f"{median(ratios):.2f}", f"{min(ratios):.2f}-{max(ratios):.2f}",
                         result.verdict()).rstrip())
    return "\n".join(lines)


def as_json(results: list[Result]) -> str:
    return json.dumps({result.case.name: {
        "unit": result.case.metric.unit, "uroce": result.uroce, "limit": result.limit,
        "ratio": median(result.ratios()), "goal": result.case.goal} for result in results})


def parse_arguments() -> argparse.Namespace:
    allowed = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="CASE", default=["*"],
        help=f"a name or a pattern like 'write-*', of: {', '.join(c.name for c in ALL_CASES)}")
    add("--rounds", type=int, default=5, help="pairs of runs for each case (default %(default)s)")
    add("--seconds", type=float, default=0.2, help="length of one run (default %(default)s)")
    add("--link", choices=LINKS, default="memif", help="(default %(default)s)")
    add("--cores", type=int, nargs=2, default=allowed[:2], metavar=("TARGET", "INITIATOR"),
        help="(default: the first two)")
    add("--json", action="store_true", help="print every round's figures as JSON")
    add("--icrc", action="store_true", help="time the ICRC kernels instead")
    arguments = parser.parse_args()

    for pattern in arguments.patterns:
        if not any(fnmatchcase(case.name, pattern) for case in ALL_CASES):
            parser.error(f"no case matches '{pattern}'; --help lists them")
    if arguments.rounds < 1 or not 0.001 <= arguments.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds from 0.001 to 60")
    if not arguments.icrc and len(set(arguments.cores) & set(allowed)) < 2:
        parser.error(f"each end needs a core of its own, and this process may use {allowed}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.icrc:
        return subprocess.call([BUILD / "test/bench/bench-icrc"])
    cases = [case for case in ALL_CASES
             if any(fnmatchcase(case.name, pattern) for pattern in arguments.patterns)]
    target_core, initiator_core = arguments.cores
    runner = Runner(BUILD, LINKS[arguments.link], (target_core, initiator_core), arguments.seconds)
    try:
        with kept_awake(runner.cores):
            results = measure(runner, cases, arguments.rounds)
    except RunFailed as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(as_json(results) if arguments.json else as_table(results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
