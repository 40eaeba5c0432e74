"""The switch drops frames both ways: the data is right, and nothing stalls."""

import struct

import pytest
from networks import Loss
from peer import Op, Transport

# 134 ms. A lost tail costs that much, and seven retries outlast a pause of the guest.
ACK_TIMEOUT = 15
BATCHES = {
    "send": [(Op.SEND, 20_001)] * 16,
    "write": [(Op.WRITE, 20_001)] * 16,
    "read": [(Op.READ, 20_001)] * 16,
    "mixed": [(Op.WRITE_IMM, 9000), (Op.READ, 9000), (Op.SEND, 1), (Op.READ, 1)] * 8,
}


def repeat_until_lost(loss, action):
    """Chance decides, so this goes on until frames were lost in both directions."""
    for _ in range(1000):
        action()
        if min(loss.dropped()) >= 1 and sum(loss.dropped()) >= 5:
            return
    pytest.fail(f"the switch dropped only {loss.dropped()}")


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("percent", [1, 5])
def test_transfers(guest, pair, ours, percent, batch):
    pair.connect(Transport.RC, timeout=ACK_TIMEOUT)
    with Loss(guest, percent) as loss:
        repeat_until_lost(loss, lambda: pair.move(BATCHES[batch]))
    if pair.initiator is ours:
        # So it is Soft-RoCE's silence that has kept the QPs standard.
        assert ours.counters()["sack_offers_sent"] > 0


def test_each_atomic_runs_once(guest, pair):
    count = 16
    words = struct.Struct(f"={count}Q")

    def add():
        pair.target.poke(0, bytes(8))
        for index in range(count):
            pair.post(Op.FETCH_ADD, 8 * index, 8, remote=pair.target.base, operand=1)
        for _ in range(count):
            pair.initiator.wait()
        assert words.unpack(pair.initiator.peek(0, words.size)) == tuple(range(count))
        assert pair.target.peek(0, 8) == struct.pack("=Q", count)

    pair.connect(Transport.RC, timeout=ACK_TIMEOUT)
    with Loss(guest, 5) as loss:
        repeat_until_lost(loss, add)
