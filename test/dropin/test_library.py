"""The library under the program: its exports, how it is found, and the files that it shows."""

import re
import shutil
import signal
import sys
import time

import pytest

from hosts import SYS
from process import run, wait_until

LEFT_TO_LIBIBVERBS = re.compile(
    # These take no object.
    r"ibv_\w+_str|\w*rate\w*|ibv_copy_\w+|\w+sysfs\w+|ibv_do(nt)?fork_range"
    # These take an object that only a verb which we refuse can make.
    r"|ibv_dealloc_dmah|ibv_(destroy|read|set|inc)(_err)?_comp_cntr"
)


def exports(library):
    """Each function's default version, which is "" if it has none."""
    lines = [line.split() for line in run("nm", "-D", "--defined-only", library).splitlines()]
    names = [name.partition("@@") for _, kind, name in lines if kind != "A"]
    return {name: version for name, _, version in names if "@" not in name}


@pytest.fixture
def libraries(host):
    systems = re.search(r"=> (\S+/libibverbs\S+)", run("ldd", shutil.which("ibv_devinfo")))[1]
    return host.run("printenv", "LD_PRELOAD").strip(), systems


def test_every_public_verb_is_ours_with_its_version(libraries):
    ours, systems = map(exports, libraries)
    public = {
        name: version
        for name, version in systems.items()
        if "PRIVATE" not in version and not LEFT_TO_LIBIBVERBS.fullmatch(name)
    }
    assert len(public) >= 58
    assert {name: ours.get(name) for name in public} == public
    assert "ibv_query_gid_type" in ours


def test_all_else_that_we_export_is_libcs(libraries):
    libc = re.search(r"=> (\S+/libc\.so\.6)", run("ldd", libraries[0]))[1]
    known = {line.split()[-1].partition("@")[0] for line in run("nm", "-D", libc).splitlines()}
    assert {name for name in exports(libraries[0]) if "ibv_" not in name} <= known


def test_it_needs_no_dpdk_and_no_cxx_runtime(libraries):
    assert not re.search(r"\brte_", run("nm", libraries[0]))
    assert not re.search(r"librte|libstdc", run("ldd", libraries[0]))


LOAD = """
import ctypes, sys
libc, verbs = ctypes.CDLL(None), ctypes.CDLL(sys.argv[1])
libc.dlvsym.restype = ctypes.c_void_p
def verb(name, result, argument):
    address = libc.dlvsym(ctypes.c_void_p(verbs._handle), name, b"IBVERBS_1.1")
    return ctypes.CFUNCTYPE(result, argument)(address)
device = verb(b"ibv_get_device_list", ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)(None)[0]
print(verb(b"ibv_get_device_name", ctypes.c_char_p, ctypes.c_void_p)(device).decode())
print(verb(b"ibv_wc_status_str", ctypes.c_char_p, ctypes.c_int)(0).decode())
print("librte" in open("/proc/self/maps").read())
print(bool(verb(b"ibv_open_device", ctypes.c_void_p, ctypes.c_void_p)(device)))
print("librte" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize("name", ["libibverbs.so", "libibverbs.so.1", "{path}"])
def test_dlopen_finds_it(host, libraries, name):
    lines = host.run(sys.executable, "-c", LOAD, name.format(path=libraries[1])).split()
    assert lines == ["uroce0", "success", "False", "True", "False"]


def test_direct_mode_loads_dpdk_only_when_the_device_opens(iface_hosts):
    lines = iface_hosts[0].run(sys.executable, "-c", LOAD, "libibverbs.so.1").split()
    assert lines == ["uroce0", "success", "False", "True", "True"]


def test_devinfo_describes_an_active_ethernet_port(host):
    description = " ".join(host.run("ibv_devinfo", "-v").split())
    for fact in "hca_id: uroce0", "state: PORT_ACTIVE", "link_layer: Ethernet":
        assert fact in description
    gids = r"GID\[ 0\]: fe80::\S+, RoCE v2 GID\[ 1\]: ::ffff:192.0.2.1, RoCE v2"
    assert re.search(gids, description)
    assert host.run("cat", f"{SYS}/node_guid").strip() in description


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
    assert f"{SYS}/ports/1/hw_counters/tx_packets" in host.run("find", SYS).split()
    listing = host.run("ls", "-l", "/dev/infiniband").splitlines()[1:]
    assert [(line[0], line.split()[-1]) for line in listing] == [
        ("c", "rdma_cm"),
        ("c", "uverbs-uroce0"),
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
