"""A Ceph cluster of a monitor and two OSDs in memory, whose only messenger is RDMA."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from hosts import Host
from process import TIMEOUT, Process

POOL = "checked"


class Cluster:
    """The monitor, one OSD and the clients run on the first host, and the other OSD on the last.

    `options` are uroce-run's, and `settings` are Ceph's.
    """

    def __init__(
        self,
        cleanup: ExitStack,
        hosts: Sequence[Host],
        folder: Path,
        options: Sequence[str] = (),
        settings: Mapping[str, object] = {},
    ) -> None:
        self._cleanup = cleanup
        self._hosts = hosts
        self._folder = folder
        self._options = options
        self._configure(settings)
        self._start_daemon(hosts[0], "ceph-mon", "a")
        self.osds = [self._add_osd(hosts[0]), self._add_osd(hosts[-1])]
        self._run("ceph", "osd", "pool", "create", POOL, 8)

    def rados(self, *words: object) -> str:
        return self._run("rados", "--pool", POOL, *words)

    def put(self, name: str, content: bytes) -> None:
        (self._folder / "in").write_bytes(content)
        self.rados("put", name, self._folder / "in")

    def get(self, name: str) -> bytes:
        self.rados("get", name, self._folder / "out")
        return (self._folder / "out").read_bytes()

    def _configure(self, overrides: Mapping[str, object]) -> None:
        settings = {
            "fsid": uuid.uuid4(),
            "mon_host": f"v2:{self._hosts[0].address}:3300",
            "public_network": "192.0.2.0/24",
            "ms_type": "async+rdma",
            "ms_async_rdma_device_name": "uroce0",
            "ms_async_rdma_gid_idx": 1,
            # The defaults register 640 MiB in each process.
            "ms_async_rdma_buffer_size": 16384,
            "ms_async_rdma_receive_queue_len": 256,
            **{f"auth_{whose}_required": "none" for whose in ("cluster", "service", "client")},
            "osd_objectstore": "memstore",
            "osd_pool_default_size": 2,
            # A write must reach both OSDs, which may share a host.
            "osd_pool_default_min_size": 2,
            "osd_crush_chooseleaf_type": 0,
            **dict.fromkeys(["run_dir", "crash_dir"], self._folder),
            **dict.fromkeys(["mon_data", "osd_data"], self._folder / "$name"),
            "log_file": self._folder / "$name.log",
            "mon_cluster_log_file": self._folder / "cluster.log",
            **overrides,
        }
        lines = [f"{name} = {value}\n" for name, value in settings.items()]
        (self._folder / "ceph.conf").write_text("[global]\n" + "".join(lines))

    def _command(self, program: str, *words: object) -> list[object]:
        return [*self._options, program, "--conf", self._folder / "ceph.conf", *words]

    def _run(self, program: str, *words: object) -> str:
        return self._hosts[0].run(*self._command(program, *words), timeout=4 * TIMEOUT)

    def _start_daemon(self, host: Host, program: str, name: str) -> Process:
        self._run(program, "--id", name, "--mkfs", "--no-mon-config")
        return self._cleanup.enter_context(host.start(*self._command(program, "--id", name, "-f")))

    def _add_osd(self, host: Host) -> Process:
        number = self._run("ceph", "osd", "create").strip()
        (self._folder / f"osd.{number}").mkdir()
        return self._start_daemon(host, "ceph-osd", number)
