"""A correct program gets no report from valgrind or ThreadSanitizer, and a wrong one still does."""

import pytest

# GCC 12's ThreadSanitizer cannot start under the address randomisation of later kernels.
FIXED_ADDRESSES = ["setarch", "--addr-no-randomize"]


@pytest.mark.parametrize("mode", ["sleep", "unset"])
def test_valgrind_reports_nothing(host, programs, mode):
    valgrind = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=9"]
    with host.start(*valgrind, programs / "checked", mode) as program:
        program.succeed(timeout=120)
        assert program.stderr == ""


@pytest.mark.parametrize("mode", ["poll", "sleep", "handover"])
def test_thread_sanitizer_reports_nothing(host, programs, mode):
    with host.start(*FIXED_ADDRESSES, programs / "checked-tsan", mode) as program:
        program.succeed()
        assert program.stderr == ""


def test_thread_sanitizer_still_finds_the_programs_own_race(host, programs):
    with host.start(*FIXED_ADDRESSES, programs / "checked-tsan", "race") as program:
        report = program.fail()
        assert "data race" in report
        assert "write_and_poll" in report
