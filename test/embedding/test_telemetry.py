"""dpdk-telemetry.py reads the devices of a running uroce-testpmd."""

import json
import re
import runpy
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from process import Process, wait_until

ROOT = Path(__file__).parents[2]
DOCUMENTS = ROOT / "doc"
QPS = 1100


@pytest.fixture(scope="module")
def ask(build_dir):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        env = ["env", f"RUNTIME_DIRECTORY={folder}", "PYTHONUNBUFFERED=1"]
        traffic = f"--op write --size 64 --qps {QPS} --duration 100".split()
        program = cleanup.enter_context(
            Process(*env, build_dir / "app/testpmd/uroce-testpmd", *traffic))
        wait_until(lambda: list(Path(folder).rglob("dpdk_telemetry.v2")), program.__str__)
        client = cleanup.enter_context(subprocess.Popen(
            [*env, "timeout", "100", "dpdk-telemetry.py"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True, bufsize=1))

        def replies(*commands):
            print(*commands, sep="\n", file=client.stdin)
            lines = (line for line in client.stdout if line.startswith('{"/'))
            return [json.loads(next(lines)).popitem()[1] for _ in commands]

        def has_connected_all():
            (page,) = replies("/uroce/counters,uroce0")
            return page.get("counters", {}).get("tx_packets", 0) > 100 * QPS

        wait_until(has_connected_all, program.__str__)
        yield replies


def all_pages(ask, command):
    (first,) = ask(command)
    assert first["pages"] > 1
    pages = ask(*(f"{command},{page}" for page in range(first["pages"])))
    assert [page["page"] for page in pages] == list(range(first["pages"]))
    return pages


def documented_counters(heading):
    page = (DOCUMENTS / "counters.md").read_text()
    section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert cells
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def test_the_devices_are_listed_and_described(ask):
    names, info, help_text = ask("/uroce/list", "/uroce/info,uroce1", "/help,/uroce/qp")
    assert names == ["uroce0", "uroce1"]
    assert (info["link"], info["port"][:5], len(info["qps_by_engine"])) == ("up", "port ", 1)
    assert info["qps_by_engine"][0] >= QPS
    assert "Parameters: name,number" in help_text["/uroce/qp"]


def test_the_pages_hold_every_counter_once(ask):
    pages = [page["counters"] for page in all_pages(ask, "/uroce/counters,uroce0")]
    counters = {name: value for page in pages for name, value in page.items()}
    assert len(counters) == sum(map(len, pages))
    # A page that did not fit its reply would be short.
    assert {len(page) for page in pages[:-1]} == {128}
    assert documented_counters("The port") <= set(counters)
    assert documented_counters("The connection manager") <= set(counters)
    assert documented_counters("Of each QP") - set(counters) == {"round_trip_ns", "window_packets"}
    assert counters["tx_packets"] > 0


def test_the_pages_hold_every_qp_once_and_each_can_be_read(ask):
    numbers = [qp for page in all_pages(ask, "/uroce/qps,uroce0") for qp in page["qps"]]
    info, qp = ask("/uroce/info,uroce0", f"/uroce/qp,uroce0,{numbers[-1]:#x}")
    assert len(set(numbers)) == len(numbers) == info["qps_by_engine"][0]
    assert (qp["state"], qp["engine"]) == ("RTS", 0)
    assert set(qp["counters"]) == documented_counters("Of each QP")


def test_a_qp_gives_its_mode_window_and_round_trip(ask):
    def one_qp():
        return ask(f"/uroce/qp,uroce0,{page['qps'][len(page['qps']) // 2]}")[0]

    (page,) = ask("/uroce/qps,uroce0")
    wait_until(lambda: one_qp()["recovery"] == "selective", lambda: str(one_qp()))
    qp = one_qp()
    assert qp["window"] == qp["counters"]["window_packets"] > 0
    assert qp["round_trip_ns"] == qp["counters"]["round_trip_ns"] > 0


def test_the_exporters_endpoint_gives_each_devices_counters(ask):
    endpoint = runpy.run_path(str(ROOT / "lib/ethdev/telemetry-endpoints/uroce.py"))
    sock = SimpleNamespace(cmd=lambda *words: ask(",".join(words))[0])
    info, metrics = endpoint["info"](), endpoint["metrics"](sock)
    values = {(name, labels["device"]): value for name, value, labels in metrics}
    assert len(values) == len(metrics)
    assert documented_counters("The port") <= {name for name, of in values if of == "uroce1"}
    assert values["tx_packets", "uroce0"] > 0
    assert values["qps", "uroce0"] >= QPS
    assert [info[name][1] for name in ("tx_packets", "cm_ids")] == ["counter", "gauge"]


def test_a_bad_request_is_told_what_is_wrong(ask):
    mistakes = {
        "/uroce/info": "name a device",
        '/uroce/info,"\\\x1b' + "x" * 300: "name a device",
        "/uroce/counters,uroce0,99": "the last page is",
        "/uroce/counters,uroce0,-1": "is not a number",
        "/uroce/qps,uroce0,": "is not a number",
        "/uroce/qp,uroce0": "name a QP",
        "/uroce/qp,uroce0,4294967295": "name a QP",
    }
    for reply, words in zip(ask(*mistakes), mistakes.values(), strict=True):
        assert list(reply) == ["error"]
        assert words in reply["error"]
