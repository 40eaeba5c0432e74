"""Network namespaces as hosts, and veth pairs as cables between them."""

import ctypes
import functools
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from process import run

CLONE_NEWNET = 0x40000000


@functools.cache
def why_no_namespaces() -> str:
    """A reason to skip a test that needs namespaces, or "" if they can be made."""
    tried = subprocess.run(["unshare", "--net", "true"], capture_output=True, text=True)
    if tried.returncode == 0:
        return ""
    return f"making a network namespace needs root ({tried.stderr.strip()})"


def _libc(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


class Namespace:
    """It has no name, so it goes with its interfaces when the test does, however that ends."""

    def __init__(self, ipv6: bool = True) -> None:
        # One thread lives inside, to make sockets there.
        self._inside = ThreadPoolExecutor(max_workers=1)
        self._inside.submit(_libc, "unshare", CLONE_NEWNET).result()
        self._fd = self._inside.submit(os.open, "/proc/thread-self/ns/net", os.O_RDONLY).result()
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self.sysctl("net/ipv6/conf/default/disable_ipv6", int(not ipv6))
        self.sysctl("net/ipv6/conf/default/accept_dad", 0)
        self.ip("link set lo up")

    def __enter__(self) -> "Namespace":
        return self

    def __exit__(self, *_: object) -> None:
        self._inside.shutdown()
        os.close(self._fd)

    @property
    def enter(self) -> list[str]:
        """The words that run a command in here."""
        return ["nsenter", f"--net={self.path}"]

    def run(self, *command: object) -> str:
        return run(*self.enter, *command)

    def ip(self, words: str) -> str:
        return self.run("ip", *words.split())

    def sysctl(self, name: str, value: int) -> None:
        with self._inside.submit(open, f"/proc/sys/{name}", "w").result() as setting:
            print(value, file=setting)

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        return self._inside.submit(socket.socket, family, kind, protocol).result()

    def kernel_counters(self) -> dict[str, int]:
        """The kernel's IP, ICMP, TCP and UDP counters, by names like IcmpOutDestUnreachs."""
        counters = {}
        lines = [line.split() for line in self.run("cat", "/proc/net/snmp").splitlines()]
        for names, values in zip(lines[::2], lines[1::2]):
            for name, value in zip(names[1:], values[1:]):
                counters[names[0].rstrip(":") + name] = int(value)
        for line in self.run("cat", "/proc/net/snmp6").splitlines():
            counters[line.split()[0]] = int(line.split()[1])
        return counters


def veth(one: Namespace, name: str, other: Namespace, other_name: str, mtu: int = 1500) -> None:
    """Joins two namespaces with a cable, and brings both ends up."""
    peer = f"name {other_name} mtu {mtu} netns {other.path}"
    one.ip(f"link add name {name} mtu {mtu} type veth peer {peer}")
    one.ip(f"link set dev {name} up")
    other.ip(f"link set dev {other_name} up")


def bridge(namespace: Namespace, name: str, *ports: str) -> None:
    namespace.ip(f"link add name {name} up type bridge")
    for port in ports:
        namespace.ip(f"link set dev {port} master {name}")
