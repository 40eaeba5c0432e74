"""Runs the two ends of a link, each in a process on a core of its own."""

import json
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cases import Case, Link, Metric

# How long a program may take to start and to stop.
PATIENCE_SECONDS = 20


class RunFailed(Exception):
    pass


class End:
    """A running program, whose stderr is kept for the day it fails."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.command = command
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL,
                                            stdout=subprocess.PIPE, stderr=errors, text=True)

    def failure(self, what: str) -> RunFailed:
        return RunFailed(f"{' '.join(self.command)}\n{what}:\n{self.log.read_text()}")

    def await_listening(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "listening" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(0.005)

    def output(self, seconds: float) -> str:
        try:
            output, _ = self.process.communicate(timeout=seconds + PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure("did not end") from None
        if self.process.returncode != 0:
            raise self.failure(f"ended with status {self.process.returncode}")
        return output


@contextmanager
def running(command: list[str], log: Path) -> Iterator[End]:
    end = End(command, log)
    with end.process:
        try:
            yield end
        finally:
            end.process.kill()


def spin(core: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.sched_setaffinity(0, {core})
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive():
        pass


@contextmanager
def kept_awake(cores: tuple[int, int]) -> Iterator[None]:
    """Fills the cores' idle time. A host moves virtual cores that go idle, and how near it puts
    them changes the link's speed severalfold: the two runs of a pair would not compare."""
    spinners = [multiprocessing.Process(target=spin, args=(core,), daemon=True) for core in cores]
    for spinner in spinners:
        spinner.start()
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


@dataclass(frozen=True)
class Runner:
    build: Path
    link: Link
    cores: tuple[int, int]
    seconds: float

    def limit(self, case: Case) -> float:
        job = f"{case.limit.size} {self.seconds}"
        return self._measure("test/bench/bench-link-limit", case.metric,
                             f"{case.limit.target} {job}", f"{case.limit.initiator} {job}")

    def uroce(self, case: Case) -> float:
        return self._measure(
            "app/testpmd/uroce-testpmd", case.metric,
            f"--ip 192.0.2.1/24 --mtu {self.link.mtu}",
            f"--ip 192.0.2.2/24 --mtu {self.link.mtu} --peer 192.0.2.1 --no-check --json "
            f"--duration {self.seconds} {case.options}")

    def _measure(self, program: str, metric: Metric, target_options: str,
                 initiator_options: str) -> float:
        with tempfile.TemporaryDirectory(prefix="uroce-bench-") as name:
            folder = Path(name)

            def command(core: int, port: str, options: str) -> list[str]:
                return [str(self.build / program), f"--lcores=0@{core}", "--no-pci", "--no-huge",
                        "--no-shconf", "--no-telemetry", "-m", "128",
                        *Link.arguments(port, folder), "--", *options.split()]

            with running(command(self.cores[0], self.link.target, target_options),
                         folder / "target.log") as target:
                target.await_listening()
                with running(command(self.cores[1], self.link.initiator, initiator_options),
                             folder / "initiator.log") as initiator:
                    result = json.loads(initiator.output(self.seconds))
                target.output(0)
        return metric.read(result["runs"][0])
