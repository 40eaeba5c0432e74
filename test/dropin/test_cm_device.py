"""The stand-in for the kernel's CM device, under the system's librdmacm and by hand."""

import pytest

from hosts import Host
from netns import veth

ADDRESSES = "192.0.2.1", "2001:db8::1"
HABITS = [
    "listen-on-both-wildcards",
    "listen-again-while-connected",
    "see-the-route-and-options",
    "be-rejected",
    "listen-a-moment-late",
    "accept-too-late",
    "migrate-a-listener",
    "close-a-channel-in-use",
    "move-a-channels-descriptor",
    "wait-for-edges",
    "destroy-before-acknowledging",
    "give-up-waiting",
]


@pytest.fixture
def dual_stack_host(build_dir, namespaces, tmp_path):
    namespace = namespaces()
    veth(namespace, "eth0", namespaces(), "eth0")
    for address, prefix in zip(ADDRESSES, [24, 64]):
        namespace.ip(f"address add {address}/{prefix} dev eth0")
    return Host(build_dir, namespace, tmp_path / "run", ADDRESSES[0])


@pytest.mark.parametrize("habit", HABITS)
def test_a_program_keeps_its_habit(dual_stack_host, programs, habit):
    with dual_stack_host.start(programs / "cm-habits", habit, *ADDRESSES) as program:
        assert program.succeed() + program.stderr == ""


def test_older_commands_are_served_and_faulty_ones_refused(host, programs):
    host.run(programs / "cm-commands", host.address)
