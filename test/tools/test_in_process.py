"""uroce-testpmd with both ends in one process."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from rig import EVERY_OPERATION, OPERATIONS, Port, assert_all_checked, results

CPUS = sorted(os.sched_getaffinity(0))
ONE_CORE = Port(eal=f"--lcores=0@{CPUS[0]}")
TWO_LCORES = Port(eal=f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}")


def unprivileged(rig, build_dir):
    """The command for a user with no rights, who may not be able to read the build folder."""
    if os.geteuid() != 0:
        return [rig.program]
    rig.folder.chmod(0o755)
    for library in (build_dir / "lib").glob("liburoce.so*"):
        if library.is_file():
            shutil.copy(library, rig.folder)
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep"]
    program = shutil.copy(rig.program, rig.folder)
    return [*nobody, "env", "-i", f"LD_LIBRARY_PATH={rig.folder}", program]


def test_no_arguments_and_no_rights_show_send_write_and_read(rig, build_dir):
    process = rig.spawn(*unprivileged(rig, build_dir))
    table = process.succeed()
    for operation in ("send", "write", "read"):
        assert re.search(rf"^{operation} +65536 +1 +16 +[1-9]\d* .* M?B$", table, re.M), table
    assert re.search(r"^OK: \d+ messages. All the data that arrived was right", table, re.M), table
    assert "tx_packets" not in table
    assert "uroce-testpmd -i " in table
    # After the first line comes progress and nothing else.
    progress = [line.split() for line in process.stderr.splitlines()[1:]]
    assert [(words[0], words[-1]) for words in progress] == [
        ("send", "Gb/s"),
        ("write", "Gb/s"),
        ("read", "Gb/s"),
    ]


def test_it_stays_within_a_mask_of_one_core(rig):
    process = rig.spawn("taskset", "-c", CPUS[-1], rig.program, "--duration=200ms", "--json")
    process.wait_for("on one core")
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        assert os.sched_getaffinity(int(thread.name)) == {CPUS[-1]}
    assert all(run["checked_bytes"] == run["bytes"] > 0 for run in results(process)["runs"])


@pytest.mark.parametrize("lcores", [ONE_CORE, TWO_LCORES], ids=["one_core", "two_lcores"])
def test_every_operation_at_awkward_sizes(rig, lcores):
    report = rig.run(f"--op {EVERY_OPERATION} --size 0,1,4095,4097 --count 1001 --qps 3", lcores)
    assert [run["operation"] for run in report["runs"]] == [
        *(name for name in OPERATIONS[:5] for _ in range(4)),
        *OPERATIONS[5:],
    ]
    assert_all_checked(report, 1001)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_byte_arrives_through_an_impaired_link(rig, operation):
    faults = "--loss 2% --duplicate 0.02 --reorder 2% --corrupt 1% --seed 7 --qp-timeout 8"
    # The target may send only one ACK for five messages, and each fault must hit some of those.
    report = rig.run(f"--op {operation} --size 9000 --count 8000 --qps 2 {faults}", ONE_CORE)
    assert_all_checked(report, 8000)
    for counters in report["counters"].values():
        for fault in ("lost", "duplicated", "reordered", "corrupted"):
            assert counters[f"impair_{fault}"] > 0
    assert report["counters"]["target"]["out_of_sequence"] > 0


@pytest.mark.parametrize("shape", ["--depth 1", "--depth 6 --batch 6", "--depth 1k", "--qps 300"])
def test_queue_shapes(rig, shape):
    report = rig.run(f"--op {EVERY_OPERATION} --size 200 --count 5000 {shape}", ONE_CORE)
    assert_all_checked(report, 5000)


def test_messages_whose_memory_takes_many_steps_to_prepare(rig):
    assert_all_checked(rig.run("--size 9m --count 4 --depth 1", ONE_CORE), 4)


def test_no_check_compares_nothing(rig):
    report = rig.run(f"--op {EVERY_OPERATION} --size 64,5000 --count 1001 --no-check", ONE_CORE)
    assert {(run["messages"], run["checked_bytes"]) for run in report["runs"]} == {(1001, 0)}


def test_ping_pong_times_every_round_and_checks_both_ways(rig):
    (run,) = rig.run("--ping-pong --count 500 --qps 2 --loss 1% --qp-timeout 8", ONE_CORE)["runs"]
    assert (run["operation"], run["size"], run["messages"]) == ("ping-pong", 64, 500)
    assert (run["latency_ns"]["samples"], run["checked_bytes"]) == (500, 2 * 500 * 64)
    # Each sample is half of a round, and the rounds make up the run.
    assert 2 * 500 * run["latency_ns"]["min"] <= run["seconds"] * 1e9


def test_uc_counts_what_it_loses_and_checks_the_rest(rig):
    options = "--transport uc --op send-imm,write-imm --size 5000 --count 2000 --loss 5%"
    for run in rig.run(options, ONE_CORE)["runs"]:
        assert 100 < run["lost"] < 400
        assert run["checked_bytes"] == (2000 - run["lost"]) * 5000


def test_trouble_is_shown_after_the_results_and_before_the_verdict(rig):
    text = rig.start("--op read --count 200 --loss 2% --qp-timeout 8", ONE_CORE).succeed()
    assert re.search(r"^read .*^impair_lost +[1-9].*^OK: 200 messages", text, re.M | re.S), text
    assert "wait_" not in text
    assert "Try next" not in text


def test_unchecked_data_is_not_called_right(rig):
    assert "The data was not checked" in rig.start("--count 1 --no-check", ONE_CORE).succeed()


def test_lists_and_ranges_make_a_run_for_each_combination(rig):
    report = rig.run("--op write --qps 1, 3 --size 1.5k..6k --count 10", ONE_CORE)
    assert [(run["qps"], run["size"]) for run in report["runs"]] == [
        (qps, size) for qps in (1, 3) for size in (1536, 3072, 6144)
    ]
    assert_all_checked(report, 10)


@pytest.mark.parametrize("lcores", [ONE_CORE, TWO_LCORES], ids=["one_core", "two_lcores"])
def test_bidirectional_traffic_is_checked_both_ways(rig, lcores):
    options = "--bidirectional --size 5000 --count 300 --qps 2 --loss 1% --qp-timeout 10"
    report = rig.run(f"--op {EVERY_OPERATION} {options}", lcores)
    assert_all_checked(report, 2 * 300)
    for counters in report["counters"].values():
        assert counters["tx_rc_send_first_packets"] >= 2 * 300


def test_a_timed_bidirectional_run_ends_both_directions(rig):
    report = rig.run("--op write-imm --size 64 --bidirectional --duration 100ms", ONE_CORE)
    (run,) = report["runs"]
    assert run["checked_bytes"] == run["bytes"]
    for counters in report["counters"].values():
        assert counters["rx_rc_write_only_immediate_packets"] > 0


def test_ud_checks_what_arrives_and_counts_the_rest(rig):
    options = "--transport ud --size 0,1,4k --qps 3 --count 1000 --loss 10% --bidirectional"
    report = rig.run(options, ONE_CORE)
    for run in report["runs"]:
        assert (run["transport"], run["messages"]) == ("ud", 2000)
        assert 0 < run["lost"] < 400
        assert run["checked_bytes"] == (2000 - run["lost"]) * run["size"]
    assert report["counters"]["target"]["rx_ud_send_only_immediate_packets"] > 2400


@pytest.mark.parametrize("shape", ["--qps 64", "--qps 3 --depth 100 --loss 1% --qp-timeout 8"])
def test_each_request_and_its_reply_are_checked(rig, shape):
    for run in rig.run(f"--request-reply --size 32,5000 --count 3000 {shape}", ONE_CORE)["runs"]:
        assert (run["messages"], run["checked_bytes"]) == (3000, 2 * 3000 * run["size"])
        assert run["latency_ns"]["samples"] > 0


def paced(rig, options):
    """The JSON lines of one run. A busy machine may keep it from its rate, which must fail it."""
    process = rig.start(f"{options} --json --stats-period 50ms", ONE_CORE)
    status = process.wait()
    *lines, report = map(json.loads, process.stdout.splitlines())
    (run,) = report["runs"]
    assert status == (0 if run["rate_held"] else 1), str(process)
    return lines, report


@pytest.mark.parametrize("rate", ["8Mbps", "1kmsg/s"])
def test_a_rate_is_never_exceeded(rig, rate):
    _, report = paced(rig, f"--op send --size 1000 --qps 2 --count 200 --rate {rate}")
    (run,) = report["runs"]
    assert run["messages"] == 200
    assert run["messages_per_second"] <= 1000
    assert run["rate_held"] == (201 / run["seconds"] >= 980)


def test_a_rate_that_was_not_reached_fails_after_all_runs(rig):
    process = rig.start("--op send,read --count 100 --rate 100000Gbps", ONE_CORE)
    assert "more than 2% short of its rate" in process.fail()
    assert process.stdout.count("more than 2% below the --rate") == 2
    assert "FAILED after 200 messages" in process.stdout


def test_statistics_come_as_json_lines_and_add_up(rig):
    # Selective acknowledgement needs no NAKs, and nor does a timeout before the next message.
    options = "--op send --size 64 --count 300 --rate 1000/s --loss 10% --textbook --qp-timeout 12"
    lines, report = paced(rig, options)
    assert report["runs"][0]["messages"] == 300
    for end, name, counter in [("initiator", "resends", "retransmitted_packets"),
                               ("target", "naks_tx", "nak_sequence_sent")]:
        periods = [line["stats"] for line in lines if line["stats"]["end"] == end]
        assert 0 < sum(period["messages"] for period in periods) <= 300
        assert 0 < sum(period[name] for period in periods) <= report["counters"][end][counter]


def test_statistics_come_as_text(rig):
    text = rig.start("--op read --duration 100ms --stats-period 20ms", ONE_CORE).succeed()
    assert re.search(r"initiator +read .* Gb/s +resends \d+ .* naks-rx \d+ .* cnps-rx 0", text)


def test_json_is_alone_on_standard_output_and_adds_up(rig):
    port = Port(eal="--log-level=debug")
    report = rig.run("--op write --size 64k,64K,64KiB,0x10000 --count 100 --mtu 1500", port)
    assert (report["error"], report["interrupted"], len(report["runs"])) == (None, False, 4)
    for run in report["runs"]:
        assert (run["size"], run["bytes"], run["path_mtu"]) == (65536, 100 * 65536, 1024)
        assert run["messages_per_second"] == pytest.approx(100 / run["seconds"])
        assert run["gigabits_per_second"] == pytest.approx(run["bytes"] * 8e-9 / run["seconds"])
        times = [run["latency_ns"][name] for name in ("min", "p50", "p90", "p99", "p999", "max")]
        assert 0 < times[0]
        assert times == sorted(times)
        assert times[-1] <= run["seconds"] * 1e9
    for end in ("initiator", "target"):
        assert report["counters"][end]
        assert all(report["counters"][end].values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_prints_the_totals(rig, number):
    process = rig.start("--op write,read --duration 20 --json")
    process.wait_for("Gb/s")
    process.signal(number)
    report = results(process)
    (run,) = report["runs"]
    assert report["interrupted"]
    assert run["checked_bytes"] == run["bytes"] > 0


def test_a_failure_is_in_the_json_too(rig):
    process = rig.start("--loss 100% --qp-timeout 8 --retry 1 --json")
    assert "lower --loss" in process.fail()
    assert json.loads(process.stdout)["error"] in process.stderr


def test_results_that_cannot_be_written_are_a_failure(rig):
    process = rig.spawn("sh", "-c", 'exec "$0" --count 1 >/dev/full', rig.program)
    assert "cannot write the results" in process.fail()
