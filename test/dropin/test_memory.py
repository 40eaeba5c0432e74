"""Registered memory that the program unmaps or protects, and its own handlers of faults."""

import pytest

CASES = [
    "unmap-and-map-again",
    "map-over",
    "remap",
    "fail-to-unmap",
    "unmap-within-libc",
    "replace-during-writes",
    "handle-by-sigaction",
    "handle-as-a-runtime",
    "handle-by-signal",
    "handle-a-truncated-file",
    "reset-handlers-after-vfork",
    "block-every-signal",
    "handle-a-stack-overflow",
    "ask-about-order",
]


@pytest.mark.parametrize("case", CASES)
def test_on_the_shared_device(host, programs, case):
    with host.start(programs / "memory", case) as program:
        assert program.succeed() + program.stderr == ""


@pytest.mark.parametrize("case", ["remap", "handle-by-sigaction"])
def test_in_direct_mode(iface_hosts, programs, case):
    with iface_hosts[0].start(programs / "memory", case) as program:
        assert program.succeed() + program.stderr == ""
