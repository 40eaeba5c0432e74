import pytest

pytest.register_assert_rewrite("guest", "pair", "peer", "nics")

from guest import GUEST  # noqa: E402
from guest_session import session_guest  # noqa: E402
from networks import ON_LINE  # noqa: E402
from nics import NICS, is_emulated  # noqa: E402
from peer import Peer  # noqa: E402


@pytest.fixture(scope="session")
def guest():
    nics = [nic for nic in NICS.values() if is_emulated(nic)]
    with session_guest(nics=nics, iommu=True) as booted, booted.huge_pages():
        yield booted


@pytest.fixture(scope="session")
def soft_roce(guest, build_dir):
    with guest.start(*ON_LINE, "/dev/line", build_dir / "test/interop/peer-linux") as process:
        peer = Peer(process, guest.line.fileno())
        peer.address = GUEST
        yield peer
