import pytest

pytest.register_assert_rewrite("guest", "pair", "peer")

from guest_session import session_guest  # noqa: E402
from networks import ON_LINE, Network  # noqa: E402
from pair import Pair  # noqa: E402
from peer import Peer  # noqa: E402
from watch import Watch  # noqa: E402


@pytest.fixture(scope="session")
def guest():
    """One guest serves the whole folder, so a test leaves it as it found it."""
    with session_guest() as booted:
        yield booted


@pytest.fixture(scope="session")
def watch(guest):
    return Watch(guest)


@pytest.fixture(scope="module", autouse=True)
def soft_roce_gets_only_standard_frames(watch):
    yield
    watch.take_standard_frames()


@pytest.fixture(scope="session")
def linux_peer(guest, build_dir):
    with guest.start(*ON_LINE, "/dev/line", build_dir / "test/interop/peer-linux") as process:
        yield Peer(process, guest.line.fileno())


@pytest.fixture(scope="module")
def network():
    """A module that wants others overrides this."""
    return Network("port", ipv6=False, mtu=1024)


@pytest.fixture(scope="module")
def uroce_peer(guest, network, build_dir):
    with network.host(guest) as host:
        with network.peer(host, build_dir / "test/interop/peer-uroce") as peer:
            yield peer


@pytest.fixture
def ours(uroce_peer):
    yield uroce_peer
    uroce_peer.order("clear")
    assert uroce_peer.counters()["sack_agreements"] == 0


@pytest.fixture
def theirs(linux_peer, network):
    linux_peer.address = network.theirs
    yield linux_peer
    linux_peer.order("clear")


@pytest.fixture(params=["uroce-initiates", "linux-initiates"])
def pair(request, ours, theirs, network):
    ends = (ours, theirs) if request.param == "uroce-initiates" else (theirs, ours)
    return Pair(*ends, network.mtu)
