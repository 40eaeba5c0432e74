"""Drives the peer program, which is on liburoce at one end and on Soft-RoCE at the other."""

import ipaddress
import itertools
import os
import select
from dataclasses import dataclass
from enum import IntEnum, IntFlag

from guest import GUEST_TIMEOUT
from process import TIMEOUT, Process

MEMORY = 8 << 20
QKEY = 0x11223344
# What stands before a datagram in its receive buffer.
GRH = 40

# The numbers in <infiniband/verbs.h> and <rdma/rdma_cma.h>.
Transport = IntEnum("Transport", "RC UC UD", start=2)
Op = IntEnum("Op", "WRITE WRITE_IMM SEND SEND_IMM READ COMPARE_SWAP FETCH_ADD", start=0)
Access = IntFlag("Access", "LOCAL_WRITE REMOTE_WRITE REMOTE_READ REMOTE_ATOMIC")
EVERY_ACCESS = Access(15)
STATE_RTS, STATE_ERR = 3, 6
WITH_GRH, WITH_IMMEDIATE = 1, 2
RECEIVED, RECEIVED_WRITE = 128, 129
SPACE_TCP, SPACE_UDP = 0x106, 0x111


class Status(IntEnum):
    SUCCESS = 0
    WR_FLUSH_ERR = 5
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RNR_RETRY_EXC_ERR = 13


@dataclass(frozen=True)
class Completion:
    offset: int  # of the request's buffer
    status: int
    opcode: int
    length: int
    flags: int
    immediate: int
    source_qpn: int


def gid(address: str) -> str:
    return ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed.hex()


class Peer:
    """Offsets count from the start of the peer's memory, which is at `base` under `rkey`."""

    _seeds = itertools.count(1)

    def __init__(self, process: Process, line: int, **port: object) -> None:
        self._process = process
        self._line = line
        opened = self.numbers("open", length=MEMORY, access=EVERY_ACCESS, **port)
        self.base, self.rkey = opened["base"], opened["rkey"]
        self.address = ""
        self.qpn = 0
        # Of the QPs that are made from now on. Soft-RoCE has no engines.
        self.engine = 0

    def order(self, name: str, **values: object) -> dict[str, str]:
        words = [
            f"{key}={int(value) if isinstance(value, int) else value}"
            for key, value in values.items()
        ]
        order = " ".join([name, *words])
        os.write(self._line, f"{order}\n".encode())
        answer = self._read_line(order)
        assert answer.startswith("ok"), f"{order}\n{answer}\n{self._process}"
        return dict(word.split("=") for word in answer.split()[1:])

    def numbers(self, name: str, **values: object) -> dict[str, int]:
        return {key: int(value) for key, value in self.order(name, **values).items()}

    def counters(self) -> dict[str, int]:
        return self.numbers("counters")

    def scramble(self, offset: int, length: int) -> None:
        """Fills memory with bytes that no other call gives."""
        self.order("fill", offset=offset, length=length, seed=next(self._seeds))

    def crc(self, offset: int, length: int) -> int:
        return self.numbers("sum", offset=offset, length=length)["crc"]

    def peek(self, offset: int, length: int) -> bytes:
        return bytes.fromhex(self.order("peek", offset=offset, length=length)["data"])

    def poke(self, offset: int, data: bytes) -> None:
        self.order("poke", offset=offset, length=len(data), data=data.hex())

    def create(self, transport: Transport) -> None:
        """Makes the QP, on the CM id if there is one."""
        self.qpn = self.numbers("create", type=transport, engine=self.engine)["qpn"]

    def route(self, address: str) -> None:
        """Where datagrams go from now on."""
        self.order("route", source=gid(self.address), to=gid(address))

    def receive(self, offset: int, length: int) -> None:
        self.order("receive", offset=offset, length=length)

    def post(self, op: Op, offset: int, length: int, **values: object) -> None:
        self.order("post", opcode=op, offset=offset, length=length, **values)

    def poll(self, seconds: float = 0) -> Completion | None:
        done = self.numbers("wait", milliseconds=int(seconds * 1000))
        return Completion(**done) if done else None

    def wait(self, status: Status = Status.SUCCESS) -> Completion:
        done = self.poll(TIMEOUT)
        assert done, f"{done}, not {status!r}\n{self}"
        assert done.status == status, f"{done}, not {status!r}\n{self}"
        return done

    def event(self, name: str) -> dict[str, str]:
        """The CM's next event, which must be RDMA_CM_EVENT_`name`."""
        event = self.order("event", milliseconds=int(TIMEOUT * 1000))
        assert event.get("event") == f"RDMA_CM_EVENT_{name}", f"{event}\n{self}"
        return event

    def __str__(self) -> str:
        counted = {name: value for name, value in self.counters().items() if value}
        return f"{counted}\n{self._process}"

    def _read_line(self, order: str) -> str:
        answer = b""
        for _ in range(int(GUEST_TIMEOUT)):
            while select.select([self._line], [], [], 1)[0] and (part := os.read(self._line, 4096)):
                answer += part
                if answer.endswith(b"\n"):
                    return answer.decode()
            if not self._process.running:
                break
        raise TimeoutError(f"no answer to {order}\n{self._process}")
