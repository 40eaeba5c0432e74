"""The examples build from the installed sources against the installed package, and work."""

import random
import re
import signal
import struct
from contextlib import ExitStack

import pytest
from installation import install
from process import Process, run, wait_until
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap, wrpcap

FIRST, SECOND = "192.0.2.1", "192.0.2.2"
# Those of stream.h.
QP, KEY, SLOTS, SLOT_SIZE, PATH_MTU = 0x100, 0x1000, 64, 4096, 1024
# The pcap driver's own, and the FPGA's.
PORT_MAC, FPGA_MAC = "02:70:63:61:70:00", "02:00:00:00:00:02"


@pytest.fixture(scope="module")
def example(build_dir, tmp_path_factory):
    """Gives the words that start an example."""
    root = tmp_path_factory.mktemp("installed")
    install(build_dir, root, "--tags", "runtime,devel")
    # As if that had been the prefix.
    (package,) = root.rglob("uroce.pc")
    package.write_text(package.read_text().replace("prefix=", f"prefix={root}", 1))
    (sources,) = root.rglob("uroce/examples")
    strict = "-O1 -Wall -Werror"
    with Process("env", f"PKG_CONFIG_PATH={package.parent}", "make", "-j2", "-C", sources,
                 f"CFLAGS={strict}", f"CXXFLAGS={strict}") as make:
        assert f"-I{root}" in make.succeed(timeout=120)
    return lambda name: ["env", f"LD_LIBRARY_PATH={package.parents[1]}", sources / name,
                         "--no-telemetry"]


def memif(folder, role, number=0, more=""):
    return f"--vdev=net_memif{number},role={role},id={number},socket={folder}/memif{more}"


def test_the_ping_pong_bounces_a_number(example, eal, folder):
    start = [*example("pingpong"), *eal]
    with Process(*start, memif(folder, "server"), "--", f"{FIRST}/24") as server:
        server.wait_for("listening")
        client = run(*start, memif(folder, "client"), "--", f"{SECOND}/24", FIRST)
        assert "received 2000 after 1000 round trips" in client
        assert "received 1999 after 1000 round trips" in server.succeed()


def test_the_forwarder_loses_and_reorders_nothing_under_roce_load(example, eal, folder, build_dir):
    ports = [memif(folder, "client", 0, ",mac=02:00:00:00:00:01"), memif(folder, "client", 1)]
    neighbours = build_dir / "test/embedding/forwarder-peer"
    with Process("env", f"MEMIF={folder}/memif", neighbours) as peer:
        peer.wait_for("listening")
        with Process(*example("forwarder"), *eal, *ports, "--", f"{SECOND}/24", FIRST) as forwarder:
            peer.wait_for("all came through", timeout=120)
            forwarder.signal()
            assert re.search("^0 records were lost", forwarder.succeed(), re.MULTILINE)
        print(peer.succeed())


def ports_with_an_endless_flow(folder):
    flow = Ether(dst=FPGA_MAC) / IP(src="198.51.100.1", dst="198.51.100.2") / UDP(sport=7, dport=9)
    wrpcap(f"{folder}/in", [flow])
    return [memif(folder, "client"), f"--vdev=net_pcap1,rx_pcap={folder}/in,infinite_rx=1"]


def test_a_port_that_stays_full_does_not_stop_the_forwarder(example, eal, folder):
    with Process(*example("collector"), *eal, memif(folder, "server"),
                 "--", f"{FIRST}/24") as collector:
        collector.wait_for("listening")
        with Process(*example("forwarder"), *eal, *ports_with_an_endless_flow(folder),
                     "--", f"{SECOND}/24", FIRST) as forwarder:
            collector.wait_for("protocol 17")
            losses = forwarder.stderr.count("lost the collector")
            collector.signal(signal.SIGSTOP)
            wait_until(lambda: forwarder.stderr.count("lost the collector") > losses,
                       forwarder.__str__)


def test_the_forwarder_finds_a_collector_that_has_restarted(example, eal, folder):
    ports = ports_with_an_endless_flow(folder)
    with ExitStack() as cleanup:
        forwarder = None
        for _ in range(3):
            with Process(*example("collector"), *eal, memif(folder, "server"),
                         "--", f"{FIRST}/24") as collector:
                collector.wait_for("listening")
                forwarder = forwarder or cleanup.enter_context(
                    Process(*example("forwarder"), *eal, *ports, "--", f"{SECOND}/24", FIRST))
                collector.wait_for("198.51.100.1:7 > 198.51.100.2:9 protocol 17")
        assert forwarder.stderr.count("connected to the collector") >= 3


def test_the_graph_answers_a_ping_pong(example, eal, folder):
    with Process(*example("graph"), *eal, memif(folder, "server"), "--", f"{FIRST}/24") as server:
        server.wait_for("listening")
        client = run(*example("pingpong"), *eal, memif(folder, "client"),
                     "--", f"{SECOND}/24", FIRST)
        assert "received 2000 after 1000 round trips" in client
        assert re.search("answered 1000, and passed on [1-9]", server.succeed())


def fpga_frames(messages):
    """Each message as WRITE First, Middle and Last with immediate, or as Only with immediate."""
    psn = 0
    for number, message in enumerate(messages):
        for start in range(0, max(len(message), 1), PATH_MTU):
            first, last = start == 0, start + PATH_MTU >= len(message)
            headers = struct.pack("!QII", number % SLOTS * SLOT_SIZE, KEY, len(message)) * first
            headers += struct.pack("!I", number) * last
            payload = message[start:start + PATH_MTU]
            pad = -len(payload) % 4
            opcode = [[7, 9], [6, 11]][first][last]
            yield (Ether(src=FPGA_MAC, dst=PORT_MAC) / IP(src=SECOND, dst=FIRST)
                   / UDP(sport=49152, dport=4791, chksum=0)
                   / BTH(opcode=opcode, padcount=pad, dqpn=QP, ackreq=last, psn=psn)
                   / (headers + payload + bytes(pad)))
            psn += 1


def test_the_receiver_saves_a_stream_that_scapy_built(example, eal, folder):
    dice = random.Random(1)
    messages = [dice.randbytes(dice.randint(1, SLOT_SIZE)) for _ in range(SLOTS + 10)] + [b""]
    frames = list(fpga_frames(messages))
    wrpcap(f"{folder}/in", frames)
    port = f"--vdev=net_pcap0,rx_pcap={folder}/in,tx_pcap={folder}/out"
    run(*example("stream_receiver"), *eal, port,
        "--", f"{FIRST}/24", SECOND, folder / "saved", FPGA_MAC)

    assert (folder / "saved").read_bytes() == b"".join(messages)
    last = [frame for frame in rdpcap(f"{folder}/out") if AETH in frame][-1]
    assert (last.dst, last[BTH].psn, last[AETH].msn) == (FPGA_MAC, len(frames) - 1, len(messages))


@pytest.mark.parametrize("levels, shown", [
    ([], {"refusal"}),
    (["--log-level=lib.uroce.port:info"], {"refusal", "port"}),
    (["--log-level=lib.uroce.*:info", "--log-level=lib.uroce.verbs:critical"], {"port"}),
])
def test_dpdks_log_levels_choose_the_lines(example, eal, folder, levels, shown):
    lines = {"port": "uroce: uroce0 is on port 0 (net_null0), with 1 engine\n",
             "refusal": 'uroce: "nonsense" is not a MAC address'}
    with Process(*example("stream_receiver"), *eal, *levels, "--vdev=net_null0,no-rx=1",
                 "--", f"{FIRST}/24", SECOND, folder / "saved", "nonsense") as receiver:
        log = receiver.fail()
    assert {name for name, line in lines.items() if line in log} == shown, log


@pytest.mark.parametrize("words", [["--proc-type=secondary"], ["--proc-type", "Secondary"]])
def test_a_secondary_process_is_refused(build_dir, words):
    with Process(build_dir / "app/testpmd/uroce-testpmd", *words, "--vdev=net_null0",
                 "--", "--ip", f"{FIRST}/24") as testpmd:
        assert "only a primary process" in testpmd.fail()
