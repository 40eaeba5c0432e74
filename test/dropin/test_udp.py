"""Stock programs under `uroce-run --udp`. Two addresses on one loopback stand for two hosts."""

import itertools
import os
import shlex
import signal
import socket
import time
from pathlib import Path

import pytest

from hosts import Host, await_pings, converse
from process import Process, wait_until
from test_container import CONTAINER

ADDRESSES = {4: ("192.0.2.1", "192.0.2.2"), 6: ("2001:db8::1", "2001:db8::2")}
PORT = 18515
ROUNDS = 50


@pytest.fixture
def namespace(namespaces):
    made = namespaces()
    for address in itertools.chain(*ADDRESSES.values()):
        made.ip(f"address add {address} dev lo nodad")
    return made


@pytest.fixture
def on_udp(build_dir, namespace, tmp_path):
    return lambda name: Host(build_dir, namespace, tmp_path / "run", name, "--udp", name)


@pytest.fixture
def hosts(request, on_udp):
    return [on_udp(address) for address in ADDRESSES[getattr(request, "param", 4)]]


@pytest.fixture
def pingpong(running, hosts):
    """Starts a pair that connects by hand, at path MTU 4096, and does not wait for it."""
    def start(*options):
        command = [*options, "ibv_rc_pingpong", "-g", 1, "-m", 4096, "-e"]
        server = running(hosts[0].start(*command))
        wait_until(lambda: hosts[0].listens(PORT), server.__str__)
        return server, running(hosts[1].start(*command, hosts[0].address))

    return start


def count(host, process, name):
    return host.listed(process)["counters"].get(name, 0)


def kill(process):
    process.signal(signal.SIGKILL)
    process.wait()


def rule(namespace, hook, statement):
    namespace.run("nft", f"table inet test {{ chain packets {{ type filter hook {hook} priority 0; "
                  f"udp dport 4791 {statement}; }}; }}")


def limit_route(namespace, mtu):
    for address in ADDRESSES[4]:
        namespace.ip(f"route replace local {address} dev lo table local mtu lock {mtu}")


@pytest.mark.parametrize("hosts", ADDRESSES, indirect=True)
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "xsrq"])
def test_every_transport(hosts, kind):
    checked = [] if kind == "xsrq" else ["-c"]
    command = [f"ibv_{kind}_pingpong", "-g", 1, "-n", ROUNDS, "-s", 1000, "-e", *checked]
    outputs = converse(hosts[0], command, hosts[1], [*command, "127.0.0.1"], PORT)
    assert not any("invalid data" in output for output in outputs)
    for counters in (host.counters() for host in hosts):
        assert counters[f"rx_{kind.replace('xsrq', 'xrc')}_send_only_packets"] >= ROUNDS
        assert counters["udp_rx_datagrams"] >= ROUNDS
        assert counters["rx_icrc_errors"] == 0


def test_processes_share_an_address_and_any_may_be_killed(hosts, ping):
    near, far = hosts
    pairs = [ping(near, far), ping(far, near)[::-1], ping(near, far)]
    # The first took the port, and each death moves the last socket of the group.
    while len(pairs) > 1:
        ours, theirs = pairs.pop(0)
        kill(ours)
        theirs.wait_for("DISCONNECT EVENT")
        kill(theirs)
        for ours, _ in pairs:
            await_pings(ours)
    ping(far, near)


def test_processes_of_one_address_talk_through_shared_memory(hosts, ping):
    _, client = ping(hosts[0], hosts[0])
    assert count(hosts[0], client, "udp_tx_datagrams") == 0


def test_packets_go_straight_to_their_process_after_another_has_died(hosts, ping):
    near, far = hosts
    first, second, last = (ping(near, far) for _ in range(3))
    for process in first:
        kill(process)
    await_pings(last[0])
    # Had they to pass through it, they would now stop.
    second[0].signal(signal.SIGSTOP)
    await_pings(last[0])
    ping(near, far)
    ping(far, near)


def test_every_process_of_a_group_gets_its_datagrams(hosts, running):
    near, far = hosts
    command = ["mckey", "-m", "239.1.2.3", "-C", 10]
    members = [running(host.start(*command, "-b", host.address)) for host in (near, near, far)]
    for host, member in zip((near, near, far), members):
        wait_until(lambda: host.listed(member).get("qps"), member.__str__)
    far.run(*command, "-b", far.address, "-s")
    for member in members:
        assert "data transfers complete" in member.succeed()


def test_an_mpi_job_needs_only_the_option(hosts, namespace, programs):
    """Two ranks on each address."""
    # Debian 13's mpirun crashes when it is given several commands, so a shell picks the address.
    first, second = (
        shlex.join(map(str, (*host.launcher, *host.options, "--force-rdma"))) for host in hosts)
    rank = f'[ "$OMPI_COMM_WORLD_RANK" -lt 2 ] && exec {first} "$0"; exec {second} "$0"'
    ranks = ["-n", 4, "sh", "-c", rank, programs / "collectives"]
    mpirun = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
    with Process(*namespace.enter, *mpirun.split(), *ranks) as job:
        assert job.succeed(timeout=90).count("of 4 is right") == 4
    for counters in (host.counters() for host in hosts):
        assert counters["rx_packets"] > counters["udp_rx_datagrams"] > 0


def test_it_needs_no_privilege(build_dir, namespace, tmp_path):
    job = """
        uroce-run --udp 127.0.0.2 rping -s -C 3 &
        until uroce-run --list | grep -q cm_listeners; do sleep 0.05; done
        uroce-run --udp 127.0.0.3 rping -c -v -C 3 -a 127.0.0.2 && wait $! &&
            uroce-run --udp lo ibv_devinfo
    """
    container = [*namespace.enter, "unshare", "--mount", "sh", "-c", CONTAINER, "sh"]
    with Process(*container, build_dir, tmp_path, "sh", "-c", job) as shell:
        assert shell.succeed().count("ping data") == 3


def test_forked_children_get_sockets_of_their_own(hosts, programs):
    hosts[0].run(programs / "forker")


def test_uroced_serves_plain_programs(build_dir, namespace, tmp_path, hosts, ping):
    """Their messages fit only if they learn the route's MTU from it."""
    limit_route(namespace, 1300)
    plain = Host(build_dir, namespace, tmp_path / "run", hosts[0].address)
    with plain.daemon("--udp", plain.address) as daemon:
        ping(plain, hosts[1])
        ping(hosts[1], plain)
        assert count(plain, daemon, "forwarded_to_clients") > 0


def test_an_interface_offers_all_its_addresses_as_they_come_and_go(on_udp, namespace, running):
    host = on_udp("lo")
    watcher = running(host.start("stdbuf", "-oL", "ibv_asyncwatch"))
    watcher.wait_for("async event FD")
    namespace.ip("address add 198.51.100.7 dev lo")
    watcher.wait_for("IBV_EVENT_GID_CHANGE")
    listing = host.run("ibv_devinfo", "-v")
    for address in ("127.0.0.1", "198.51.100.7", *ADDRESSES[4], *ADDRESSES[6]):
        assert f"{address}, RoCE v2" in listing
    namespace.ip("link set lo down")
    watcher.wait_for("IBV_EVENT_PORT_ERR")


def test_only_the_named_address_is_bound_and_only_while_the_device_is_open(hosts, running):
    def bound():
        lines = hosts[0].namespace.run("ss", "-Huan").splitlines()
        return {line.split()[3].rpartition(":")[0] for line in lines}

    running(hosts[0].start("sh", "-c", "ibv_devices; echo waiting; exec sleep 60")).wait_for("wait")
    assert bound() == set()
    server = running(hosts[0].start("rping", "-s"))
    hosts[0].await_cm_listener(server)
    assert bound() == {hosts[0].address}


def test_an_idle_program_sleeps(hosts, running):
    def wakeups():
        tasks = Path(f"/proc/{server.pid}/task").glob("*/status")
        lines = (line.split() for task in tasks for line in task.read_text().splitlines())
        return sum(int(line[1]) for line in lines if line[0] == "voluntary_ctxt_switches:")

    def ticks():
        return sum(map(int, Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]))

    server = running(hosts[0].start("rping", "-s", "-C", 1))
    hosts[0].await_cm_listener(server)
    before, start = (wakeups(), ticks()), time.monotonic()
    time.sleep(1)
    seconds = time.monotonic() - start
    assert wakeups() - before[0] < 30 * seconds
    assert ticks() - before[1] < 0.05 * os.sysconf("SC_CLK_TCK") * seconds
    hosts[1].run("rping", "-c", "-C", 1, "-a", hosts[0].address)


def test_the_connection_manager_takes_the_path_mtu_from_the_route(hosts, namespace, ping):
    limit_route(namespace, 1300)
    _, client = ping(*hosts)
    assert count(hosts[1], client, "udp_too_big") == 0


def test_a_path_mtu_above_the_routes_is_named(hosts, namespace, pingpong):
    limit_route(namespace, 1300)
    _, client = pingpong()
    client.wait_for("a packet of 4140 bytes does not fit the MTU of 1300 on the route to 192.0.2.1")
    client.fail()
    assert hosts[1].counters()["udp_too_big"] > 0


@pytest.mark.parametrize("hook, statement, message", [
    ("output", "drop", "this host's firewall drops packets to 192.0.2.1"),
    ("output", "reject", "this host's firewall drops packets to 192.0.2.1"),
    ("input", "reject with icmpx admin-prohibited", "rejects packets to 192.0.2.1"),
])
def test_a_firewall_is_named(hosts, namespace, pingpong, hook, statement, message):
    # With no limit on their rate, each try of a rejected packet causes another ICMP error.
    namespace.run("sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask")
    rule(namespace, hook, statement)
    _, client = pingpong()
    assert client.fail().count(message) == 1
    assert hosts[1].counters()["udp_firewall"] > 0


def test_the_report_at_exit_names_a_firewall(namespace, pingpong):
    rule(namespace, "output", "drop")
    _, client = pingpong("--report")
    assert "udp_firewall" in client.fail().partition("  counters: ")[2]


@pytest.mark.parametrize("rewrite", ["ip saddr set 192.0.2.9", "udp sport set 1234"])
def test_nat_is_named(hosts, namespace, pingpong, rewrite):
    namespace.ip("address add 192.0.2.9 dev lo")
    rule(namespace, "postrouting", rewrite)
    server, _ = pingpong()
    server.wait_for("NAT is probably rewriting")
    assert count(hosts[0], server, "udp_rx_nat") > 0


def test_a_taken_port_is_named(hosts, namespace):
    with namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        # Which is no reason to share with it.
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        other.bind((hosts[0].address, 4791))
        with hosts[0].start("ibv_rc_pingpong") as program:
            assert "cannot take UDP port 4791 on 192.0.2.1" in program.fail()


@pytest.mark.parametrize("options, message", [
    ("--udp eth9", '"eth9" is neither an interface nor a plain IP address'),
    ("--udp 203.0.113.1", "is not an address of this host"),
    ("--udp lo --private", "--private does not go with"),
    ("--udp lo --mtu 1500", "--mtu does not go with --udp"),
    ("--udp lo --iface lo", "--iface does not go with --udp"),
    ("--udp-no-offload", "--udp-no-offload goes with --udp"),
])
def test_bad_options_are_refused_before_the_program_starts(hosts, options, message):
    hosts[0].options = options.split()
    with hosts[0].start("true") as launcher:
        assert message in launcher.fail()
