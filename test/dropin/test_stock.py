"""rdma-core's pingpongs and perftest, as Debian builds them."""

import pytest

from hosts import converse

PORT = 18515
ROUNDS = 50


def both_ends(server, client, *command):
    return converse(server, command, client, [*command, server.address], PORT)


def assert_clean(counters):
    assert counters["rx_icrc_errors"] == counters["req_cqe_error"] == 0


@pytest.mark.parametrize("gid", [0, 1])
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_pingpong(host, kind, gid):
    command = [f"ibv_{kind}_pingpong", "-g", gid, "-n", ROUNDS, "-s", 1000, "-c"]
    outputs = both_ends(host, host, *command)
    assert not any("invalid data" in output for output in outputs)
    transport = "rc" if kind == "srq" else kind
    counters = host.counters()
    assert counters[f"rx_{transport}_send_only_packets"] >= 2 * ROUNDS
    assert_clean(counters)


def test_xsrq_pingpong(iface_hosts):
    """Both ends open one file as their XRC domain, so each needs a device of its own."""
    both_ends(*iface_hosts, "ibv_xsrq_pingpong", "-g", 1, "-n", ROUNDS, "-s", 1000)
    for host in iface_hosts:
        counters = host.counters()
        assert counters["rx_xrc_send_only_packets"] >= ROUNDS
        assert_clean(counters)


@pytest.mark.parametrize("options", ["-e", "-N", "-o", "-t", "-j"])
def test_rc_pingpong_with_events_and_extensions(host, options):
    outputs = both_ends(host, host, "ibv_rc_pingpong", "-g", 1, "-n", ROUNDS, "-c", options)
    assert not any("invalid data" in output for output in outputs)
    assert host.counters()["rx_rc_send_last_packets"] >= 2 * ROUNDS


REQUESTS = {"send": "send_only", "write": "write_only", "read": "read", "atomic": "fetch_add"}
TOOLS = [f"{operation}_{measure}" for operation in REQUESTS for measure in ("bw", "lat")]

PERFTEST = [
    *((tool, "") for tool in TOOLS),
    *((tool, "-x 1 -e") for tool in ("send_bw", "send_lat", "read_bw", "read_lat", "atomic_lat")),
    *((f"{operation}_bw", "-x 1 -q 4") for operation in REQUESTS),
    *((f"{operation}_bw", "-x 1 -b") for operation in REQUESTS),
    *((tool, "-x 1 -c UC") for tool in ("send_bw", "send_lat", "write_bw", "write_lat")),
    *((tool, "-x 1 -c UD") for tool in ("send_bw", "send_lat")),
    ("write_bw", "-x 1 -c XRC"),
    ("send_bw", "-x 1 --use-srq"),
]


def requests_received(counters, tool, options):
    transport = options.partition("-c ")[2].lower() or "rc"
    name = f"rx_{transport}_{REQUESTS[tool.split('_')[0]]}"
    return sum(counters[key] for key in counters if key.startswith(name) and "packets" in key)


@pytest.mark.parametrize("tool, options", PERFTEST)
def test_perftest(host, tool, options):
    size = [] if tool.startswith("atomic") else ["-s", 512]
    _, report = both_ends(host, host, f"ib_{tool}", "-F", "-n", ROUNDS, *size, *options.split())
    assert "#iterations" in report
    counters = host.counters()
    assert requests_received(counters, tool, options) >= ROUNDS
    assert_clean(counters)


@pytest.mark.parametrize("tool", ["write_bw", "read_lat"])
def test_perftest_at_all_sizes(host, tool):
    _, report = both_ends(host, host, f"ib_{tool}", "-F", "-a", "-n", 5)
    assert " 8388608 " in report
    assert host.counters()["rx_bytes"] > 5 * 2 * 8388608


@pytest.mark.parametrize(
    "command", ["ibv_rc_pingpong -c -g 1", "ib_write_lat -F -x 1", "ib_read_bw -F"]
)
def test_direct_mode_on_an_interface(iface_hosts, command):
    server, client = iface_hosts
    outputs = both_ends(server, client, *command.split(), "-n", ROUNDS)
    assert not any("invalid data" in output for output in outputs)
    assert server.counters()["rx_packets"] >= ROUNDS <= client.counters()["rx_packets"]
