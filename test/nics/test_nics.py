"""DPDK's own drivers, through vfio-pci, against Soft-RoCE. scripts/check-nics runs this."""

import os
import re
import statistics
import time
from pathlib import Path

import pytest
from guest import GUEST_TIMEOUT, HOST
from nics import MODELS, NICS, ON_NIC, address_of, move_checked_data, on_vfio, uroce_on
from pair import Pair
from peer import Transport
from process import run, wait_until


def poll_slowly(holds, describe):
    wait_until(lambda: holds() or time.sleep(0.5), describe, GUEST_TIMEOUT)


@pytest.mark.parametrize("model", MODELS)
def test_jumbo_frames_cross_each_queue(guest, build_dir, soft_roce, model):
    queues = NICS[model].queues
    eal = ["-a", on_vfio(guest, model)]
    with uroce_on(guest, build_dir, eal, mtu=9000, engines=queues) as ours:
        guest.run("ping", "-c1", "-w60", "-s8972", "-Mdo", ON_NIC)
        # Each engine in turn has the QP, and so sends on its own queue.
        for engine in range(max(queues, 2)):
            ends = (ours, soft_roce) if engine % 2 == 0 else (soft_roce, ours)
            pair = Pair(*ends, 4096)
            ours.engine = engine % queues
            pair.connect(Transport.RC)
            move_checked_data(pair)
        counters = ours.counters()
        print(model, {name: counters[name] for name in ("rx_packets", "rx_handed_over")})
        assert counters["rx_port_no_mbuf"] == 0
        assert counters["rx_icrc_errors"] == 0


def wakeups_and_seconds(guest, pid):
    """Of all the threads of a process, and the guest's clock."""
    lines = guest.shell(f"cat /proc/uptime /proc/{pid}/task/*/schedstat").splitlines()
    threads = [[int(word) for word in line.split()] for line in lines[1:]]
    return (sum(thread[2] for thread in threads), sum(thread[0] for thread in threads) / 1e9,
            float(lines[0].split()[0]))


@pytest.mark.parametrize("model", MODELS)
def test_an_idle_daemon_sleeps_until_an_interrupt(guest, build_dir, model):
    port = ["--eal", f"-a {on_vfio(guest, model)}", "--ip", f"{ON_NIC}/24"]
    with (
        guest.neighbour(f"{HOST}/24", mtu=1500) as host,
        guest.start(build_dir / "app/uroced/uroced", *port) as daemon,
    ):
        daemon.wait_for("serving user")
        host.run("ping", "-c1", "-w25", ON_NIC)
        time.sleep(3)
        before = wakeups_and_seconds(guest, daemon.pid)
        time.sleep(5)
        wakeups, busy, passed = (
            late - early for late, early in zip(wakeups_and_seconds(guest, daemon.pid), before))
        pings = host.run("ping", "-c21", "-A", "-w25", ON_NIC)
        round_trip = statistics.median(map(float, re.findall(r"time=([\d.]+)", pings)))
        print(f"{model}: {wakeups / passed:.0f} wake-ups a second, {busy / passed:.1%} of a core, "
              f"ping {round_trip} ms")
        # Without interrupts, as on those two, it wakes 250 times a second. If it waited for
        # one that never comes, it would answer after 100 ms.
        assert wakeups / passed < 125 or model.startswith("e1000")
        assert round_trip < 25
        daemon.signal()
        daemon.succeed()


def test_a_function_keeps_its_qps_when_its_parent_is_reset(guest, build_dir, soft_roce):
    guest.bind(address_of(guest, "igb"), "igb")
    parent = f"/sys/bus/pci/devices/{address_of(guest, 'igb')}"
    name = guest.run("ls", f"{parent}/net").strip()
    function = Path(guest.shell(f"""
        echo 1 >/proc/sys/net/ipv6/conf/{name}/disable_ipv6
        echo 1 >/proc/sys/net/ipv4/conf/{name}/arp_ignore
        echo 1 >{parent}/sriov_numvfs
        ip link set {name} mtu 4200 up
        ip link set {name} vf 0 mac 02:00:00:00:00:01
        readlink {parent}/virtfn0
    """).strip()).name
    guest.bind(function, "vfio-pci")
    with uroce_on(guest, build_dir, ["-a", function], mtu=4200) as ours:
        pair = Pair(ours, soft_roce, 4096)
        pair.connect(Transport.RC)
        guest.run("ping", "-c1", "-w60", ON_NIC)
        move_checked_data(pair)
        for _ in range(3):
            resets = ours.counters()["port_resets"]
            guest.shell(f"ip link set {name} down; ip link set {name} up")
            poll_slowly(lambda: ours.counters()["port_resets"] > resets, ours.__str__)
            move_checked_data(pair)


def test_a_bond_keeps_its_qps_when_a_cable_is_pulled(guest, build_dir, soft_roce):
    members = [on_vfio(guest, name) for name in ("virtio-active", "virtio-backup")]
    is_old = run("pkg-config", "--modversion", "libdpdk") < "23.11"
    bond = "".join(f",{'slave' if is_old else 'member'}={member}" for member in members)
    eal = ["-a", members[0], "-a", members[1], f"--vdev=net_bonding0,mode=1{bond}"]
    with uroce_on(guest, build_dir, eal, mtu=4200, port_id=2) as ours:
        pair = Pair(soft_roce, ours, 4096)
        pair.connect(Transport.RC)
        move_checked_data(pair)
        for pulled in ("active", "backup"):
            guest.monitor(f"set_link {pulled} off")
            move_checked_data(pair)
            guest.monitor(f"set_link {pulled} on")
            time.sleep(1)
        assert ours.counters()["link_downed"] == 0


def test_the_unit_serves_a_user_under_systemd(guest, build_dir):
    """systemd is the first process of a PID namespace, and has no other units to start. It has a
    network namespace too, or the shared device would take Soft-RoCE's address for its own."""
    unit = build_dir / "app/uroced/uroced@.service"
    program = re.search(r"ExecStart=(\S+)", unit.read_text())[1]
    guest.shell(f"""
        mkdir -p /etc/uroce /run/units {os.path.dirname(program)}
        ln -sf {build_dir}/app/uroced/uroced {program}
        echo 'PORT=--eal "-a {on_vfio(guest, "virtio")}" --ip {ON_NIC}/24' >/etc/uroce/nobody.conf
        cp {unit} /run/units
        for name in sysinit basic network-online; do
          printf '[Unit]\\nDefaultDependencies=no\\n' >/run/units/$name.target
        done
        mount -t cgroup2 none /sys/fs/cgroup
        ip neighbour flush all
    """)
    manager = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child",
               "env", "container=other", "SYSTEMD_UNIT_PATH=/run/units",
               "/lib/systemd/systemd", "--unit=basic.target"]
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    with guest.start(*manager) as systemd:
        poll_slowly(lambda: "private" in guest.shell("ls /run/systemd || true"), systemd.__str__)
        first = guest.run("cat", f"/proc/{systemd.pid}/task/{systemd.pid}/children").strip()
        inside = ["nsenter", "--target", first, "--net", "--pid", "--mount"]

        def systemctl(*words):
            return guest.run(*inside, "systemctl", *words, "uroced@nobody")

        # This returns when the daemon has said that it is ready.
        systemctl("start")
        systemctl("kill", "--signal=KILL")
        poll_slowly(lambda: set(systemctl("show", "-pNRestarts,SubState").split())
                    == {"NRestarts=1", "SubState=running"}, systemd.__str__)
        rping = ["rping", "-V", "-C", 5, "-S", 20000, "-a", "192.0.2.2", "-p", 7174]
        with guest.start(*rping, "-s") as server:
            poll_slowly(lambda: guest.listens_by_cm(7174), server.__str__)
            guest.run(*inside, *as_nobody, build_dir / "app/run/uroce-run", *rping, "-c")
            server.succeed()
        systemctl("stop")
        assert systemctl("show", "--value", "-pResult").strip() == "success"
