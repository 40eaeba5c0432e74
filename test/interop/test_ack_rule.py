"""Unsignalled requests, for which uroce asks for no ACK and Soft-RoCE sends none unasked."""

from peer import STATE_RTS, Op, Transport
from process import wait_until

LONE_MESSAGES = 40


def test_unsignalled_messages_arrive_once_and_end(pair):
    pair.connect(Transport.RC)
    for index in range(LONE_MESSAGES):
        pair.initiator.poke(8 * index, index.to_bytes(8, "big"))
        pair.target.receive(8 * index, 8)
        pair.post(Op.SEND, 8 * index, 8, unsignalled=1)
        assert pair.target.wait().offset == 8 * index
    pair.post(Op.WRITE, 1000, 0)
    assert pair.initiator.wait().offset == 1000
    assert pair.initiator.poll() is None
    assert pair.target.poll() is None
    assert pair.target.crc(0, 8 * LONE_MESSAGES) == pair.initiator.crc(0, 8 * LONE_MESSAGES)


def test_an_unsignalled_tail_is_acknowledged_with_no_timeout(pair, ours):
    def acknowledgements():
        counters = ours.counters()
        return counters["rx_rc_ack_packets"] + counters["tx_rc_ack_packets"]

    pair.connect(Transport.RC)
    timeouts = ours.counters()["local_ack_timeout_err"]
    for _ in range(3):
        before = acknowledgements()
        pair.post(Op.WRITE, 0, 8, unsignalled=1)
        wait_until(lambda: acknowledgements() > before, ours.__str__)
    assert ours.counters()["local_ack_timeout_err"] == timeouts
    assert pair.initiator.numbers("state")["state"] == STATE_RTS
