"""uroce-testpmd against the limit of its link, and against itself with fewer QPs."""

from cases import BANDWIDTH, LATENCY, RATE, Case, Goal, Group, Metric
from ends import Limit, Testpmd
from links import AF_PACKET, AF_XDP, MEMIF, VHOST, Link
from runner import Runner

GIBIBYTE = 2**30
SIZES = [64, 256, 1024, 4096, 16384, 65536, 1048576]
# The frame of a 64-byte WRITE, and what the link limit's frames have beside their payload.
WRITE_FRAME = 138
LIMIT_HEADERS = 20
QP_COUNTS = [1, 100, 1000, 10_000]


def warmed(size: int) -> str:
    """Two runs, of which the first warms the link up, as the link limit does for itself."""
    return f"--size {size},{size}"


def bulk(name: str, operation: str, goal: float, link: Link = MEMIF, path_mtu: int = 0) -> Case:
    path_mtu = path_mtu or link.path_mtu
    ours = Testpmd(BANDWIDTH, f"--op {operation} {warmed(65536)} --path-mtu {path_mtu}", link)
    return Case(name, BANDWIDTH, ours, Limit(BANDWIDTH, path_mtu, link, 65536), Goal(goal))


def small(operation: str, options: str = "") -> Testpmd:
    return Testpmd(RATE, f"--op {operation} {warmed(64)} {options}")


def spread(qps: int, batch: int = 8) -> Testpmd:
    return small("write", f"--qps {qps} --depth 16 --batch {batch}")


def kibibytes_per_qp(runner: Runner) -> float:
    """Both runs have many, so that they and not the start-up set the peak."""
    few, many = (small("write", f"--idle-qps {count}").run(runner)[0].peak_bytes
                 for count in (50_000, 100_000))
    return (many - few) / 50_000 / 1024


ON_MEMIF = Group("memif", "link limit", [
    *(bulk(f"{op}-64k", op, 0.95) for op in ("write", "send", "read")),
    *(bulk(f"{op}-64k-mtu1024", op, 0.95, path_mtu=1024) for op in ("write", "send", "read")),
    # The immediate lets the target count what arrives.
    Case("uc-stream-1g", BANDWIDTH,
         Testpmd(BANDWIDTH, f"--transport uc --op write-imm {warmed(65536)} --region 1g"),
         Limit(BANDWIDTH, 4096, message=65536, region=GIBIBYTE), Goal(0.9)),
    Case("write-64", RATE, small("write"), Limit(RATE, 64), Goal(0.8)),
    Case("send-64", RATE, small("send"), Limit(RATE, 64), Goal(0.75)),
    # What the length of a 64-byte WRITE's frame costs the link itself, with no protocol.
    Case("limit-at-write-size", RATE, Limit(RATE, WRITE_FRAME - LIMIT_HEADERS), Limit(RATE, 64)),
    Case("request-reply-32", RATE, Testpmd(RATE, f"--request-reply --qps 64 {warmed(32)}"),
         Limit(RATE, 64, echoes=True), Goal(0.6)),
    Case("send-8-latency", LATENCY, Testpmd(LATENCY, "--ping-pong --size 8"), Limit(LATENCY, 64),
         Goal(1.4)),
])

ON_OTHER_PORTS = Group("ports", "link limit", [
    bulk("af-packet-64k", "write", 0.9, AF_PACKET),
    bulk("af-xdp-64k", "write", 0.9, AF_XDP),
    bulk("vhost-64k", "write", 0.9, VHOST),
])

BY_SIZE = Group("sizes", "link limit", [
    Case(f"size-{size}", BANDWIDTH, Testpmd(BANDWIDTH, f"--op write {warmed(size)}"),
         Limit(BANDWIDTH, min(size, 4096), message=min(size, 65536))) for size in SIZES
], rounds=3)

BY_QPS = Group("qps", "16 QPs, or none idle", [
    *(Case(f"qps-{count}", RATE, spread(count), spread(16), Goal(0.8) if count == 10_000 else None)
      for count in QP_COUNTS),
    Case("qps-10000-unbatched", RATE, spread(10_000, batch=1), spread(16, batch=1)),
    Case("idle-100000", RATE, small("write", "--idle-qps 100000"), small("write"), Goal(0.97)),
    Case("memory-per-qp", Metric("KiB", lower_is_better=True), kibibytes_per_qp),
])
