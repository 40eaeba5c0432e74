"""tcp_flow.py SECONDS: one TCP flow on loopback. At SIGINT it prints the Mb/s of its slowest span
of that length."""

import bisect
import contextlib
import socket
import sys
import threading
import time


def send_forever(address: tuple[str, int]) -> None:
    with contextlib.suppress(OSError), socket.create_connection(address) as connection:
        while True:
            connection.sendall(bytes(65536))


def main(span: float) -> None:
    times: list[float] = []
    totals = [0]
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=send_forever, args=(server.getsockname(),), daemon=True).start()
        connection, _ = server.accept()
        print("sending", flush=True)
        try:
            while True:
                totals.append(totals[-1] + len(connection.recv(1 << 20)))
                times.append(time.monotonic())
        except KeyboardInterrupt:
            least = min(totals[bisect.bisect(times, start + span)] - totals[index]
                        for index, start in enumerate(times) if start + span < times[-1])
            print(least * 8 / span / 1e6)


if __name__ == "__main__":
    main(float(sys.argv[1]))
