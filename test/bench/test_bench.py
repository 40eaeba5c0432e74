"""The benchmark runs, and its arithmetic is right. No speed is asserted."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest

import busy
import links
from bench import choose, measure
from cases import RATE, Case, Group
from groups import GROUPS
from plots import PLOTS, draw_all
from report import Result, as_markdown, rows_of
from runner import RunFailed, Runner, Skipped
from stages import shares

BY_NAME = {case.name: case for group in GROUPS for case in group.cases}
CORES = tuple(sorted(os.sched_getaffinity(0))[:2])

needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="each end needs a core of its own")


def bench(*arguments):
    return subprocess.run([sys.executable, "-B", Path(__file__).with_name("bench.py"), *arguments],
                          env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                          capture_output=True, text=True, timeout=100, check=False)


def row_for(name, uroce, against):
    return " ".join(" ".join(Result(BY_NAME[name], uroce, against).cells()).split())


def test_a_row_shows_the_round_with_the_median_ratio():
    assert (row_for("write-64k", [50, 20, 70], [100, 25, 100])
            == "write-64k 70.00 100.00 Gb/s 0.700 0.50-0.80 >= 0.95x MISSED")


def test_of_two_middle_rounds_the_worse_is_shown():
    assert row_for("write-64k", [96, 94], [100, 100]).startswith("write-64k 94.00 100.00")
    assert row_for("send-8-latency", [13, 15], [10, 10]).startswith("send-8-latency 15.00 10.00")


@pytest.mark.parametrize("name, uroce, against, verdict", [
    ("write-64", 7.9, 10, ">= 0.8x MISSED"),
    ("write-64", 8.1, 10, ">= 0.8x met"),
    ("send-8-latency", 15, 10, "<= 1.4x MISSED"),
    ("send-8-latency", 13, 10, "<= 1.4x met"),
    ("sim-write-1%", 89, 0.5, ">= 90 MISSED"),
    ("sim-write-1%", 91, 100, ">= 90 met"),
    ("sim-incast-64-failed", 1, 64, "<= 0 MISSED"),
    ("sim-incast-64-failed", 0, 0, "<= 0 met"),
])
def test_goals_point_the_right_way(name, uroce, against, verdict):
    assert row_for(name, [uroce], [against]).endswith(verdict)


def test_a_name_means_one_thing():
    names = [group.name for group in GROUPS] + [case.name for g in GROUPS for case in g.cases]
    assert len(names) == len(set(names))


def test_groups_and_patterns_choose_cases():
    chosen = {group.name: [case.name for case in group.cases] for group in choose(["tcp", "vh*"])}
    assert chosen == {"ports": ["vhost-64k"], "tcp": ["tcp-64k", "tcp-latency"]}


def test_the_sides_take_turns_and_a_failure_spares_the_other_cases(capsys):
    order = []

    def side(name, value):
        return lambda _runner: order.append(name) or value

    def broken(_runner):
        raise RunFailed("its own words")

    cases = [Case("a", RATE, broken), Case("b", RATE, side("u", 1), side("o", 4))]
    group = Group("g", "other", cases)
    assert as_markdown(rows_of(group, measure(None, group, rounds=2))).splitlines() == [
        "| g | uroce | other | unit | ratio | range | goal |",
        "|---|---|---|---|---|---|---|",
        "| a |  |  |  |  |  | FAILED |",
        "| b | 1.000 | 4.000 | M/s | 0.250 | 0.25-0.25 |  |",
    ]
    assert "".join(order) == "ouuo"
    assert capsys.readouterr().err.count("a: its own words") == 1


def test_an_interrupt_ends_the_run_even_if_cleaning_up_fails():
    def interrupted(_runner):
        try:
            raise KeyboardInterrupt
        finally:
            raise RunFailed("the guest has stopped")

    with pytest.raises(KeyboardInterrupt):
        measure(None, Group("g", "other", [Case("a", RATE, interrupted)]), rounds=1)


def test_a_case_that_needs_namespaces_is_skipped_without_them(monkeypatch, build_dir):
    monkeypatch.setattr(links, "why_no_namespaces", lambda: "no root")
    (result,) = measure(Runner(build_dir, CORES, 0.01, ExitStack()), *choose(["af-xdp-64k"]), 1)
    assert result.cells()[-1] == "skipped: no root"


@pytest.mark.parametrize("arguments, message", [
    (["wirte-64"], "no case matches 'wirte-64'"),
    (["--rounds", "0"], "--rounds must be at least 1"),
    (["--seconds", "nan"], "--seconds from"),
    (["--cores", "0", "0"], "a core of its own"),
    (["--plots", __file__], "--plots needs a folder"),
])
def test_bad_options_are_named(arguments, message):
    done = bench(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_only_the_plots_whose_cases_were_all_measured_are_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    results = [Result(BY_NAME[name], [1], [2]) for plot in PLOTS for name in plot.cases.values()]
    results[0].skipped = "no root"
    assert draw_all(results, tmp_path) == [tmp_path / plot.file for plot in PLOTS[1:]]
    for plot in PLOTS[1:]:
        texts = ElementTree.parse(tmp_path / plot.file).getroot().itertext()
        assert {"uroce", plot.against} <= set(texts)


def test_samples_fall_into_stages_and_those_of_the_start_up_are_left_out():
    icrc = "7f10 uroce::wire::kernel::skip_intact (/lib/liburoce.so.0)"
    samples = ["7f20 strcmp (/lib/ld.so)", icrc, "7f30 [unknown] (/lib/librte_net_memif.so.23)",
               "7f40 uroce::roce::Requester::run (/lib/liburoce.so.0)", icrc, "7f50 exit (/lib/c)"]
    assert {stage: share for stage, share in shares("\n".join(samples)).items() if share} == {
        "ICRC, with the sender's copy": 0.5, "port driver": 0.25, "requester": 0.25}


@needs_two_cores
def test_a_failing_end_is_reported_with_its_own_words(build_dir):
    with pytest.raises(RunFailed, match="SECONDS 0.001 to 60"):
        BY_NAME["write-64k"].against(Runner(build_dir, CORES, 0, ExitStack()))


def test_resends_are_a_share_of_what_both_ends_sent():
    counters = {"initiator": {"tx_packets": 50},
                "target": {"tx_packets": 150, "retransmitted_packets": 3}}
    assert busy.percent_resent({"counters": counters}) == 1.5


@needs_two_cores
def test_the_demo_on_busy_cores_gives_a_figure(build_dir):
    assert busy.longest_read_ms(busy.demo(Runner(build_dir, CORES, 0.005, ExitStack()))) > 0


@needs_two_cores
def test_a_client_of_uroced_gives_a_figure_on_a_bad_path(build_dir):
    try:
        share = BY_NAME["uroced-write-2ms-1%"].uroce(Runner(build_dir, CORES, 0.005, ExitStack()))
    except Skipped as reason:
        pytest.skip(str(reason))
    assert share > 0


@needs_two_cores
@pytest.mark.parametrize("name", [
    "write-64k", "send-8-latency", "af-packet-64k", "af-xdp-64k", "vhost-64k", "perftest-latency",
    "stock-latency-tcp", "shm-64", "one-core-64", "uroced-64k",
    "sim-p999-1%", "bridge-1%", "filter", "two-engines", "udp-64k",
    "request-reply-32",
])
def test_both_sides_give_a_figure(name):
    done = bench(name, "--json", "--rounds", "1", "--seconds", "0.005")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)[name]
    if result["skipped"]:
        pytest.skip(result["skipped"])
    assert min(*result["uroce"], *result["against"]) > 0
