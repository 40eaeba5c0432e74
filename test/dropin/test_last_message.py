"""A program that ends has acknowledged what it has seen, and has sent its disconnects."""

import signal

import pytest

STATUSES = {
    "_exit": 0,
    "quick_exit": 0,
    "exit_group": 0,
    "execlp": 0,
    "execle": 3,
    "fexecve": 0,
    "raise": -signal.SIGKILL,
    "kill": -signal.SIGTERM,
    "alarm": -signal.SIGALRM,
    "restored": -signal.SIGALRM,
    "realtime": -signal.SIGRTMIN,
    "pipe": -signal.SIGPIPE,
    "fault": -signal.SIGSEGV,
    "abort": -signal.SIGABRT,
    "assert": -signal.SIGABRT,
}
ENDINGS = [("send", how) for how in ("_exit", "execlp", "raise")]
ENDINGS += [("write", how) for how in STATUSES]


@pytest.mark.parametrize("operation, how", ENDINGS)
def test_a_receiver_that_ends_abruptly(iface_hosts, programs, operation, how):
    server, client = iface_hosts
    command = [programs / "last-message", operation, server.address]
    with server.start(*command, how) as serving:
        serving.wait_for("listening")
        client.run(*command)
        assert serving.wait() == STATUSES[how], str(serving)


def test_exit_waits_until_a_slow_port_has_sent_every_disconnect(iface_hosts, programs):
    server, client = iface_hosts
    command = [programs / "last-message", "disconnect", server.address]
    with server.start(*command, "server") as serving:
        serving.wait_for("listening")
        client.run(*command)
        serving.succeed()
