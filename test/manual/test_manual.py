"""The manual and the man pages are true to the product, and to each other."""

import ipaddress
import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from process import Process

ROOT = Path(__file__).parents[2]
PAGES = sorted(ROOT.glob("doc/*.md"))
TOOLS = {
    "uroce-testpmd.1": "app/testpmd/uroce-testpmd",
    "uroce-run.1": "app/run/uroce-run",
    "uroced.8": "app/uroced/uroced",
}
OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def output_of(*command):
    with Process(*command) as process:
        return process.succeed()


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", TOOLS)
def test_a_man_page_has_the_options_of_help_and_no_others(build_dir, page):
    rows = re.findall(r"^  (-\S+)", output_of(build_dir / TOOLS[page], "--help"), re.M)
    roff = (build_dir / "doc/man" / page).read_text().replace("\\-", "-")
    tags = re.findall(r"^\.TP\n(.*)", roff, re.M)
    assert "--iface" in rows
    assert set(OPTION.findall(" ".join(tags))) == set(OPTION.findall(" ".join(rows)))


@pytest.mark.parametrize("page", [*TOOLS, "liburoce.7"])
def test_a_man_page_is_sound_roff(build_dir, page):
    with Process("groff", "-man", "-Tutf8", "-ww", "-z", build_dir / "doc/man" / page) as groff:
        assert (groff.succeed(), groff.stderr) == ("", "")


def test_the_index_has_every_page():
    listed = re.findall(r"^\| \[.*?\]\((doc/.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / name for name in listed) == PAGES


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_every_function_and_flag_that_is_named_exists():
    def names_in(*patterns):
        text = " ".join(path.read_text() for each in patterns for path in ROOT.glob(each))
        return set(re.findall(r"\b(?:uroce_[a-z_]+|UROCE_[A-Z_]+[A-Z])\b", text))

    named = names_in("*.md", "doc/*.md", "doc/man/*.in")
    assert "uroce_open_device" in named
    assert named - names_in("lib/include/uroce/*.h") == set()


def test_the_counters_page_has_those_of_the_daemon_and_no_others(build_dir):
    """No other process has a port, a connection manager and rings at once."""
    counters = {"round_trip_ns", "window_packets"}  # only a QP has these
    own_loopback = str(ipaddress.ip_address("127.1.0.0") + os.getpid())
    for port in (["--eal", "--vdev=net_null0,no-rx=1", "--ip", "192.0.2.1/24"],
                 ["--udp", own_loopback]):
        with tempfile.TemporaryDirectory() as folder:
            place = ["--runtime-dir", folder]
            with Process(build_dir / TOOLS["uroced.8"], *place, *port) as daemon:
                daemon.wait_for("serving user")
                listing = output_of(build_dir / TOOLS["uroce-run.1"], *place, "--list", "--json")
        counters |= set(json.loads(listing)["processes"][0]["counters"])
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "doc/counters.md").read_text(), re.M)
    documented = set(re.findall(r"`(\w+)`", " ".join(cells)))
    of_an_opcode = re.compile(r"[rt]x_((rc|uc|ud|xrc)_\w+|cnp)_(packets|bytes)")
    assert documented - counters == set()
    assert [name for name in counters - documented if not of_an_opcode.fullmatch(name)] == []
