"""uroce's counters, as an endpoint of DPDK's dpdk-telemetry-exporter.py.

Each becomes the metric dpdk_uroce_NAME, with the device's name as a label.
"""

from collections.abc import Iterator
from typing import Any, Protocol

Metric = tuple[str, int, dict[str, str]]

GAUGES = {
    "cm_connections": "How many connections the connection manager has.",
    "cm_ids": "How many ids the connection manager has.",
    "cm_listeners": "How many of them listen.",
    "link_up": "1 if the port's link is up.",
    "mtu_bytes": "The largest IP packet of the port.",
    "qps": "How many queue pairs the device has.",
}


class TelemetrySocket(Protocol):
    def cmd(self, uri: str, arg: Any = None) -> Any:
        """Sends one command, and returns its parsed reply."""


class Descriptions(dict[str, tuple[str, str]]):
    """The exporter asks for these before it has a socket, so they cannot list the counters."""

    def __missing__(self, name: str) -> tuple[str, str]:
        return f"uroce's counter {name}.", "counter"


def info() -> Descriptions:
    return Descriptions({name: (text, "gauge") for name, text in GAUGES.items()})


def values_of(sock: TelemetrySocket, device: str) -> Iterator[tuple[str, int]]:
    """A device that has just closed, or is not being polled, answers with an error."""
    about = sock.cmd("/uroce/info", device)
    if "error" in about:
        return
    yield "link_up", int(about["link"] == "up")
    yield "mtu_bytes", about["mtu"]
    yield "qps", sum(about["qps_by_engine"])
    page, pages = 0, 1
    while page < pages:
        reply = sock.cmd("/uroce/counters", f"{device},{page}")
        yield from reply.get("counters", {}).items()
        page, pages = page + 1, reply.get("pages", 0)


def metrics(sock: TelemetrySocket) -> list[Metric]:
    # A DPDK program without uroce does not know the command, and names none in its reply.
    if "/uroce/list" not in sock.cmd("/"):
        return []
    found = [(name, value, {"device": device})
             for device in sock.cmd("/uroce/list") for name, value in values_of(sock, device)]
    # Prometheus wants the samples of one metric together.
    return sorted(found, key=lambda metric: metric[0])
