"""Debian's Ceph, with ms_type = async+rdma."""

import random
import re
from contextlib import ExitStack

import pytest

from ceph import Cluster

# From one byte to more than rados sends in one request.
OBJECTS = {f"object-{size}": random.Random(size).randbytes(size) for size in (1, 16385, 5_000_001)}
TOTAL = sum(map(len, OBJECTS.values()))
BY_RDMA_CM = {"ms_async_rdma_cm": "true", "ms_async_rdma_type": "iwarp"}


@pytest.fixture
def start_cluster(tmp_path):
    with ExitStack() as cleanup:
        yield lambda hosts, **choices: Cluster(cleanup, hosts, tmp_path, **choices)


def write_and_read_back(cluster):
    for name, content in OBJECTS.items():
        cluster.put(name, content)
    assert [name for name, content in OBJECTS.items() if cluster.get(name) != content] == []


def test_objects_come_back_through_faults(host, start_cluster):
    write_and_read_back(start_cluster([host], options=["--loss", "1%", "--reorder", "1%"]))
    counters = host.counters()
    # To the primary OSD, to the replica, and back to the client.
    assert counters["rx_bytes"] > 3 * TOTAL
    assert counters["impair_lost"] > 0
    # TCP carries only the QP numbers of each connection.
    assert host.namespace.kernel_counters()["TcpOutSegs"] < TOTAL / 65536 * 20


def test_with_the_connection_manager_no_tcp_is_used(host, start_cluster):
    settings = {**BY_RDMA_CM, "ms_async_rdma_support_srq": "false"}
    write_and_read_back(start_cluster([host], settings=settings))
    assert host.counters()["rx_bytes"] > 3 * TOTAL
    assert host.namespace.kernel_counters()["TcpOutSegs"] == 0


def test_objects_are_replicated_to_another_host(daemon_hosts, start_cluster):
    write_and_read_back(start_cluster(daemon_hosts))
    assert daemon_hosts[1].counters()["rx_bytes"] > TOTAL


def test_the_cluster_recovers_when_the_qps_of_an_osd_fail(host, start_cluster):
    cluster = start_cluster([host])
    cluster.put("first", b"It connects the OSDs.")
    failed = 0
    for qp in host.listed(cluster.osds[0])["qps"]:
        with host.start("--fail-qp", qp["qpn"]) as command:
            # The OSD may have closed that connection since it was listed.
            if command.wait() != 0:
                assert re.search("there is no QP|no longer exists", command.stderr), str(command)
            failed += command.wait() == 0
    assert failed > 0
    write_and_read_back(cluster)
