"""The links that two processes are measured on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from netns import Namespace, bridge, veth, why_no_namespaces
from runner import Skipped

TARGET, INITIATOR = "192.0.2.1", "192.0.2.2"
# What an IP packet takes beside the path MTU, at most.
HEADERS = 104
# The port has the frame by then. The kernel would go on to route each IP packet, in vain.
NOTHING_FOR_THE_KERNEL = ("table netdev port { chain frames { type filter hook ingress "
                          "device eth0 priority 0; policy drop; }; }")


class Port(NamedTuple):
    vdev: str
    host: Namespace | None = None

    @property
    def enter(self) -> list[str]:
        return list(self.host.enter) if self.host else []


# The target's, and the initiator's.
Ports = tuple[Port, Port]


@dataclass(frozen=True)
class Link:
    # It is given a private folder for its sockets.
    lay: Callable[[Path], AbstractContextManager[Ports]]
    path_mtu: int = 4096

    @property
    def mtu(self) -> int:
        return self.path_mtu + HEADERS


@contextmanager
def namespaces(count: int) -> Iterator[list[Namespace]]:
    if reason := why_no_namespaces():
        raise Skipped(reason)
    with ExitStack() as cleanup:
        yield [cleanup.enter_context(Namespace(ipv6=False)) for _ in range(count)]


@contextmanager
def memif(folder: Path) -> Iterator[Ports]:
    vdev = f"net_memif0,socket={folder}/memif,socket-abstract=no,bsize=4352,rsize=8"
    yield Port(f"{vdev},role=server"), Port(f"{vdev},role=client")


@contextmanager
def vhost(folder: Path) -> Iterator[Ports]:
    yield Port(f"net_vhost0,iface={folder}/vhost"), Port(f"net_virtio_user0,path={folder}/vhost")


def on_veth(vdev: str, path_mtu: int) -> Link:
    @contextmanager
    def lay(_folder: Path) -> Iterator[Ports]:
        with namespaces(2) as (target, initiator):
            veth(target, "eth0", initiator, "eth0", path_mtu + HEADERS)
            for host in (target, initiator):
                host.run("nft", NOTHING_FOR_THE_KERNEL)
            yield Port(vdev, target), Port(vdev, initiator)

    return Link(lay, path_mtu)


PACKET_PORT = "net_af_packet0,iface=eth0,framesz=8192,blocksz=8192"


def through_bridge(percent: int) -> Link:
    """AF_PACKET ports, with a bridge between them that drops RoCE frames both ways."""
    @contextmanager
    def lay(_folder: Path) -> Iterator[Ports]:
        with namespaces(3) as (target, initiator, switch):
            veth(target, "eth0", switch, "left", 4096 + HEADERS)
            veth(initiator, "eth0", switch, "right", 4096 + HEADERS)
            bridge(switch, "br0", "left", "right")
            switch.run("nft", "table bridge loss { chain frames { type filter hook forward "
                       f"priority 0; udp dport 4791 numgen random mod 100 < {percent} drop; }}; }}")
            yield Port(PACKET_PORT, target), Port(PACKET_PORT, initiator)

    return Link(lay)


MEMIF = Link(memif)
VHOST = Link(vhost)
AF_PACKET = on_veth(PACKET_PORT, 4096)
# A frame must fit a page.
AF_XDP = on_veth("net_af_xdp0,iface=eth0", 2048)
