"""Debian's builds of programs that connect through librdmacm."""

from contextlib import contextmanager

import pytest

from hosts import Host, converse
from process import wait_until

ROUNDS = 20
GROUP = "239.1.2.3"


@pytest.fixture
def shared(host):
    """A server's host and a client's, which here are one."""
    return host, host


@pytest.fixture(params=["shared", "iface_hosts", "daemon_hosts"])
def hosts(request):
    return request.getfixturevalue(request.param)


@contextmanager
def listening(host, *command):
    with host.start(*command) as server:
        host.await_cm_listener(server)
        yield server


def converse_by_cm(hosts, server, client):
    """Returns all that the two printed."""
    with listening(hosts[0], *server) as serving, hosts[1].start(*client) as asking:
        assert asking.wait() == 0, f"{asking}\n{serving}"
        return serving.succeed() + serving.stderr + asking.stdout + asking.stderr


def received(host, operation):
    """How many packets of a kind, such as rc_send, the host's device took in."""
    counters = host.counters()
    assert counters["rx_icrc_errors"] == counters["cm_timeout"] == 0
    names = [name for name in counters if name.startswith(f"rx_{operation}_")]
    return sum(counters[name] for name in names if name.endswith("_packets"))


def ping(hosts, address, *options, wildcard="0.0.0.0"):
    rping = ["rping", "-V", "-v", "-C", ROUNDS, *options]
    output = converse_by_cm(hosts, [*rping, "-s", "-a", wildcard], [*rping, "-c", "-a", address])
    assert f"\nping data: rdma-ping-{ROUNDS - 1}:" in output
    assert "mismatch" not in output
    assert received(hosts[1], "rc_read_request") >= ROUNDS <= received(hosts[1], "rc_write")


def test_rping(hosts):
    ping(hosts, hosts[0].address, "-S", 10000)


def test_rping_on_a_dpdk_port(build_dir, network, tmp_path):
    socket = tmp_path / "m"
    link = f"-m 64 --vdev=net_memif0,socket={socket},socket-abstract=no"
    server, client = (
        Host(build_dir, namespace, tmp_path / "run", f"198.51.100.{number}",
             "--eal", f"{link},role={role}", "--ip", f"198.51.100.{number}/24")
        for number, namespace, role in zip((1, 2), network, ("server", "client"))
    )
    # Each waits for the link as it opens the device, so the server cannot listen first.
    rping = ["rping", "-V", "-v", "-C", ROUNDS, "-a", server.address]
    with server.start(*rping, "-s") as serving:
        wait_until(socket.exists, serving.__str__)
        assert client.run(*rping, "-c").count("ping data") == ROUNDS
        serving.succeed()
    assert client.received("rx_rc_read_request_packets", ROUNDS)


def test_rping_that_moves_its_own_qp(shared):
    ping(shared, shared[0].address, "-q")


@pytest.mark.parametrize("address", ["localhost", "::1"])
def test_loopback_is_an_address_on_a_host_with_no_other(build_dir, namespaces, tmp_path, address):
    host = Host(build_dir, namespaces(), tmp_path / "run", address)
    ping((host, host), address, wildcard="::")


def test_localhost_is_an_address_on_a_host_with_another(shared):
    ping(shared, "localhost")


@pytest.mark.parametrize("options", ["", "-m -P ib -t 32 -a 14"])
def test_ucmatose(shared, options):
    command = ["ucmatose", "-c", 8, "-C", ROUNDS, *options.split()]
    converse_by_cm(shared, command, [*command, "-s", shared[0].address])
    assert received(shared[0], "rc_send") >= 2 * 8 * ROUNDS
    # REQ, REP, RTU, DREQ and DREP.
    assert shared[0].counters()["cm_sent"] >= 5 * 8


def test_udaddy(hosts):
    command = ["udaddy", "-c", 2, "-C", ROUNDS]
    converse_by_cm(hosts, command, [*command, "-s", hosts[0].address])
    assert received(hosts[0], "ud_send_only_immediate") >= 2 * ROUNDS


def test_mckey(hosts):
    receiver, sender = hosts
    command = ["stdbuf", "-oL", "mckey", "-m", GROUP, "-C", ROUNDS]
    with receiver.start(*command, "-b", receiver.address) as receiving:
        receiving.wait_for("joined")
        sender.run(*command, "-b", sender.address, "-s", "-o")
        assert "data transfers complete" in receiving.succeed()
    assert received(receiver, "ud_send") == ROUNDS


@pytest.mark.parametrize("style", ["blocking", "nonblocking", "async"])
def test_rstream(shared, style):
    command = ["rstream", "-S", 20000, "-C", ROUNDS, "-I", 1, "-T", "verify", "-T", style]
    output = converse_by_cm(shared, command, [*command, "-s", shared[0].address])
    # A side whose check fails prints no result.
    assert output.count("custom") == 2
    assert received(shared[0], "rc_write") >= 2 * ROUNDS


def test_synchronous_endpoints(shared):
    output = converse_by_cm(shared, ["rdma_server"], ["rdma_client", "-s", shared[0].address])
    assert output.count("end 0") == 2
    assert received(shared[0], "rc_send") >= 2


@pytest.mark.parametrize(
    "command, operation",
    [
        ("ib_send_bw", "rc_send"),
        ("ib_send_lat -c UD", "ud_send"),
        ("ib_write_bw -q 4", "rc_write"),
        ("ib_write_lat", "rc_write"),
        ("ib_read_lat -e", "rc_read_request"),
        ("ib_atomic_bw", "rc_fetch_add"),
    ],
)
def test_perftest(shared, command, operation):
    words = [*command.split(), "-R", "-F", "-n", 5 * ROUNDS]
    assert "#iterations" in converse_by_cm(shared, words, [*words, shared[0].address])
    assert received(shared[0], operation) >= 5 * ROUNDS


def test_qperf(host):
    tests = {"rc_lat": "rc_send", "rc_rdma_read_lat": "rc_read", "rc_rdma_write_bw": "rc_write"}
    client = ["qperf", host.address, "-cm1", "-t", 1, *tests, "quit"]
    _, report = converse(host, ["qperf"], host, client, 19765)
    assert report.count(" = ") == len(tests)
    assert all(received(host, operation) > 0 for operation in tests.values())


@pytest.mark.parametrize("provider, endpoint", [("verbs", "msg"), ("verbs;ofi_rxm", "rdm")])
def test_fi_pingpong(host, provider, endpoint):
    command = ["fi_pingpong", "-p", provider, "-e", endpoint, "-c", "-I", ROUNDS, "-S", 4096]
    converse(host, command, host, [*command, host.address], 47592)
    assert received(host, "rc_send") >= 2 * ROUNDS
    assert host.counters()["cm_received"] >= 3


def test_a_process_that_ends_disconnects(hosts, programs):
    def habit(name):
        return [programs / "cm-habits", name, hosts[0].address, "::"]

    converse_by_cm(hosts, habit("await-a-disconnect"), habit("exit-while-connected"))
    assert hosts[0].counters()["cm_listeners"] == 0


def test_the_report_does_not_blame_a_program_for_the_probes_of_librdmacm(shared):
    rping = ["--report", "rping", "-C", 1, "-a", shared[0].address]
    output = converse_by_cm(shared, [*rping, "-s"], [*rping, "-c"])
    assert output.count("uroce: rping") == 2
    assert "refused call" not in output
