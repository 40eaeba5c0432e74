"""Measures uroce beside the limit of its link, and beside other stacks. See doc/performance.md."""

import argparse
import logging
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from cases import Group
from groups import GROUPS
from plots import draw_all
from report import Result, as_json, as_markdown, as_text, rows_of
from runner import RunFailed, Runner, Skipped, kept_awake
from stages import cycles_by_stage

BUILD = Path(os.environ.get("UROCE_BUILD", Path(__file__).parents[2] / "build")).resolve()


def choose(patterns: list[str]) -> list[Group]:
    if not patterns:
        return [group for group in GROUPS if group.by_default]
    chosen = [replace(group, cases=[
        case for case in group.cases
        if any(pattern == group.name or fnmatchcase(case.name, pattern) for pattern in patterns)])
        for group in GROUPS]
    return [group for group in chosen if group.cases]


def follows_interrupt(error: BaseException | None) -> bool:
    """The signal ends the programs too, so cleaning up after it can fail."""
    return error is not None and (isinstance(error, KeyboardInterrupt)
                                  or follows_interrupt(error.__context__))


def run_pair(runner: Runner, result: Result, uroce_first: bool) -> None:
    pair = [(result.case.against, result.against), (result.case.uroce, result.uroce)]
    try:
        for side, figures in reversed(pair) if uroce_first else pair:
            if side:
                figures.append(side(runner))
    except Skipped as reason:
        result.skipped = str(reason)
    # What test/support and test/interop start fails by assertion.
    except (RunFailed, AssertionError, OSError) as failure:
        if follows_interrupt(failure):
            raise KeyboardInterrupt from failure
        result.failed = str(failure) or repr(failure)
        print(f"bench: {result.case.name}: {result.failed}", file=sys.stderr)


def measure(runner: Runner, group: Group, rounds: int) -> list[Result]:
    """The two runs of a pair are adjacent, and take turns at going first, so that drift cancels."""
    results = [Result(case) for case in group.cases]
    for number in range(rounds):
        print(f"{group.name}: round {number + 1} of {rounds}", file=sys.stderr)
        for result in results:
            if result.measured:
                run_pair(runner, result, uroce_first=number % 2 == 1)
    return results


def parse_arguments() -> argparse.Namespace:
    allowed = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="CASE",
        help="a case, a pattern like 'write-*', or one of the groups "
             + ", ".join(group.name for group in GROUPS))
    add("--list", action="store_true", help="name the cases, and run none")
    add("--rounds", type=int, help="pairs of runs for each case (default: 1 to 5, by group)")
    add("--seconds", type=float, default=0.2, help="length of one run (default %(default)s)")
    add("--cores", type=int, nargs=2, default=allowed[:2], metavar=("TARGET", "INITIATOR"),
        help="(default: the first two)")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--markdown", action="store_true", help="print the tables as Markdown")
    form("--json", action="store_true", help="print every round's figures as JSON")
    add("--plots", type=Path, metavar="FOLDER", help="draw the plots of the cases that were run")
    add("--verbose", action="store_true", help="log each command, and uroce's counters")
    add("--stages", action="store_true", help="count the cycles of each stage instead")
    add("--icrc", action="store_true", help="time the ICRC kernels instead")
    arguments = parser.parse_args()

    for pattern in arguments.patterns:
        if not choose([pattern]):
            parser.error(f"no case matches '{pattern}'; --list names them")
    too_few = arguments.rounds is not None and arguments.rounds < 1
    if too_few or not 0.001 <= arguments.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds from 0.001 to 60")
    if arguments.plots and not arguments.plots.is_dir():
        parser.error(f"--plots needs a folder, and {arguments.plots} is none")
    if arguments.stages and arguments.json:
        parser.error("--stages prints a table: leave out --json")
    if not (arguments.icrc or arguments.list) and len(set(arguments.cores) & set(allowed)) < 2:
        parser.error(f"each end needs a core of its own, and this process may use {allowed}")
    return arguments


def run(arguments: argparse.Namespace) -> int:
    as_table = as_markdown if arguments.markdown else as_text
    cores = arguments.cores[0], arguments.cores[1]
    if arguments.stages:
        print(as_table(cycles_by_stage(Runner(BUILD, cores, arguments.seconds, ExitStack()))))
        return 0
    everything = []
    for group in choose(arguments.patterns):
        with ExitStack() as cleanup:
            runner = Runner(BUILD, cores, arguments.seconds, cleanup)
            results = measure(runner, group, arguments.rounds or group.rounds)
        everything += results
        if not arguments.json:
            print(as_table(rows_of(group, results)), flush=True)
    if arguments.json:
        print(as_json(everything))
    if arguments.plots:
        drawn = " ".join(map(str, draw_all(everything, arguments.plots)))
        print("drew", drawn or "nothing: run sizes, qps or simulator", file=sys.stderr)
    return int(any(result.failed for result in everything))


def main() -> int:
    arguments = parse_arguments()
    if arguments.icrc:
        return subprocess.call([BUILD / "test/bench/bench-icrc"])
    if arguments.list:
        for group in choose(arguments.patterns or ["*"]):
            print(f"{group.name}:", *(case.name for case in group.cases))
        return 0
    logging.basicConfig(format="%(relativeCreated)d ms: %(message)s",
                        level="INFO" if arguments.verbose else "WARNING")
    # A time limit then ends the programs too, as an interrupt does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with kept_awake(arguments.cores):
            return run(arguments)
    except RunFailed as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
