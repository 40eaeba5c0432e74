import itertools
from contextlib import ExitStack

import pytest

from hosts import Host, await_pings
from netns import Namespace, veth, why_no_namespaces


@pytest.fixture
def namespaces():
    """Makes namespaces, which go when the test ends."""
    if reason := why_no_namespaces():
        pytest.skip(reason)
    made = []

    def make(**options):
        made.append(Namespace(**options))
        return made[-1]

    yield make
    for namespace in made:
        namespace.__exit__()


@pytest.fixture
def network(namespaces):
    """Two namespaces with a cable between their eth0, at 192.0.2.1 and .2, and no IPv6."""
    one, other = namespaces(ipv6=False), namespaces(ipv6=False)
    veth(one, "eth0", other, "eth0", mtu=4200)
    one.ip("address add 192.0.2.1/24 dev eth0")
    other.ip("address add 192.0.2.2/24 dev eth0")
    return one, other


@pytest.fixture
def host(build_dir, network, tmp_path):
    """The shared device, with no daemon."""
    return Host(build_dir, network[0], tmp_path / "run", "192.0.2.1")


@pytest.fixture
def iface_hosts(build_dir, network, tmp_path):
    """Direct mode at both ends of the cable."""
    return [
        Host(build_dir, namespace, tmp_path / "run", f"192.0.2.{number}", "--iface", "eth0")
        for number, namespace in enumerate(network, 1)
    ]


@pytest.fixture
def shared_hosts(build_dir, network, tmp_path):
    """A shared device at each end of the cable."""
    return [
        Host(build_dir, namespace, tmp_path / "run", f"192.0.2.{number}")
        for number, namespace in enumerate(network, 1)
    ]


@pytest.fixture
def daemons(shared_hosts):
    with shared_hosts[0].daemon() as one, shared_hosts[1].daemon() as other:
        yield one, other


@pytest.fixture
def daemon_hosts(shared_hosts, daemons):
    """The same, each joined to the cable by a uroced."""
    return shared_hosts


@pytest.fixture
def programs(build_dir):
    return build_dir / "test/dropin"


@pytest.fixture
def running():
    """Ends the processes that it is given when the test ends."""
    with ExitStack() as processes:
        yield processes.enter_context


@pytest.fixture
def ping(running):
    """Starts rping, which checks its data, for as long as the test lasts."""
    ports = itertools.count(7174)

    def start(server_host, client_host, port=None):
        rping = ["rping", "-d", "-V", "-S", 20000, "-p", port or next(ports)]
        command = ["stdbuf", "-oL", *rping, "-a", server_host.address]
        server = running(server_host.start(*command, "-s"))
        server.wait_for("rdma_listen")
        client = running(client_host.start(*command, "-c"))
        await_pings(client)
        return server, client

    return start
