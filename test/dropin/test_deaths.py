"""Processes that are killed, or that go wild, while traffic flows."""

import random
import signal

import pytest

from process import wait_until


@pytest.fixture
def stream(running):
    """Starts endless WRITEs between QPs that were connected by hand."""

    def start(server_host, client_host, *options):
        command = ["ib_write_bw", "-F", "-x", 1, "-t", 2, "-Q", 1, "-D", 600, *options]
        server = running(server_host.start(*command))
        wait_until(lambda: server_host.listens(18515), server.__str__)
        client = running(client_host.start(*command, server_host.address))
        server_host.await_traffic(server)
        return server, client

    return start


@pytest.fixture(params=["one host", "two hosts"])
def hosts(request):
    if request.param == "one host":
        return [request.getfixturevalue("host")] * 2
    return request.getfixturevalue("daemon_hosts")


def kill(process):
    process.signal(signal.SIGKILL)
    process.wait()


@pytest.mark.parametrize("killed", [0, 1], ids=["server", "client"])
def test_a_killed_program_disconnects_its_peer_and_frees_its_port(hosts, ping, killed):
    bystander, _ = ping(*hosts)
    pair = ping(*hosts, port=7000)
    kill(pair[killed])
    pair[1 - killed].wait_for("DISCONNECT EVENT")
    hosts[0].await_traffic(bystander, 100)
    kill(pair[1 - killed])
    ping(*hosts, port=7000)


def test_a_write_to_a_killed_program_ends_in_an_error(hosts, stream):
    server, client = stream(*hosts)
    kill(server)
    assert "Failed status 12" in client.fail()


def test_a_new_daemon_picks_up_the_clients_of_a_killed_one(daemon_hosts, daemons, stream, ping):
    near, far = daemon_hosts
    # With this timeout, the retries outlast the gap.
    target, writer = stream(near, far, "-u", 18)
    local, _ = ping(near, near)
    kill(daemons[0])
    near.await_traffic(local, 100)
    with near.daemon():
        near.await_traffic(target)
        assert writer.running
        ping(near, far)


def test_a_peer_gets_an_error_if_the_daemon_stays_away(daemon_hosts, daemons, stream):
    near, far = daemon_hosts
    target, writer = stream(near, far)
    kill(daemons[0])
    assert "Failed status 12" in writer.fail()


def scribble_on_rings(process, dice):
    with open(f"/proc/{process.pid}/maps") as maps:
        rings = [line.split()[0].split("-") for line in maps if "uroce-ring" in line]
    assert len(rings) >= 2
    with open(f"/proc/{process.pid}/mem", "wb", buffering=0) as memory:
        for start, end in ((int(address, 16) for address in ring) for ring in rings):
            for _ in range(2000):
                memory.seek(dice.randrange(start, end - 8))
                memory.write(dice.randbytes(8))
            memory.seek(start)
            memory.write(dice.randbytes(end - start))


def test_a_client_with_scribbled_rings_harms_nobody_else(daemon_hosts, daemons, ping):
    near, far = daemon_hosts
    bystander, _ = ping(near, far)
    for peer_host in far, near:
        peer, wild = ping(peer_host, near)
        scribble_on_rings(wild, random.Random(1))
        near.await_traffic(bystander, 100)
        kill(wild)
        # It ends of its own accord, with an error or a disconnect, and not by a signal.
        assert peer.wait() >= 0
    assert all(daemon.running for daemon in daemons)
    ping(far, near)
