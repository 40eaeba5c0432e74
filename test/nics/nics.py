"""Every NIC that QEMU emulates and DPDK has a driver for, behind an emulated IOMMU."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from guest import QEMU, Guest, Nic
from networks import ON_LINE
from pair import OPERATIONS, Pair
from peer import Peer, Transport
from process import Process

ON_NIC = "192.0.2.3"
VIRTIO = "disable-legacy=on,iommu_platform=on"
NICS = {
    "e1000": Nic("e1000"),
    "e1000e": Nic("e1000e", queues=2),
    "igb": Nic("igb", queues=4, is_behind_bridge=True),
    "vmxnet3": Nic("vmxnet3", queues=2),
    "virtio": Nic("virtio-net-pci", f"{VIRTIO},mq=on,vectors=6", queues=2),
    "virtio-active": Nic("virtio-net-pci", f"{VIRTIO},id=active"),
    "virtio-backup": Nic("virtio-net-pci", f"{VIRTIO},id=backup"),
}
MODELS = ["e1000", "e1000e", "igb", "vmxnet3", "virtio"]


@functools.cache
def is_emulated(nic: Nic) -> bool:
    with Process(QEMU, "-device", f"{nic.model},help") as qemu:
        qemu.wait()
        return "netdev=" in qemu.stdout


def address_of(guest: Guest, name: str) -> str:
    if not is_emulated(NICS[name]):
        pytest.skip(f"this QEMU has no {NICS[name].model}; Debian 13's has")
    return guest.pci_address(NICS[name])


def on_vfio(guest: Guest, name: str) -> str:
    """Binds the NIC, and returns its PCI address."""
    address = address_of(guest, name)
    guest.bind(address, "vfio-pci")
    return address


@contextmanager
def uroce_on(guest: Guest, build_dir: Path, eal: list[str], **port: object) -> Iterator[Peer]:
    program = build_dir / "test/interop/peer-uroce"
    with guest.start(*ON_LINE, "/dev/line2", program, "--no-telemetry", *eal) as process:
        peer = Peer(process, guest.second_line.fileno(), address=f"{ON_NIC}/24", **port)
        peer.address = ON_NIC
        assert "/dev/vfio/" in guest.run("ls", "-l", f"/proc/{process.pid}/fd")
        guest.run("ip", "neighbour", "flush", "all")
        yield peer


def move_checked_data(pair: Pair) -> None:
    pair.move([(op, size) for size in (pair.mtu, 100_001) for op in OPERATIONS[Transport.RC]])
