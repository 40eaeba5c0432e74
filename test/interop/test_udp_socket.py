"""uroce on a UDP socket in the guest, against Soft-RoCE beside it and a DPDK port outside.

Soft-RoCE holds port 4791 in the guest's first namespace, so uroce runs in a second, across a veth.
"""

import itertools
import json

import pytest
from guest import GUEST, GUEST6, GUEST_TIMEOUT, HOST, HOST6
from networks import PACKET_PORT
from process import Process, wait_until

# At the ends of the veth, by IP version, and uroce's address in an IP-in-IP tunnel along it.
LINUX = {4: "198.18.0.1", 6: "2001:db8:300::1"}
UROCE = {4: "198.18.0.2", 6: "2001:db8:300::2"}
IN_TUNNEL = "198.18.1.2"
ENTER = ["nsenter", "--net=/run/netns/udp"]
NO_OFFLOAD = "--udp-no-offload"
ports = itertools.count(18800)


@pytest.fixture(scope="module", autouse=True)
def second_namespace(guest):
    guest.shell(f"""
        ip netns add udp
        {" ".join(ENTER)} sysctl -q net.ipv6.conf.default.accept_dad=0
        sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
        ip -batch - <<END
            link add near up type veth peer eth0 netns udp
            address add {LINUX[4]}/24 dev near
            address add {LINUX[6]}/64 dev near
            link add tunnel up type ipip local {LINUX[4]} remote {UROCE[4]}
            route add {IN_TUNNEL} dev tunnel\nEND
        ip -n udp -batch - <<END
            link set lo up
            link set eth0 up
            address add {UROCE[4]}/24 dev eth0
            address add {UROCE[6]}/64 dev eth0
            route add default via {LINUX[4]}
            route add default via {LINUX[6]}
            link add tunnel up type ipip local {UROCE[4]} remote {LINUX[4]}
            address add {IN_TUNNEL} dev tunnel
            route add default dev tunnel metric 100\nEND
        rdma link add rxe1 type rxe netdev near
    """)
    yield
    guest.shell("""
        rdma link delete rxe1; ip link delete tunnel; ip link delete near; ip netns delete udp
        sysctl -q net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0
    """)


@pytest.mark.parametrize("version, offload, server", [
    (4, True, "uroce"), (4, True, "linux"), (4, False, "uroce"), (4, False, "linux"),
    (6, True, "uroce"), (6, False, "linux"),
])
def test_rping_with_soft_roce(guest, build_dir, version, offload, server):
    """Its server READs each ping and WRITEs it back, and its client compares the two."""
    port = next(ports)
    launcher = [build_dir / "app/run/uroce-run", "--runtime-dir", f"/run/uroce{port}"]
    uroce = [*ENTER, *launcher, "--udp", "eth0", *([] if offload else [NO_OFFLOAD])]
    rping = f"rping -C 3 -S 20000 -V -p {port} -a".split()
    if server == "uroce":
        serving, asking = [*uroce, *rping, UROCE[version]], [*rping, UROCE[version]]
    else:
        serving, asking = [*rping, LINUX[version]], [*uroce, *rping, LINUX[version]]

    def listens():
        if server == "linux":
            return guest.listens_by_cm(port)
        return "cm_listeners" in guest.run(*launcher, "--list")

    with guest.start(*serving, "-s") as one:
        wait_until(lambda: listens() or not one.running, one.__str__, GUEST_TIMEOUT)
        assert guest.run(*asking, "-c", "-v").count("ping data") == 3
        one.succeed()
    lines = guest.run(*uroce, "grep", "-r", ".", "/sys/class/infiniband/uroce0/ports/1/hw_counters")
    counters = {name.rpartition("/")[2]: int(value)
                for name, value in (line.split(":") for line in lines.splitlines())}
    assert counters["rx_icrc_errors"] == 0
    assert (counters["udp_tx_datagrams"] < counters["tx_packets"]) == offload
    assert (counters["udp_rx_id_solved"] > 0) == (version == 4)


@pytest.mark.parametrize("options, address, initiator", [
    ("--udp eth0", UROCE[4], "socket"),
    ("--udp eth0", UROCE[6], "port"),
    (f"--udp {UROCE[4]} {NO_OFFLOAD}", UROCE[4], "port"),
    (f"--udp {UROCE[6]} {NO_OFFLOAD}", UROCE[6], "socket"),
    ("--udp tunnel", IN_TUNNEL, "socket"),
])
def test_checked_data_with_a_dpdk_port(guest, build_dir, options, address, initiator):
    """The guest's kernel cuts the datagrams up before they leave it."""
    testpmd = [build_dir / "app/testpmd/uroce-testpmd"]
    common = ["--json", "--timeout", GUEST_TIMEOUT]
    traffic = "--op send,write,read,fetch-add --size 20001 --count 5 --qp-timeout 18".split()
    own = f"--ip {HOST}/24 --ip {HOST6}/64 --gateway {GUEST} --gateway {GUEST6}".split()
    with guest.neighbour(mtu=1500) as host:
        starts = {
            "socket": lambda *more: guest.start(*ENTER, *testpmd, *options.split(), *more),
            "port": lambda *more: Process(*host.enter, *testpmd, PACKET_PORT, "--", *own, *more),
        }
        peer = address if initiator == "port" else HOST6 if ":" in address else HOST
        with starts["socket" if initiator == "port" else "port"](*common) as target:
            target.wait_for("listening")
            with starts[initiator](*common, "--peer", peer, *traffic) as asking:
                reports = [json.loads(end.succeed(GUEST_TIMEOUT)) for end in (asking, target)]
    for report in reports:
        assert [run["checked_bytes"] for run in report["runs"]] == [5 * 20001] * 3 + [5 * 8]
        assert not any("rx_icrc_errors" in counters for counters in report["counters"].values())
