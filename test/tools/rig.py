"""Starts uroce-testpmd alone or in pairs, on each kind of link."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
from netns import Namespace, veth, why_no_namespaces
from process import Process
from relay import Relay

TARGET = "192.0.2.1"
INITIATOR = "192.0.2.2"
TARGET6 = "2001:db8::1"
INITIATOR6 = "2001:db8::2"
OPERATIONS = ["send", "send-imm", "write", "write-imm", "read", "fetch-add", "compare-swap"]
EVERY_OPERATION = ",".join(OPERATIONS)


@dataclass(frozen=True)
class Port:
    """Where one end runs, and the arguments that give it its port."""

    eal: str = ""
    options: str = ""
    host: Namespace | None = None

    def plus(self, options: str) -> "Port":
        return replace(self, options=f"{self.options} {options}")


@dataclass(frozen=True)
class Link:
    target: Port
    initiator: Port

    def addressed(self, options: str = "") -> "Link":
        return Link(
            self.target.plus(f"--ip {TARGET}/24 --ip {TARGET6}/64 {options}"),
            self.initiator.plus(f"--ip {INITIATOR}/24 --ip {INITIATOR6}/64 {options}"),
        )


def results(process: Process) -> Any:
    return json.loads(process.succeed())


def assert_all_checked(report: Any, count: int) -> None:
    assert report["runs"]
    for run in report["runs"]:
        assert (run["messages"], run["checked_bytes"]) == (count, count * run["size"]), run


class Rig:
    """Owns all that it starts or makes, until `cleanup` closes."""

    def __init__(self, program: Path, folder: Path, cleanup: ExitStack) -> None:
        self.program = program
        self.folder = folder
        self._cleanup = cleanup

    def spawn(self, *command: object) -> Process:
        return self._cleanup.enter_context(Process(*command))

    def start(self, options: str, port: Port = Port()) -> Process:
        enter = port.host.enter if port.host else []
        return self.spawn(*enter, self.program, *f"{port.eal} -- {port.options} {options}".split())

    def run(self, options: str, port: Port = Port()) -> Any:
        return results(self.start(f"--json {options}", port))

    def listen(self, link: Link, options: str = "") -> Process:
        target = self.start(f"--json {options}", link.target)
        target.wait_for("listening")
        return target

    def pair(self, link: Link, options: str, peer: str = TARGET) -> tuple[Process, Process]:
        """Returns the target and the initiator."""
        return self.listen(link), self.start(f"--json --peer {peer} {options}", link.initiator)

    def hand_set_pair(self, link: Link, both: str, initiator: str = "") -> tuple[Process, Process]:
        """QP 0x11 at the target starts at PSN 0x100, and QP 0x22 just short of the wrap."""
        target = self.start(
            f"--json --target --peer {INITIATOR} --qpn 0x11 --psn 0x100 --remote-qpn 0x22 "
            f"--remote-psn 0xfffffe --rkey 0x1234 --iova 0x10000 {both}",
            link.target,
        )
        target.wait_for("ready")
        return target, self.start(
            f"--json --peer {TARGET} --qpn 0x22 --psn 0xfffffe --remote-qpn 0x11 --remote-psn "
            f"0x100 --remote-rkey 0x1234 --remote-iova 0x10000 {both} {initiator}",
            link.initiator,
        )

    def host(self, ipv6: bool = False) -> Namespace:
        if reason := why_no_namespaces():
            pytest.skip(reason)
        return self._cleanup.enter_context(Namespace(ipv6))

    def hosts_on_a_cable(self, ipv6: bool = False) -> tuple[Namespace, Namespace]:
        hosts = self.host(ipv6), self.host(ipv6)
        veth(hosts[0], "eth0", hosts[1], "eth0")
        return hosts

    def memif(self) -> Link:
        """It needs no rights. The ends have no addresses yet."""
        common = f"--vdev=net_memif0,socket={self.folder}/memif,socket-abstract=no,bsize=4352"
        return Link(Port(f"{common},role=server"), Port(f"{common},role=client"))

    def vhost(self) -> Link:
        return Link(
            Port(f"--vdev=net_vhost0,iface={self.folder}/vhost"),
            Port(f"--vdev=net_virtio_user0,path={self.folder}/vhost"),
        )

    def on_veth(self, driver: str) -> Link:
        hosts = self.hosts_on_a_cable()
        return Link(*(Port(f"--vdev=net_{driver}0,iface=eth0", host=host) for host in hosts))

    def tap(self) -> Link:
        """The initiator is on the kernel's side of the target's tap."""
        host = self.host()
        return Link(
            Port("--vdev=net_tap0,iface=tap0", host=host),
            Port("--vdev=net_af_packet0,iface=tap0", host=host),
        )

    def kernel_interfaces(self) -> Link:
        hosts = self.hosts_on_a_cable(ipv6=True)
        for host, ipv4, ipv6 in zip(hosts, (TARGET, INITIATOR), (TARGET6, INITIATOR6)):
            host.ip(f"address add {ipv4}/24 dev eth0")
            host.ip(f"address add {ipv6}/64 dev eth0")
        return Link(*(Port(options="--iface eth0", host=host) for host in hosts))

    def through(self, middle: Namespace) -> Link:
        """AF_PACKET ports on cables that end at `middle` as "left" and "right"."""
        hosts = self.host(), self.host()
        for host, name in zip(hosts, ("left", "right")):
            veth(host, "eth0", middle, name)
        return Link(*(Port("--vdev=net_af_packet0,iface=eth0", host=host) for host in hosts))

    def relayed(self) -> tuple[Link, Relay]:
        middle = self.host()
        link = self.through(middle).addressed()
        return link, self._cleanup.enter_context(Relay(middle, "left", "right"))
