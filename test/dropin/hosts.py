"""Hosts on which programs run under uroce-run: each a network namespace with its own device."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netns import Namespace
from process import TIMEOUT, Process, run, wait_until

SYS = "/sys/class/infiniband/uroce0"


class Host:
    """`options` are uroce-run's. With none, its programs share a device."""

    def __init__(
        self, build: Path, namespace: Namespace, folder: Path, address: str, *options: object
    ) -> None:
        self.build = build
        self.namespace = namespace
        self.runtime_dir = folder
        self.address = address
        self.launcher: list[object] = [build / "app/run/uroce-run", "--runtime-dir", folder]
        self.options = options

    def start(self, *command: object) -> Process:
        return Process(*self.namespace.enter, *self.launcher, *self.options, *command)

    def run(self, *command: object, timeout: float = TIMEOUT) -> str:
        """Runs a program that must succeed, and returns its standard output."""
        with self.start(*command) as process:
            return process.succeed(timeout)

    @contextmanager
    def daemon(self, *options: object) -> Iterator[Process]:
        """uroced, on eth0 unless the options say otherwise."""
        command = [self.build / "app/uroced/uroced", "--runtime-dir", self.runtime_dir]
        with Process(*self.namespace.enter, *command, *(options or ["--iface", "eth0"])) as daemon:
            daemon.wait_for("serving")
            yield daemon

    def listed(self, process: Process) -> dict[str, Any]:
        """What --list says of a process; empty if it has no device open."""
        everybody = json.loads(run(*self.launcher, "--list", "--json"))["processes"]
        return next((one for one in everybody if one["pid"] == process.pid), {})

    def await_traffic(self, process: Process, packets: int = 1000) -> None:
        """Waits until the process has received that many more packets."""

        def received() -> int:
            assert process.running, str(process)
            return int(self.listed(process).get("counters", {}).get("rx_packets", 0))

        wanted = received() + packets
        wait_until(lambda: received() >= wanted, process.__str__)

    def await_cm_listener(self, server: Process) -> None:
        def listeners() -> int:
            return int(self.listed(server).get("counters", {}).get("cm_listeners", 0))

        wait_until(lambda: listeners() or not server.running, server.__str__)

    def counters(self) -> dict[str, int]:
        """Summed over all the programs that have run here."""
        lines = self.run("grep", "-r", ".", f"{SYS}/ports/1/hw_counters").splitlines()
        return {Path(name).name: int(value) for name, value in (line.split(":") for line in lines)}

    def received(self, counter: str, packets: int) -> bool:
        """Whether just that many came, apart from those sent again when an ACK was late."""
        counters = self.counters()
        return 0 <= counters[counter] - packets <= counters["duplicate_request"]

    def listens(self, port: int) -> bool:
        """Whether anything here listens on that TCP port."""
        return bool(self.namespace.run("ss", "-Htln", f"sport = {port}"))


def await_pings(process: Process) -> None:
    """rping -d prints a few lines for each."""

    def printed() -> int:
        assert process.running, str(process)
        return os.stat(f"/proc/{process.pid}/fd/1").st_size

    wanted = printed() + 4000
    wait_until(lambda: printed() >= wanted, process.__str__)


def converse(
    server_host: Host,
    server: Sequence[object],
    client_host: Host,
    client: Sequence[object],
    port: int,
) -> tuple[str, str]:
    """Runs a server, and its client once it listens on a TCP port. Returns what each printed."""
    with server_host.start(*server) as serving:
        wait_until(lambda: server_host.listens(port) or not serving.running, serving.__str__)
        with client_host.start(*client) as asking:
            assert asking.wait(2 * TIMEOUT) == 0, f"{asking}\n{serving}"
            return serving.succeed(), asking.stdout
