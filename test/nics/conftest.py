import signal
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("guest", "pair", "peer", "nics")

from guest import GUEST, Guest, why_no_guest  # noqa: E402
from networks import ON_LINE  # noqa: E402
from nics import NICS, is_emulated  # noqa: E402
from peer import Peer  # noqa: E402


@pytest.fixture(scope="session")
def guest():
    if reason := why_no_guest():
        pytest.skip(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        booted = Guest(cleanup, nics=[nic for nic in NICS.values() if is_emulated(nic)], iommu=True)
        cleanup.enter_context(booted.huge_pages())
        yield booted


@pytest.fixture(scope="session")
def soft_roce(guest, build_dir):
    with guest.start(*ON_LINE, "/dev/line", build_dir / "test/interop/peer-linux") as process:
        peer = Peer(process, guest.line.fileno())
        peer.address = GUEST
        yield peer
