"""The cases for a device inside an application. Each side of a ratio is one bench-embedded."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import RATE, Case, Goal, Group
from runner import Runner, running

MEMIF = "--vdev=net_memif{0},role={1},socket={{folder}}/memif,rsize=8"
JOINED_PORTS = f"{MEMIF.format(0, 'server')} {MEMIF.format(1, 'client')}"
SILENT_PORT = "--vdev=net_null0,no-rx=1"


@dataclass(frozen=True)
class Job:
    name: str
    ports: str
    cores: int = 1

    def __call__(self, runner: Runner) -> float:
        lcores = ",".join(f"{lcore}@{core}" for lcore, core in enumerate(runner.cores[:self.cores]))
        with tempfile.TemporaryDirectory(prefix="uroce-bench-") as folder:
            command = [str(runner.build / "test/bench/bench-embedded"), f"--lcores={lcores}",
                       "--no-pci", "--no-huge", "--no-shconf", "--no-telemetry", "-m", "128",
                       *(word.format(folder=folder) for word in self.ports.split()),
                       "--", self.name, str(runner.seconds)]
            with running(command, Path(folder) / "log") as program:
                return float(program.output(runner.seconds)) / 1e6


IN_APPLICATION = Group("embedded", "the same loop without uroce, or one engine", [
    Case("filter", RATE, Job("filter", JOINED_PORTS), Job("forward", JOINED_PORTS), Goal(0.9)),
    Case("two-engines", RATE, Job("engines", SILENT_PORT, cores=2), Job("engines", SILENT_PORT),
         Goal(1.8)),
], rounds=9)
