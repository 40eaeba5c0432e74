"""The ways in which a uroce host is joined to the guest."""

import json
import os
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import guest as plan
from guest import LINK_MTU, Guest
from netns import Namespace, veth
from peer import Peer
from process import Process

EAL = "--no-pci --no-huge --no-shconf --no-telemetry -m 256 --log-level=error".split()
# UC has no flow control, so the receive ring holds the most that a test sends at once.
RING = 8192
PACKET_PORT = f"--vdev=net_af_packet0,iface=eth0,framesz=8192,blocksz=65536,framecnt={RING}"
# Gives a program the line at $0 as its standard input and output.
ON_LINE = ["sh", "-c", 'exec "$@" <>"$0" >&0']


def unpinned() -> str:
    return f"--lcores=0@({','.join(map(str, os.sched_getaffinity(0)))})"


def with_prefix(address: str) -> str:
    return f"{address}/{64 if ':' in address else 24}"


@dataclass(frozen=True)
class Network:
    mode: str  # "port" if uroce owns it, "interface" if it shares the kernel's
    ipv6: bool
    mtu: int  # of the path
    via: str = "switch"  # or "vlan", or "router"

    def __str__(self) -> str:
        return f"{self.mode}-ipv{6 if self.ipv6 else 4}-{self.mtu}-{self.via}"

    @property
    def ours(self) -> str:
        return {
            "switch": (plan.HOST, plan.HOST6),
            "vlan": (plan.VLAN_HOST, plan.VLAN_HOST6),
            "router": (plan.FAR_HOST, plan.FAR_HOST6),
        }[self.via][self.ipv6]

    @property
    def theirs(self) -> str:
        if self.via == "vlan":
            return plan.VLAN_GUEST6 if self.ipv6 else plan.VLAN_GUEST
        return plan.GUEST6 if self.ipv6 else plan.GUEST

    @property
    def gateway(self) -> str:
        return plan.FAR_ROUTER6 if self.ipv6 else plan.FAR_ROUTER

    @contextmanager
    def host(self, guest: Guest) -> Iterator[Namespace]:
        """Its eth0 leads to the guest. In port mode its kernel has no address."""
        addresses = [with_prefix(self.ours)] if self.mode == "interface" else []
        if self.via != "router":
            with guest.neighbour(*addresses) as host:
                yield host
            return
        near = with_prefix(plan.ROUTER), with_prefix(plan.ROUTER6)
        with guest.neighbour(*near) as router, Namespace(ipv6=bool(addresses)) as host:
            veth(router, "eth1", host, "eth0", LINK_MTU)
            router.ip(f"address add {with_prefix(self.gateway)} dev eth1")
            router.sysctl("net/ipv4/ip_forward", 1)
            router.sysctl("net/ipv6/conf/all/forwarding", 1)
            for address in addresses:
                host.ip(f"address add {address} dev eth0")
                host.ip(f"route add default via {self.gateway}")
            yield host

    @contextmanager
    def peer(self, host: Namespace, program: Path, flags: int = 0) -> Iterator[Peer]:
        eal = [*EAL, unpinned(), *([PACKET_PORT] if self.mode == "port" else [])]
        with ExitStack() as cleanup:
            line, far_end = os.openpty()
            cleanup.callback(os.close, line)
            cleanup.callback(os.close, far_end)
            tty.setraw(far_end)
            process = Process(*host.enter, *ON_LINE, os.ttyname(far_end), program, *eal)
            peer = Peer(cleanup.enter_context(process), line, flags=flags, **self._port())
            peer.address = self.ours
            yield peer

    def _port(self) -> dict[str, object]:
        if self.mode == "interface":
            return {"interface": "eth0", "rx_descriptors": RING}
        port: dict[str, object] = {"address": with_prefix(self.ours), "mtu": 4200}
        if self.via == "vlan":
            port["vlan"] = plan.VLAN
        if self.via == "router":
            port["gateway"] = self.gateway
        return port


class Loss:
    """The switch drops a share of the RoCE frames, both ways, inside a `with`."""

    def __init__(self, guest: Guest, percent: int) -> None:
        self._switch = guest.switch
        self._percent = percent

    def __enter__(self) -> "Loss":
        drop = f"udp dport 4791 numgen random mod 100 < {self._percent} counter drop"
        self._switch.run(
            "nft",
            "table bridge loss { chain frames { type filter hook forward priority 0; "
            f"oifname tap0 {drop}; iifname tap0 {drop}; }}; }}",
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._switch.run("nft", "delete table bridge loss")

    def dropped(self) -> list[int]:
        """Frames lost on their way to the guest, and from it."""
        listing = json.loads(self._switch.run("nft", "--json", "list table bridge loss"))
        rules = [item["rule"]["expr"] for item in listing["nftables"] if "rule" in item]
        return [step["counter"]["packets"] for rule in rules for step in rule if "counter" in step]
