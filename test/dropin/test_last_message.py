"""A receiver that ends as soon as it has seen a message has acknowledged it."""

import signal

import pytest


@pytest.mark.parametrize("how, status", [("_exit", 0), ("exec", 0), ("signal", -signal.SIGKILL)])
def test_in_direct_mode(iface_hosts, programs, how, status):
    server, client = iface_hosts
    with server.start(programs / "last-message", "server", server.address, how) as serving:
        serving.wait_for("listening")
        client.run(programs / "last-message", "client", server.address)
        assert serving.wait() == status, str(serving)
