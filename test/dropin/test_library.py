"""The library under the program: its exports, and how it is found."""

import re
import shutil
import sys

import pytest

from hosts import SYS
from process import run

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


def test_all_else_that_we_export_is_libcs_or_rpoll(libraries):
    libc = re.search(r"=> (\S+/libc\.so\.6)", run("ldd", libraries[0]))[1]
    known = {line.split()[-1].partition("@")[0] for line in run("nm", "-D", libc).splitlines()}
    assert {name for name in exports(libraries[0]) if "ibv_" not in name} - known == {"rpoll"}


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


LOAD_DEEPLY = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.dlopen.restype = libc.dlsym.restype = ctypes.c_void_p
plugin = libc.dlopen(sys.argv[1].encode(), os.RTLD_LAZY | os.RTLD_DEEPBIND)
ctypes.CFUNCTYPE(None)(libc.dlsym(ctypes.c_void_p(plugin), b"describe"))()
"""


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_a_deeply_bound_library_gets_the_device_and_keeps_its_own_symbols(host, programs, binding):
    plugin = programs / f"libplugin-{binding}.so"
    assert host.run(sys.executable, "-c", LOAD_DEEPLY, plugin) == "1 1 1 own\n"


LOAD_AND_UNLOAD = """
import _ctypes, os, signal, sys
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
thread_state = lambda: (os.sched_getaffinity(0), signal.pthread_sigmask(signal.SIG_BLOCK, []))
before = thread_state()
plugin = _ctypes.dlopen(sys.argv[1])
assert thread_state() == before
assert os.listdir("/sys/class/infiniband") == ["uroce0"]
_ctypes.dlclose(plugin)
"""


@pytest.mark.parametrize("options", [[], ["--iface", "eth0"]], ids=["shared", "direct"])
def test_a_library_can_use_the_device_while_it_is_loaded_and_unloaded(host, programs, options):
    plugin = programs / "libearly-plugin.so"
    assert host.run(*options, sys.executable, "-c", LOAD_AND_UNLOAD, plugin) == "opened\nclosed\n"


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
