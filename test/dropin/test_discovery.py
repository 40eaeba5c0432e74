"""The ways in which programs look for a device: sysfs, netlink and the tools that read them."""

import json
import shutil
import signal
import sys
import time

import pytest

from hosts import SYS
from process import run, wait_until

PLATFORM = "/sys/devices/platform/uroce_infiniband"

FILES = {
    "ports/1/state": "4: ACTIVE",
    "ports/1/link_layer": "Ethernet",
    "ports/1/gids/1": "0000:0000:0000:0000:0000:ffff:c000:0201",
    "ports/1/gid_attrs/types/1": "RoCE v2",
    "ports/1/gid_attrs/ndevs/1": "eth0",
    "ports/1/pkeys/0": "0xffff",
    "ports//1/../1/./lid": "0x0",
}


def test_children_read_the_devices_files(host):
    paths = " ".join(f"{SYS}/{path}" for path in FILES)
    assert host.run("sh", "-c", f"cat {paths}").splitlines() == list(FILES.values())
    assert host.run("ls", f"{SYS}/device/net/") == "eth0\n"
    assert host.run("sh", "-c", "echo /sys/class/infiniband/*") == SYS + "\n"
    assert host.run("sh", "-c", f"cd {SYS}/ports && cat 1/state") == "4: ACTIVE\n"
    assert f"{SYS}/ports/1/hw_counters/tx_packets" in host.run("find", SYS + "/").split()
    listing = host.run("ls", "-l", "/dev/infiniband").splitlines()[1:]
    assert [(line[0], line.split()[-1]) for line in listing] == [
        ("c", "rdma_cm"),
        ("c", "uverbs0"),
    ]


def test_children_in_direct_mode_read_them_without_taking_the_port(iface_hosts):
    host = iface_hosts[0]
    with host.start("ibv_asyncwatch") as owner:
        owner.wait_for("async event FD")
        paths = [f"{SYS}/{path}" for path in FILES]
        assert host.run("cat", *paths).splitlines() == list(FILES.values())


@pytest.mark.parametrize("path", ["/nothing", "/ports/1/gids/9", "1", "/fw_ver/"])
def test_what_linux_would_not_have_is_not_there(host, path):
    with host.start("ls", SYS + path) as program:
        program.fail()


def test_a_removed_address_leaves_the_files(host):
    host.namespace.ip("address add 192.0.2.9/24 dev eth0")
    assert "c000:0209" in host.run("grep", "-r", ".", f"{SYS}/ports/1/gids")
    host.namespace.ip("address del 192.0.2.9/24 dev eth0")
    assert "c000:0209" not in host.run("grep", "-r", ".", f"{SYS}/ports/1/gids")


def test_nothing_is_removed_behind_the_link_to_the_kernels_interface(host):
    script = f"""mount -t tmpfs none /sys/class/net; mkdir /sys/class/net/eth0
        echo 4200 >/sys/class/net/eth0/mtu; ls {SYS}/device/net; cat {SYS}/device/net/eth0/mtu"""
    assert host.run("unshare", "--mount", "sh", "-e", "-c", script) == "eth0\n4200\n"


def test_counters_sum_over_programs(host, programs):
    for _ in range(2):
        host.run(programs / "habits", "write")
    counters = host.counters()
    assert host.received("rx_rc_write_last_packets", 20)
    words = int(host.run("cat", f"{SYS}/ports/1/counters/port_xmit_data"))
    assert words == counters["tx_bytes"] // 4 > 20 * 65536 // 4


def test_counters_survive_a_program_that_has_no_room_to_write_them(host):
    with host.start("rping", "-s") as server:
        host.await_cm_listener(server)
        with host.start("rping", "-c", "-a", host.address) as client:
            wait_until(lambda: host.counters()["tx_packets"] > 0, client.__str__)
            for process in server, client:
                run("prlimit", "--pid", process.pid, "--fsize=1000")
            # Each tries four times a second.
            time.sleep(0.6)
    assert host.counters()["tx_packets"] > 0


def test_the_ids_of_a_killed_program_leave_the_counters(host):
    def levels():
        counters = host.counters()
        return counters["cm_ids"], counters["cm_listeners"]

    with host.start("rping", "-s", "-p", 7000) as first:
        with host.start("rping", "-s", "-p", 7001) as second:
            wait_until(lambda: levels() == (2, 2), second.__str__)
            for server, left in (first, 1), (second, 0):
                server.signal(signal.SIGKILL)
                server.wait()
                assert levels() == (left, left)
    assert not list(host.runtime_dir.glob("*/*/levels/*"))


def test_libcs_own_searches_find_it(host, programs):
    assert host.run(programs / "searches").splitlines() == [
        f"glob {SYS}/ports/1/state",
        f"nftw {SYS} uroce0",
        "openat uroce0",
        f"realpath {PLATFORM}",
        "realpath /sys/class",
    ]


@pytest.mark.parametrize("folder, added", [
    ("/sys/class", {"infiniband", "infiniband_verbs"}),
    ("/dev", {"infiniband"}),
    ("/sys/class/net", set()),
])
def test_a_listing_has_the_real_entries_and_ours_once(host, folder, added):
    listing = f"import os; print(*os.listdir('{folder}')); print(*os.listdir('{folder}'))"
    wanted = sorted({*host.namespace.run("ls", "-A", folder).split(), *added})
    lines = host.run(sys.executable, "-c", listing).splitlines()
    assert [sorted(line.split()) for line in lines] == [wanted, wanted]


def test_relative_and_untidy_paths_find_it(host):
    assert host.run("sh", "-c", "cd /sys/class; cat infiniband/uroce0/node_type") == "1: CA\n"
    assert host.run("cat", "/sys//class/./infiniband_verbs/uverbs0/ibdev") == "uroce0\n"
    assert host.run("readlink", "-f", f"{SYS}/device") == PLATFORM + "\n"
    assert SYS in host.run("find", "/sys/class", "-maxdepth", 2, "-name", "uroce*").split()


def test_the_standard_counters_are_there(host):
    names = {"port_rcv_errors", "link_downed", "port_xmit_discards", "symbol_error"}
    assert names <= set(host.run("ls", f"{SYS}/ports/1/counters").split())


def test_rdma_shows_the_device_and_its_link(host):
    (link,) = json.loads(host.run("rdma", "--json", "link"))
    facts = [link[name] for name in ("ifname", "port", "state", "physical_state", "netdev")]
    assert facts == ["uroce0", 1, "ACTIVE", "LINK_UP", "eth0"]
    (device,) = json.loads(host.run("rdma", "--json", "dev", "show", "uroce0"))
    assert device["node_guid"] == host.run("cat", f"{SYS}/node_guid").strip()
    with host.start("rdma", "link", "delete", "uroce0") as refused:
        assert "not supported" in refused.fail()


def test_ibstat_has_no_blank_field(host):
    lines = [line.strip() for line in host.run("ibstat").splitlines()]
    assert "State: Active" in lines
    assert [line for line in lines if line.endswith(":")] == ["Port 1:"]


def test_lstopo_shows_it(host):
    assert 'OpenFabrics "uroce0"' in host.run("lstopo-no-graphics")


def test_a_program_whose_environment_was_cleared_is_told(host):
    with host.start("sh", "-c", "env -i true; env -i ibv_devices") as job:
        job.wait()
        told = [line for line in job.stderr.splitlines() if line.startswith("uroce: ")]
        assert len(told) == 1
        assert "ibv_devices will not see uroce0: its environment has lost LD_PRELOAD" in told[0]


@pytest.mark.parametrize("wrapper", [[], ["env"]])
@pytest.mark.parametrize("program", ["static-verbs", "wholly-static-verbs"])
def test_a_program_with_a_static_libibverbs_is_told(host, programs, wrapper, program):
    with host.start(*wrapper, programs / program) as job:
        job.wait()
        assert job.stderr.count("it has libibverbs linked in statically") == 1


def test_a_set_user_id_program_is_told(host, tmp_path):
    program = shutil.copy(shutil.which("ibv_devices"), tmp_path)
    shutil.chown(program, "nobody")
    run("chmod", "u+s", program)
    with host.start(program) as job:
        job.wait()
        assert "will not see uroce0: it is set-user-id" in job.stderr
