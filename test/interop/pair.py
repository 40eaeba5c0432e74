"""Two peers, one of which initiates, and checked transfers between them."""

from dataclasses import dataclass

from peer import (
    EVERY_ACCESS,
    GRH,
    QKEY,
    RECEIVED,
    RECEIVED_WRITE,
    WITH_GRH,
    WITH_IMMEDIATE,
    Op,
    Peer,
    Transport,
    gid,
)

# Bytes on both sides of a destination that must stay as they were.
GUARD = 61
# Each is close to the wrap, and they differ so that swapping them shows.
PSNS = (0xFFFFF0, 0xFFFF00)
# The timeout is 1.07 s: the guest may stand still for long on a loaded machine.
DEFAULTS = {"access": EVERY_ACCESS, "read_depth": 4, "rnr_timer": 18, "rnr_retry": 7, "timeout": 18}
OPERATIONS = {
    Transport.RC: [Op.SEND, Op.SEND_IMM, Op.WRITE, Op.WRITE_IMM, Op.READ],
    Transport.UC: [Op.SEND, Op.SEND_IMM, Op.WRITE, Op.WRITE_IMM],
    Transport.UD: [Op.SEND, Op.SEND_IMM],
}


@dataclass(frozen=True)
class Message:
    """It has the same offset at both ends."""

    op: Op
    offset: int
    length: int

    @property
    def immediate(self) -> int | None:
        return 0xA1000000 + self.offset if self.op in (Op.SEND_IMM, Op.WRITE_IMM) else None

    @property
    def is_received(self) -> bool:
        return self.op in (Op.SEND, Op.SEND_IMM, Op.WRITE_IMM)


def lay_out(requests: list[tuple[Op, int]]) -> list[Message]:
    """Gives each operation and length a place of its own, with room for guards and a GRH."""
    messages, end = [], 0
    for op, length in requests:
        messages.append(Message(op, end + GUARD + GRH, length))
        end += length + 2 * GUARD + GRH
    return messages


class Pair:
    def __init__(self, initiator: Peer, target: Peer, mtu: int) -> None:
        self.initiator = initiator
        self.target = target
        self.mtu = mtu
        self.transport = Transport.RC

    def connect(self, transport: Transport, **attributes: int) -> None:
        """Joins two new QPs by hand."""
        self.transport = transport
        ends = self.initiator, self.target
        for end in ends:
            end.order("clear")
            end.create(transport)
        for end, other, psn, remote_psn in zip(ends, ends[::-1], PSNS, PSNS[::-1]):
            end.order(
                "connect",
                source=gid(end.address),
                to=gid(other.address),
                remote_qpn=other.qpn,
                psn=psn,
                remote_psn=remote_psn,
                mtu_code=self.mtu.bit_length() - 8,
                qkey=QKEY,
                **{**DEFAULTS, **attributes},
            )
        if transport == Transport.UD:
            self.initiator.route(self.target.address)

    def post(self, op: Op, offset: int, length: int, **values: int) -> None:
        """Aims at the same offset of the target, unless `values` say otherwise."""
        target = self.target
        aim = {"remote": target.base + offset, "rkey": target.rkey, "qpn": target.qpn, "qkey": QKEY}
        self.initiator.post(op, offset, length, **{**aim, **values})

    def move(self, requests: list[tuple[Op, int]]) -> None:
        """Posts the requests together, then checks every completion and every byte."""
        messages = lay_out(requests)
        for end in (self.initiator, self.target):
            end.scramble(0, messages[-1].offset + messages[-1].length + GUARD)
        before = [self._digest(message, self._ends(message)[0]) for message in messages]

        for message in messages:
            if message.is_received:
                self.target.receive(message.offset - self._header, self._header + message.length)
        for message in messages:
            self.post(message.op, message.offset, message.length, immediate=message.immediate or 0)
        for message in messages:
            assert self.initiator.wait().offset == message.offset, message
        for message in messages:
            if message.is_received:
                self._check_reception(message)
        if self.transport == Transport.UC:
            self._await_arrival()

        for message, digest in zip(messages, before):
            assert self._digest(message, self._ends(message)[1]) == digest, message
        assert self.target.poll() is None

    @property
    def _header(self) -> int:
        return GRH if self.transport == Transport.UD else 0

    def _ends(self, message: Message) -> tuple[Peer, Peer]:
        """The source and the destination."""
        ends = self.initiator, self.target
        return (ends[1], ends[0]) if message.op == Op.READ else ends

    def _digest(self, message: Message, holder: Peer) -> tuple[int, int, int]:
        """The CRC of the message as `holder` has it, between those of the destination's guards."""
        destination = self._ends(message)[1]
        return (
            destination.crc(message.offset - self._header - GUARD, GUARD),
            holder.crc(message.offset, message.length),
            destination.crc(message.offset + message.length, GUARD),
        )

    def _check_reception(self, message: Message) -> None:
        done = self.target.wait()
        assert (done.offset, done.length, done.opcode) == (
            message.offset - self._header,
            message.length + self._header,
            RECEIVED_WRITE if message.op == Op.WRITE_IMM else RECEIVED,
        ), message
        assert (done.immediate if done.flags & WITH_IMMEDIATE else None) == message.immediate
        if self.transport == Transport.UD:
            assert done.flags & WITH_GRH
            assert done.source_qpn == self.initiator.qpn

    def _await_arrival(self) -> None:
        """Nothing tells of a UC WRITE's arrival but that of a SEND behind it."""
        self.target.receive(0, 0)
        self.post(Op.SEND, 0, 0)
        self.initiator.wait()
        self.target.wait()
