"""A cable that keeps a copy of each frame, and can change or drop it."""

import select
import socket
import struct
import threading
from collections.abc import Callable

from netns import Namespace

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
SOL_PACKET = 263
PACKET_AUXDATA = 8
TP_STATUS_VLAN_VALID = 1 << 4


def _with_tag(frame: bytes, auxdata: bytes) -> bytes:
    """Puts back the VLAN tag that the kernel takes out of a frame."""
    status, tci, tpid = struct.unpack("=I12xHH", auxdata)
    if not status & TP_STATUS_VLAN_VALID:
        return frame
    return frame[:12] + struct.pack(">HH", tpid, tci) + frame[12:]


class Relay:
    """Passes frames between two interfaces of a namespace until it leaves a `with`."""

    def __init__(self, namespace: Namespace, one: str, other: str) -> None:
        self.frames: list[bytes] = []
        # Returns what to send in a frame's place, or None to drop it.
        self.edit: Callable[[bytes], bytes | None] = lambda frame: frame
        self._ports = [self._open(namespace, name) for name in (one, other)]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        for port in self._ports:
            port.close()

    @staticmethod
    def _open(namespace: Namespace, name: str) -> socket.socket:
        port = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
        port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        port.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        port.bind((name, ETH_P_ALL))
        return port

    def _run(self) -> None:
        while not self._stopping.is_set():
            for port in select.select(self._ports, [], [], 0.02)[0]:
                frame, ancillary, _, (_, _, direction, *_) = port.recvmsg(65536, 64)
                if direction == socket.PACKET_OUTGOING:
                    continue
                frame = _with_tag(frame, ancillary[0][2])
                self.frames.append(frame)
                if (edited := self.edit(frame)) is not None:
                    self._ports[1 - self._ports.index(port)].send(edited)
