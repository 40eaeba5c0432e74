"""The benchmark runs, and its arithmetic is right. No speed is asserted."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench import Result, as_table
from cases import CASES, LINKS
from runner import RunFailed, Runner
from stock import STOCK_CASES

BY_NAME = {case.name: case for case in CASES}
CORES = tuple(sorted(os.sched_getaffinity(0))[:2])

needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="each end needs a core of its own")


def bench(*arguments):
    return subprocess.run([sys.executable, Path(__file__).with_name("bench.py"), *arguments],
                          capture_output=True, text=True, timeout=100, check=False)


def row_for(name, uroce, limit):
    return " ".join(as_table([Result(BY_NAME[name], uroce, limit)]).splitlines()[1].split())


def test_the_ratio_is_the_median_of_the_pairs_and_not_of_the_medians():
    assert (row_for("write-64k", [50, 20, 70], [100, 25, 100])
            == "write-64k 50.00 100.00 Gb/s 0.70 0.50-0.80 >= 0.60 met")


@pytest.mark.parametrize("name, uroce, verdict", [
    ("write-64", 0.34, ">= 0.35 MISSED"),
    ("send-latency", 3.1, "<= 3.00 MISSED"),
    ("send-latency", 2.9, "<= 3.00 met"),
])
def test_goals_point_the_right_way(name, uroce, verdict):
    assert row_for(name, [uroce], [1]).endswith(verdict)


@pytest.mark.parametrize("arguments, message", [
    (["wirte-64"], "no case matches 'wirte-64'"),
    (["--rounds", "0"], "--rounds must be at least 1"),
    (["--seconds", "nan"], "--seconds from"),
    (["--cores", "0", "0"], "a core of its own"),
])
def test_bad_options_are_named(arguments, message):
    done = bench(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


@needs_two_cores
def test_a_failing_end_is_reported_with_its_own_words(build_dir):
    with pytest.raises(RunFailed, match="SECONDS 0.001 to 60"):
        Runner(build_dir, LINKS["memif"], CORES, seconds=0).limit(CASES[0])


@needs_two_cores
@pytest.mark.parametrize("name", ["write-64k", "send-latency"])
def test_the_limit_runs(build_dir, name):
    assert Runner(build_dir, LINKS["memif"], CORES, seconds=0.01).limit(BY_NAME[name]) > 0


@needs_two_cores
def test_a_stock_case_runs_on_both_sides(build_dir):
    runner = Runner(build_dir, LINKS["memif"], CORES, seconds=0.001)
    assert STOCK_CASES[0].uroce(runner) > 0 and STOCK_CASES[0].limit(runner) > 0
