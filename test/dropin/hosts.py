"""Hosts on which programs run under uroce-run: each a network namespace with its own device."""

from collections.abc import Sequence
from pathlib import Path

from netns import Namespace
from process import PATIENCE, Process, wait_until

SYS = "/sys/class/infiniband/uroce0"


class Host:
    """`options` are uroce-run's. With none, its programs share a device."""

    def __init__(
        self, build: Path, namespace: Namespace, folder: Path, address: str, *options: object
    ) -> None:
        self.namespace = namespace
        self.runtime_dir = folder
        self.address = address
        self.launcher = [build / "app/run/uroce-run", "--runtime-dir", folder, *options]

    def start(self, *command: object) -> Process:
        return Process(*self.namespace.enter, *self.launcher, *command)

    def run(self, *command: object, timeout: float = PATIENCE) -> str:
        """Runs a program that must succeed, and returns its standard output."""
        with self.start(*command) as process:
            return process.succeed(timeout)

    def counters(self) -> dict[str, int]:
        """Summed over all the programs that have run here."""
        lines = self.run("grep", "-r", ".", f"{SYS}/ports/1/hw_counters").splitlines()
        return {Path(name).name: int(value) for name, value in (line.split(":") for line in lines)}

    def listens(self, port: int) -> bool:
        """Whether anything here listens on that TCP port."""
        return bool(self.namespace.run("ss", "-Htln", f"sport = {port}"))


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
            assert asking.wait(2 * PATIENCE) == 0, f"{asking}\n{serving}"
            return serving.succeed(), asking.stdout
