"""Runs the programs of a measurement, each on a core of its own."""

import logging
import multiprocessing
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

# How long a program may take to start and to stop.
TIMEOUT_SECONDS = 20

Thing = TypeVar("Thing")


class RunFailed(Exception):
    pass


class Skipped(Exception):
    """This machine, or this user, cannot run the case."""


class End:
    """A running program, whose stderr is kept for the day it fails."""

    def __init__(self, command: list[str], log: Path) -> None:
        logging.info(" ".join(command))
        self.command = command
        self.log = log
        self.peak_bytes = 0
        self._output = log.with_suffix(".out")
        with log.open("w") as errors, self._output.open("w") as output:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                            stderr=errors)

    def failure(self, what: str) -> RunFailed:
        words = self._output.read_text() + self.log.read_text()
        return RunFailed(f"{' '.join(self.command)}\n{what}:\n{words}")

    def await_start(self, has_started: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not has_started():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(0.005)

    def await_listening(self) -> None:
        self.await_start(lambda: "listening" in self.log.read_text())

    def output(self, seconds: float) -> str:
        """Waits without polling, which would take time from the cores that are measured."""
        with open(os.pidfd_open(self.process.pid)) as ending:
            if not select.select([ending], [], [], seconds + TIMEOUT_SECONDS)[0]:
                raise self.failure("did not end")
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.peak_bytes = usage.ru_maxrss * 1024
        if self.process.returncode != 0:
            raise self.failure(f"ended with status {self.process.returncode}")
        return self._output.read_text()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="uroce-bench-") as name:
        yield Path(name)


@contextmanager
def running(command: list[str], log: Path) -> Iterator[End]:
    end = End(command, log)
    with end.process:
        try:
            yield end
        finally:
            end.process.kill()


def spin(core: int, policy: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.sched_setaffinity(0, {core})
    os.sched_setscheduler(0, policy, os.sched_param(0))
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive():
        pass


@contextmanager
def kept_busy(cores: tuple[int, int], policy: int = os.SCHED_OTHER) -> Iterator[None]:
    spinners = [multiprocessing.Process(target=spin, args=(core, policy), daemon=True)
                for core in cores]
    for spinner in spinners:
        spinner.start()
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


def kept_awake(cores: tuple[int, int]) -> AbstractContextManager[None]:
    """Fills the cores' idle time. A host moves virtual cores that go idle, and how near it puts
    them changes the link's speed severalfold: the two runs of a pair would not compare."""
    return kept_busy(cores, os.SCHED_IDLE)


class Runner:
    """What every run is given. `cleanup` closes after the last run of a group."""

    def __init__(self, build: Path, cores: tuple[int, int], seconds: float,
                 cleanup: ExitStack) -> None:
        self.build = build
        # The target's, and the initiator's.
        self.cores = cores
        self.seconds = seconds
        self._cleanup = cleanup
        self._kept: dict[object, Any] = {}

    def keep(self, make: Callable[["Runner"], AbstractContextManager[Thing]]) -> Thing:
        """Makes something slow, such as a guest, once for the whole group."""
        if make not in self._kept:
            self._kept[make] = self._cleanup.enter_context(make(self))
        return cast(Thing, self._kept[make])
