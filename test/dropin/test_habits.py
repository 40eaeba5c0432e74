"""What programs do besides verbs: signals, threads, forks, sanitizers and their own DPDK."""

import os
import signal

import pytest

from process import Process

HABITS = [
    "write",
    "sleep-while-written-to",
    "unmap-target",
    "unmap-source",
    "interrupt-waits",
    "restart-wait",
    "block-a-signal",
    "cancel-waits",
    "poll-the-channel",
    "exit-from-a-handler",
    "use-a-device-buffer",
    "resolve-own-address",
    "close-before-destroying",
]


@pytest.fixture(params=["shared", "direct"])
def any_host(request, host, iface_hosts):
    return host if request.param == "shared" else iface_hosts[0]


@pytest.mark.parametrize("habit", HABITS)
def test_a_program_keeps_its_habit_and_hears_nothing_from_us(any_host, programs, habit):
    with any_host.start(programs / "habits", habit) as program:
        assert program.succeed() + program.stderr == ""


def test_a_fault_of_the_programs_own_still_ends_it(any_host, programs):
    with any_host.start("prlimit", "--core=0", programs / "habits", "crash") as program:
        assert program.wait() == -signal.SIGSEGV


def test_refusals_are_printed_only_when_asked_for(host, programs):
    with host.start(programs / "habits", "ask-too-much") as quiet:
        assert quiet.succeed() + quiet.stderr == ""
    with host.start("--verbose", programs / "habits", "ask-too-much") as verbose:
        assert verbose.succeed() == ""
        assert "max_cqe" in verbose.stderr


def test_our_threads_stay_on_the_programs_cpus(any_host):
    cpu = max(os.sched_getaffinity(0))
    command = [*any_host.namespace.enter, "taskset", "-c", cpu, *any_host.launcher]
    with Process(*command, *any_host.options, "ibv_asyncwatch") as program:
        program.wait_for("async event FD")
        threads = os.listdir(f"/proc/{program.pid}/task")
        assert len(threads) > 1
        assert all(os.sched_getaffinity(int(thread)) == {cpu} for thread in threads)


@pytest.mark.parametrize("habit", ["write", "unmap-target"])
def test_a_program_built_with_address_sanitizer(any_host, programs, habit):
    with any_host.start(programs / "habits-asan", habit) as program:
        assert program.succeed() + program.stderr == ""
    assert any_host.counters()["rx_rc_write_first_packets"] > 0


def test_address_sanitizer_still_reports_the_programs_faults(host, programs, monkeypatch):
    # Later releases of Meson ask it to abort, where it would exit.
    monkeypatch.delenv("ASAN_OPTIONS", raising=False)
    with host.start(programs / "habits-asan", "crash") as program:
        assert "AddressSanitizer: SEGV" in program.fail()


def test_children_forked_under_load_use_the_device_and_leave_the_parent_alone(host, programs):
    host.run(programs / "forker")
    counters = host.counters()
    assert counters["tx_rc_write_last_packets"] == counters["rx_rc_write_last_packets"] > 0
    # Only a packet that was sent again, or its ACK, can outlive its QP.
    assert counters["rx_unknown_qp"] <= counters["retransmitted_packets"]


def test_direct_mode_refuses_a_child_and_says_why(iface_hosts, programs):
    with iface_hosts[0].start(programs / "forker", "refused") as program:
        program.succeed()
        assert "the port belongs to the parent process" in program.stderr


def test_a_program_with_its_own_static_eal_and_pinned_threads(host, programs):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    lcores = ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(cpus))
    assert "librte" not in host.run("ldd", programs / "own-eal")
    options = "--no-pci --no-huge --no-shconf --no-telemetry -m 16".split()
    host.run(programs / "own-eal", f"--lcores={lcores}", *options)
    assert host.received("rx_rc_write_last_packets", 20 * len(cpus))
