"""Debian's RDMA programs under uroce-run, against the same programs on Soft-RoCE."""

import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from guest import GUEST, GUEST_TIMEOUT, HOST
from process import Process, run, wait_until

ROUNDS = 20
COUNTERS = "/sys/class/infiniband/uroce0/ports/1/hw_counters"
ports = itertools.count(18600)


class UnderUroce:
    address = HOST

    def __init__(self, host, *launcher):
        self._host = host
        self._launcher = [*host.enter, *launcher]

    def start(self, *command):
        return Process(*self._launcher, *command)

    def run(self, *command):
        return run(*self._launcher, *command)

    def counters(self):
        """Summed over all the programs that have run."""
        lines = [line.split(":") for line in self.run("grep", "-r", ".", COUNTERS).splitlines()]
        return {Path(name).name: int(value) for name, value in lines}

    def listens_by_tcp(self, port):
        return f":{port:04X} " in self._host.run("cat", "/proc/net/tcp", "/proc/net/tcp6")

    def listens_by_cm(self, _port):
        return self.counters()["cm_listeners"] > 0


class InGuest:
    address = GUEST

    def __init__(self, guest):
        self._guest = guest
        self.start = guest.start
        self.listens_by_cm = guest.listens_by_cm

    def listens_by_tcp(self, port):
        return f":{port:04X} " in self._guest.run("cat", "/proc/net/tcp", "/proc/net/tcp6")


@pytest.fixture(scope="module", params=["direct", "uroced"])
def uroce(request, guest, build_dir):
    with ExitStack() as cleanup:
        host = cleanup.enter_context(guest.neighbour(f"{HOST}/24"))
        place = ["--runtime-dir", cleanup.enter_context(tempfile.TemporaryDirectory())]
        port = ["--iface", "eth0"]
        if request.param == "uroced":
            daemon = Process(*host.enter, build_dir / "app/uroced/uroced", *place, *port)
            cleanup.enter_context(daemon).wait_for("serving")
            port = []
        end = UnderUroce(host, build_dir / "app/run/uroce-run", *place, *port)
        assert "PORT_ACTIVE" in end.run("ibv_devinfo")
        yield end


@pytest.fixture(params=["uroce-serves", "linux-serves"])
def converse(request, guest, uroce):
    """Runs a program at both ends. Returns their output, and what uroce counted meanwhile."""
    ends = uroce, InGuest(guest)
    server, client = ends if request.param == "uroce-serves" else ends[::-1]

    def run_both(command, serving="", asking="{}", by_cm=False):
        port = next(ports)
        words = [*command.split(), "-p", port]
        listens = server.listens_by_cm if by_cm else server.listens_by_tcp
        before = uroce.counters()
        with server.start(*words, *serving.format(server.address).split()) as one:
            wait_until(lambda: listens(port) or not one.running, one.__str__, GUEST_TIMEOUT)
            with client.start(*words, *asking.format(server.address).split()) as other:
                assert other.wait(GUEST_TIMEOUT) == 0, f"{other}\n{one}"
                outputs = one.succeed(), other.stdout
        counted = {name: value - before.get(name, 0) for name, value in uroce.counters().items()}
        assert counted["rx_icrc_errors"] == counted["req_cqe_error"] == 0
        assert counted["sack_agreements"] == 0
        return outputs, counted

    return run_both


def packets(counted, kind):
    """Of that opcode, in either direction."""
    return sum(counted.get(f"{way}_{kind}_packets", 0) for way in ("rx", "tx"))


@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_pingpong(converse, kind):
    # With -e they sleep as they wait, and with -c the server checks the data.
    outputs, counted = converse(f"ibv_{kind}_pingpong -g 1 -s 1000 -n {ROUNDS} -e -c")
    for output in outputs:
        assert f"{ROUNDS} iters in" in output
        assert "invalid data" not in output
    assert packets(counted, f"{kind.replace('srq', 'rc')}_send_only") >= 2 * ROUNDS


@pytest.mark.parametrize(
    "tool, opcodes",
    [
        ("ib_send_bw -s 9000", "rc_send_last"),
        ("ib_write_bw -s 9000", "rc_write_last"),
        # A READ may be asked for in parts, of which the last may be one packet.
        ("ib_read_bw -s 9000", "rc_read_response_last rc_read_response_only"),
        ("ib_atomic_bw", "rc_fetch_add"),
        ("ib_write_lat", "rc_write_only"),
        ("ib_write_bw -s 9000 -R", "rc_write_last"),
    ],
)
def test_perftest(converse, tool, opcodes):
    (_, report), counted = converse(f"{tool} -F -x 1 -u 18 -n {ROUNDS}", by_cm="-R" in tool)
    assert "#iterations" in report
    assert sum(packets(counted, opcode) for opcode in opcodes.split()) >= ROUNDS


def test_rping(converse):
    # With -V the client fails unless each pong equals its ping.
    (_, pongs), counted = converse(
        f"rping -C {ROUNDS} -S 100 -V", "-s -a {}", "-c -v -a {}", by_cm=True
    )
    assert pongs.count("ping data: rdma-ping-") == ROUNDS
    assert packets(counted, "rc_read_response_only") >= ROUNDS
