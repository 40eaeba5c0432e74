"""Programs that a test starts: every wait is bounded, and none outlives the test."""

import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import IO, Self

# Generous, for a loaded machine. Only a failing test waits this long.
TIMEOUT = 30.0

# Where it is built with MPI, it takes a standard input that is no terminal for mpirun's.
UCX_PERFTEST = ["sh", "-c", 'exec ucx_perftest "$@" </dev/ptmx', "sh"]


def wait_until(
    holds: Callable[[], object], describe: Callable[[], str], timeout: float = TIMEOUT
) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(describe())
        time.sleep(0.01)


def _read(file: IO[bytes]) -> str:
    # Opened afresh, as the program shares this file's offset.
    with open(f"/proc/self/fd/{file.fileno()}", errors="replace") as text:
        return text.read()


class Process:
    """A running program, killed on leaving a `with`. Its output can be read at any time."""

    def __init__(self, *command: object) -> None:
        self.command = [str(word) for word in command]
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        self._child = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *self.command],
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.wait()
        self._stdout.close()
        self._stderr.close()

    def __str__(self) -> str:
        status = self._child.poll()
        return f"{shlex.join(self.command)}\nstatus: {status}\n{self.stdout}{self.stderr}"

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def stdout(self) -> str:
        return _read(self._stdout)

    @property
    def stderr(self) -> str:
        return _read(self._stderr)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_for(self, text: str, timeout: float = TIMEOUT) -> None:
        """Waits until the program has printed `text` on either stream."""

        def printed() -> bool:
            return text in self.stdout or text in self.stderr

        wait_until(lambda: printed() or not self.running, lambda: f"no {text!r}: {self}", timeout)
        assert printed(), f"no {text!r}: {self}"

    def signal(self, number: int = signal.SIGINT) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        wait_until(lambda: not self.running, lambda: f"still running: {self}", timeout)
        return self._child.returncode

    def succeed(self, timeout: float = TIMEOUT) -> str:
        """Waits for status 0, and returns the standard output."""
        assert self.wait(timeout) == 0, str(self)
        return self.stdout

    def fail(self, timeout: float = TIMEOUT) -> str:
        """Waits for a failure that is not a crash, and returns the standard error."""
        assert self.wait(timeout) > 0, str(self)
        return self.stderr


def run(*command: object) -> str:
    """Runs a program that must succeed, and returns its standard output."""
    with Process(*command) as process:
        return process.succeed()
