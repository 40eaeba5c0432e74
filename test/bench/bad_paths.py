"""A program behind uroced beside the same program in direct mode, on slow and lossy paths."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from cases import OF_LINK, SHARE, Case, Goal, Group, figure
from links import AF_PACKET, namespaces
from netns import Namespace, bridge, veth
from process import Process
from runner import End, Runner, Skipped, scratch_folder
from stock import GIGABITS_PER_MEBIBYTE, Program, launcher, pinned

MEGABITS = 500
MESSAGE_BYTES = 16384
MESSAGES_A_SECOND = MEGABITS * 10**6 // (8 * MESSAGE_BYTES)
# A window that collapses should give a poor figure, and not a failure.
SLOW_RUN_SECONDS = 30
# The subnets of the router's two sides.
FAR, NEAR = "192.0.2", "198.51.100"


class Route(NamedTuple):
    """Each direction has MEGABITS and a queue of 200 kB, and loses this share of RoCE packets."""
    loss_percent: int = 0
    # For the round trip. The target adds it, so the kernel needs no netem.
    delay_us: int = 0


class Host(NamedTuple):
    namespace: Namespace
    address: str

    def received_bytes(self) -> int:
        return int(self.namespace.run("cat", "/proc/net/dev").split("eth0:")[1].split()[0])

    def has_traffic(self) -> bool:
        return self.received_bytes() > 1_000_000


def limit_rate(router: Namespace, interface: str) -> None:
    words = f"tc qdisc add dev {interface} root tbf rate {MEGABITS}mbit burst 16k limit 200k"
    with Process(*router.enter, *words.split()) as tc:
        if tc.wait() != 0 and "kind is unknown" in tc.stderr:
            raise Skipped("the kernel has no tbf")
        tc.succeed()


@contextmanager
def routed(route: Route, pairs: int) -> Iterator[list[tuple[Host, Host]]]:
    """Gives each pair's target and initiator. A bridge would not do: a frame in its queue still
    counts against the socket that sent it, so the sender would wait where it should lose."""
    with namespaces(1 + 2 * pairs) as (router, *spaces):
        def side(name: str, subnet: str, members: list[Namespace]) -> list[Host]:
            hosts = [Host(space, f"{subnet}.{number}") for number, space in enumerate(members, 2)]
            ports = [f"{name}{number}" for number in range(pairs)]
            for host, port in zip(hosts, ports):
                veth(host.namespace, "eth0", router, port, AF_PACKET.mtu)
                host.namespace.ip(f"address add {host.address}/24 dev eth0")
                host.namespace.ip(f"route add default via {subnet}.1")
            bridge(router, name, *ports)
            router.ip(f"address add {subnet}.1/24 dev {name}")
            limit_rate(router, name)
            return hosts

        targets, initiators = side("far", FAR, spaces[:pairs]), side("near", NEAR, spaces[pairs:])
        router.sysctl("net/ipv4/ip_forward", 1)
        router.run("nft", "table ip loss { chain packets { type filter hook forward priority 0; "
                   f"udp dport 4791 numgen random mod 100 < {route.loss_percent} drop; }}; }}")
        yield list(zip(targets, initiators))


@contextmanager
def started(runner: Runner, route: Route, hosts: tuple[Host, Host], words: list[str],
            behind_daemon: bool) -> Iterator[End]:
    """Gives the initiator, whose daemon shares its core. They meet by TCP: if the connection
    manager lost the target's last message, the initiator would wait a minute for it."""
    target, initiator = hosts
    far, near = runner.cores
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(scratch_folder())

        def start(core: int, host: Host, command: list[str]) -> End:
            return cleanup.enter_context(pinned(core, [*host.namespace.enter, *command], folder))

        run, port = launcher(runner, folder), ["--iface", "eth0"]
        delay = ["--delay", f"{route.delay_us}us"] if route.delay_us else []
        server = start(far, target, [*run, *port, *delay, *words])
        if behind_daemon:
            daemon = start(near, initiator, [str(runner.build / "app/uroced/uroced"),
                                             "--runtime-dir", str(folder), *port])
            daemon.await_start(lambda: "serving" in daemon.log.read_text())
        server.await_start(lambda: bool(target.namespace.run("ss", "-Htln")))
        yield start(near, initiator,
                    [*run, *([] if behind_daemon else port), *words, target.address])


@dataclass(frozen=True)
class Alone:
    operation: str
    route: Route
    behind_daemon: bool

    def __call__(self, runner: Runner) -> float:
        program = Program(f"ib_{self.operation}_bw -s {MESSAGE_BYTES} -F -x 1 -N",
                          MESSAGES_A_SECOND, column=3,
                          scale=100 * GIGABITS_PER_MEBIBYTE / (MEGABITS / 1000))
        with (routed(self.route, 1) as (hosts,),
              started(runner, self.route, hosts, program.words(runner),
                      self.behind_daemon) as client):
            return program.read(client.output(runner.seconds + SLOW_RUN_SECONDS))


@dataclass(frozen=True)
class BesideDirect:
    """The smaller share of two senders, of which the second is direct. They wait for events, as
    they share a core."""
    route: Route
    behind_daemon: bool

    def __call__(self, runner: Runner) -> float:
        count = int(MESSAGES_A_SECOND * (2 * runner.seconds + SLOW_RUN_SECONDS))
        words = f"ib_send_bw -s 65536 -F -x 1 -N -e -n {count // 4}".split()
        with routed(self.route, 2) as pairs, ExitStack() as cleanup:
            for hosts, behind_daemon in zip(pairs, (self.behind_daemon, False)):
                client = cleanup.enter_context(
                    started(runner, self.route, hosts, words, behind_daemon))
                client.await_start(hosts[0].has_traffic)
            # They settle first.
            time.sleep(runner.seconds)
            before = [target.received_bytes() for target, _ in pairs]
            time.sleep(runner.seconds)
            moved = [target.received_bytes() - then for (target, _), then in zip(pairs, before)]
        logging.info("the first sender moved %d bytes, and the second %d", *moved)
        return 100 * min(moved) / max(sum(moved), 1)


ROUTES = {"1%": Route(1), "5%": Route(5), "2ms": Route(0, 2000), "2ms-1%": Route(1, 2000),
          "200us-5%": Route(5, 200)}

BEHIND_DAEMON = Group("daemon-paths", "direct mode", [
    *(Case(f"uroced-{operation}-{name}", OF_LINK, Alone(operation, route, True),
           Alone(operation, route, False), Goal(0.95))
      for operation in ("write", "read") for name, route in ROUTES.items()),
    # A third is a Jain index of 0.9.
    *(Case(f"uroced-share-{name}", SHARE, BesideDirect(route, True), BesideDirect(route, False),
           figure(33)) for name, route in (("short", Route()), ("2ms", Route(0, 2000)))),
], rounds=3, by_default=False)
