"""What each stack makes of the other's refusals."""

import time

import pytest
from pair import OPERATIONS, Pair
from peer import (
    EVERY_ACCESS,
    GRH,
    QKEY,
    STATE_ERR,
    STATE_RTS,
    Access,
    Op,
    Status,
    Transport,
)
from process import TIMEOUT, wait_until

RIGHTS = {
    Op.WRITE: Access.REMOTE_WRITE,
    Op.READ: Access.REMOTE_READ,
    Op.FETCH_ADD: Access.REMOTE_ATOMIC,
}


def rnr_naks_received(peer):
    counters = peer.counters()
    return counters.get("rnr_nak_retry_err", counters.get("rcvd_rnr_err"))


def state(peer):
    return peer.numbers("state")["state"]


@pytest.mark.parametrize("op", [Op.SEND, Op.WRITE_IMM], ids=lambda op: op.name)
def test_rnr_holds_a_message_until_there_is_a_receive(pair, op):
    length = 3 * pair.mtu
    pair.connect(Transport.RC)
    pair.initiator.scramble(0, length)
    before = rnr_naks_received(pair.initiator)
    pair.post(op, 0, length)
    # More than any finite rnr_retry allows.
    wait_until(lambda: rnr_naks_received(pair.initiator) > before + 8, pair.initiator.__str__)
    assert pair.initiator.poll() is None

    pair.target.receive(0, length)
    pair.initiator.wait()
    assert pair.target.wait().length == length
    assert pair.target.crc(0, length) == pair.initiator.crc(0, length)
    pair.move([(op, length) for op in OPERATIONS[Transport.RC]])


def test_rnr_retries_are_spaced_by_the_timer_and_run_out(pair):
    pair.connect(Transport.RC, rnr_retry=2, rnr_timer=26)
    before, start = rnr_naks_received(pair.initiator), time.monotonic()
    pair.post(Op.SEND, 0, 8)
    pair.initiator.wait(Status.RNR_RETRY_EXC_ERR)
    assert time.monotonic() - start > 2 * 0.08
    assert rnr_naks_received(pair.initiator) >= before + 2
    assert (state(pair.initiator), state(pair.target)) == (STATE_ERR, STATE_RTS)


@pytest.mark.parametrize("fault", ["key", "range", "rights"])
@pytest.mark.parametrize("op", RIGHTS, ids=lambda op: op.name)
def test_remote_access_error(pair, op, fault):
    pair.connect(Transport.RC)
    access = EVERY_ACCESS & ~RIGHTS[op] if fault == "rights" else EVERY_ACCESS
    length = 71 if fault == "range" else 72
    rkey = pair.target.numbers("region", offset=0, length=length, access=access)["rkey"]
    ends = pair.initiator, pair.target
    for end in ends:
        end.scramble(0, 256)
    before = [end.crc(0, 256) for end in ends]

    operand = {"operand": 1} if op == Op.FETCH_ADD else {}
    pair.post(op, 64, 8, rkey=rkey ^ 1 if fault == "key" else rkey, **operand)
    pair.post(Op.WRITE, 128, 8)
    assert pair.initiator.wait(Status.REM_ACCESS_ERR).offset == 64
    assert pair.initiator.wait(Status.WR_FLUSH_ERR).offset == 128
    assert [end.crc(0, 256) for end in ends] == before
    assert [state(end) for end in ends] == [STATE_ERR] * 2


def test_a_misaligned_atomic_is_an_invalid_request(ours, theirs):
    # Soft-RoCE refuses to post one.
    pair = Pair(ours, theirs, 1024)
    pair.connect(Transport.RC)
    pair.post(Op.FETCH_ADD, 64, 8, remote=pair.target.base + 4, operand=1)
    pair.initiator.wait(Status.REM_INV_REQ_ERR)


def test_a_send_that_overflows_its_buffer_fails_at_both_ends(pair, ours):
    pair.connect(Transport.RC)
    pair.target.scramble(0, 256)
    beyond = pair.target.crc(99, 100)
    pair.target.receive(0, 99)
    pair.post(Op.SEND, 0, 100)
    # The specification's answer is "invalid request". Soft-RoCE's is "operation error".
    pair.initiator.wait(Status.REM_INV_REQ_ERR if pair.target is ours else Status.REM_OP_ERR)
    assert pair.target.poll(TIMEOUT).status != Status.SUCCESS
    assert pair.target.crc(99, 100) == beyond


def test_a_uc_qp_outlives_a_bad_key(pair):
    pair.connect(Transport.UC)
    pair.post(Op.WRITE, 0, 8, rkey=pair.target.rkey ^ 1)
    pair.initiator.wait()
    pair.move([(Op.WRITE_IMM, 3000)])


def test_a_datagram_with_another_q_key_is_dropped(pair):
    pair.connect(Transport.UD)
    pair.target.receive(0, GRH + 8)
    for length, qkey in ((1, QKEY + 1), (2, QKEY)):
        pair.post(Op.SEND, 0, length, qkey=qkey)
    assert pair.target.wait().length == GRH + 2
