"""The library's descriptors and threads, in a program that knows nothing of them."""

import pytest

CLOSING = ["closefrom", "close_range", "syscall", "close"]


@pytest.mark.parametrize("way", ["list", "reopen"])
def test_nothing_is_held_unless_a_context_is_open(host, programs, way):
    host.run(programs / "descriptors", way)


@pytest.mark.parametrize(
    "way", [*CLOSING, "dup2", "closefrom-in-a-child", "close-standard-streams"]
)
def test_a_program_takes_every_descriptor_and_keeps_its_files_and_its_device(host, programs, way):
    host.run(programs / "descriptors", way)


@pytest.mark.parametrize("way", ["closefrom", "close"])
def test_the_same_with_a_direct_port(iface_hosts, programs, way):
    iface_hosts[0].run(programs / "descriptors", way)


@pytest.mark.parametrize(
    "way", ["epoll", "poll", "ppoll", "__poll_chk", "__ppoll_chk", "select", "pselect"]
)
def test_an_event_channel_is_never_writable(host, programs, way):
    host.run(programs / "polling", way)
