"""Stock perftest through the rings between processes: within a host, and through uroced."""

import copy
import os
from dataclasses import dataclass

from cases import BANDWIDTH, LATENCY, RATE, Case, Goal, Group, Metric
from ends import eal_options
from links import INITIATOR, MEMIF, TARGET, Port
from runner import Runner, scratch_folder
from stock import (BULK, GIGABITS_PER_MEBIBYTE, PING_PONG, Program, bulk, launcher, listed, pinned,
                   ucx)


def port_options(core: int, port: Port, address: str) -> list[str]:
    return ["--eal", " ".join(eal_options(core, port)), "--ip", f"{address}/24",
            "--mtu", str(MEMIF.mtu)]


@dataclass(frozen=True)
class ThroughDaemon:
    """The initiator is a client of uroced, and the target has its port to itself. The daemon has a
    third core if there is one, and otherwise shares the initiator's."""
    program: Program

    def __call__(self, runner: Runner) -> float:
        far, near = runner.cores
        third = min(os.sched_getaffinity(0) - {far, near}, default=near)
        with scratch_folder() as folder, MEMIF.lay(folder) as ports:
            words = [*self.program.words(runner), "-R"]
            serving = [*launcher(runner, folder), *port_options(far, ports[0], TARGET), *words]
            forwarding = [str(runner.build / "app/uroced/uroced"), "--runtime-dir", str(folder),
                          *port_options(third, ports[1], INITIATOR)]
            with pinned(far, serving, folder) as server:
                server.await_start((folder / "memif").exists)
                with pinned(third, forwarding, folder) as daemon:
                    daemon.await_start(lambda: "serving" in daemon.log.read_text())
                    asking = [*launcher(runner, folder), *words, TARGET]
                    with pinned(near, asking, folder) as client:
                        output = client.output(runner.seconds)
                    server.output(0)
        return self.program.read(output)


def on_one_core(name: str, metric: Metric, program: Program) -> Case:
    def run(runner: Runner) -> float:
        confined = copy.copy(runner)
        confined.cores = (runner.cores[0], runner.cores[0])
        return program.on_shared_device(confined)

    return Case(name, metric, run, program.on_shared_device)


BESIDE_SHARED_MEMORY = Group("processes", "UCX over shared memory", [
    Case("shm-64k", BANDWIDTH, BULK.on_shared_device,
         ucx("sm", "tag_bw -s 65536", 200_000, 5, GIGABITS_PER_MEBIBYTE).on_host, Goal(1.2)),
    Case("shm-64", RATE, listed("write").on_shared_device,
         ucx("sm", "tag_bw -s 64", 10_000_000, column=7, scale=1e-6).on_host, Goal(0.6)),
    Case("shm-latency", LATENCY, PING_PONG.on_shared_device,
         ucx("sm", "tag_lat -s 8", 2_000_000, column=1).on_host, Goal(3)),
], rounds=3)

ON_ONE_CORE = Group("one-core", "a core each", [
    *(on_one_core(f"one-core-{op}-64k", BANDWIDTH, bulk(op)) for op in ("write", "send", "read")),
    on_one_core("one-core-64", RATE, listed("write")),
    on_one_core("one-core-latency", LATENCY, PING_PONG),
], rounds=3)

THROUGH_DAEMON = Group("daemon", "direct mode", [
    Case("uroced-64k", BANDWIDTH, ThroughDaemon(BULK), BULK.on_memif, Goal(0.7)),
], rounds=3)
