"""The UDP port on loopback, with the receive buffer that most kernels allow an ordinary user."""

import ipaddress
import json
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import stock
from cases import BANDWIDTH, LATENCY, RATE, Case, Goal, Group, Metric, figure
from ends import FIGURES, Testpmd
from links import AF_PACKET
from runner import Runner, scratch_folder
from speed import warmed
from stock import Program, free_port, launcher, listens_by_tcp, pinned

# net.core.rmem_max before Linux 6.18.
STOCK_BUFFER = 212_992
# All of 127/8 is local. These two are this run's own.
TARGET, INITIATOR = (str(ipaddress.ip_address("127.1.0.0") + 2 * os.getpid() + n) for n in (0, 1))


def on_udp(address: str) -> list[str]:
    return ["--udp", address, "--udp-buffer", str(STOCK_BUFFER)]


def run_pair(runner: Runner, program: str, target: list[str], initiator: list[str]) -> Any:
    """The initiator's report."""
    path = str(runner.build / program)
    with scratch_folder() as folder, pinned(runner.cores[0], [path, *target], folder) as serving:
        serving.await_listening()
        with pinned(runner.cores[1], [path, *initiator], folder) as asking:
            report = json.loads(asking.output(runner.seconds))
        serving.output(0)
    return report


@dataclass(frozen=True)
class UdpTestpmd:
    metric: Metric
    traffic: str

    def __call__(self, runner: Runner) -> float:
        job = f"--peer {TARGET} --json --no-check --duration {runner.seconds} {self.traffic}"
        report = run_pair(runner, "app/testpmd/uroce-testpmd", on_udp(TARGET),
                          [*on_udp(INITIATOR), *job.split()])
        logging.info({name: n for name, n in report["counters"]["initiator"].items() if n})
        return FIGURES[self.metric](report["runs"][-1])


@dataclass(frozen=True)
class UdpLimit:
    path_mtu: int

    def __call__(self, runner: Runner) -> float:
        job = [str(word) for word in (self.path_mtu, runner.seconds, STOCK_BUFFER)]
        report = run_pair(runner, "test/bench/bench-udp-limit", ["sink", TARGET, INITIATOR, *job],
                          ["stream", INITIATOR, TARGET, *job])
        return FIGURES[BANDWIDTH](report["runs"][0])


@dataclass(frozen=True)
class UnderUdp:
    program: Program

    def __call__(self, runner: Runner) -> float:
        with scratch_folder() as folder:
            server, client = ([*launcher(runner, folder), *on_udp(address)]
                              for address in (TARGET, INITIATOR))
            return self.program.between(runner, folder, server, client)


def kernel_tcp(runner: Runner) -> float:
    """One stream of qperf, which runs for whole seconds."""
    port = free_port()
    seconds = max(1, round(runner.seconds))
    asking = f"qperf 127.0.0.1 -lp {port} -t {seconds} -uu -e 6 -m 64K tcp_bw".split()
    with (scratch_folder() as folder,
          pinned(runner.cores[0], ["qperf", "-lp", str(port)], folder) as server):
        server.await_start(lambda: listens_by_tcp(port))
        with pinned(runner.cores[1], asking, folder) as client:
            return float(client.output(seconds).split("=")[1].split()[0]) * 8e-9


def idle_share(runner: Runner) -> float:
    """The share of a core that all threads of a waiting server take."""
    def seconds_run(pid: int) -> float:
        tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    with scratch_folder() as folder:
        words = [*launcher(runner, folder), *on_udp(TARGET), "stdbuf", "-oL", "rping", "-s", "-d"]
        with pinned(runner.cores[0], words, folder) as server:
            server.await_start(lambda: "rdma_listen" in server.log.with_suffix(".out").read_text())
            time.sleep(0.2)
            before, start = seconds_run(server.process.pid), time.monotonic()
            time.sleep(max(runner.seconds, 1))
            return 100 * (seconds_run(server.process.pid) - before) / (time.monotonic() - start)


def bulk(path_mtu: int) -> UdpTestpmd:
    return UdpTestpmd(BANDWIDTH, f"--op write {warmed(65536)} --path-mtu {path_mtu}")


def beside_packet_port(name: str, metric: Metric, traffic: str) -> Case:
    """--iface is an AF_PACKET port. It needs Ethernet, so its side runs on a veth."""
    return Case(name, metric, UdpTestpmd(metric, traffic), Testpmd(metric, traffic, AF_PACKET))


ON_SOCKETS = Group("udp", "link limit", [
    Case("udp-64k", BANDWIDTH, bulk(4096), UdpLimit(4096), Goal(0.9)),
    Case("udp-64k-mtu1024", BANDWIDTH, bulk(1024), UdpLimit(1024), Goal(0.9)),
    Case("udp-idle", Metric("% of a core", lower_is_better=True), idle_share, goal=figure(1)),
])

BESIDE_TCP = Group("udp-tcp", "TCP", [
    Case("udp-64k-tcp", BANDWIDTH, bulk(4096), kernel_tcp, Goal(0.8)),
    Case("udp-64k-mtu1024-tcp", BANDWIDTH, bulk(1024), kernel_tcp, Goal(0.8)),
    Case("udp-stock-64-ucx", RATE, UnderUdp(stock.perftest("ib_write_bw -s 64 -N", 3_000_000, 4)),
         stock.UCX_TCP_RATE.on_host, Goal(10)),
    Case("udp-stock-latency-ucx", LATENCY, UnderUdp(stock.perftest("ib_send_lat -s 8", 100_000, 4)),
         stock.UCX_TCP_LATENCY.on_host, Goal(1)),
], rounds=3)

BESIDE_INTERFACE = Group("udp-iface", "AF_PACKET", [
    beside_packet_port("udp-64k-iface", BANDWIDTH, f"--op write {warmed(65536)}"),
    beside_packet_port("udp-64-iface", RATE, f"--op write {warmed(64)}"),
    beside_packet_port("udp-16-qps-iface", RATE, f"--op write {warmed(64)} --qps 16 --batch 1"),
    beside_packet_port("udp-latency-iface", LATENCY, "--ping-pong --size 8"),
], rounds=3)
