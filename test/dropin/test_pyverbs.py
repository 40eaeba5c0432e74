"""rdma-core's own test suite, as python3-pyverbs ships it."""

import gzip
import re
import sys
from pathlib import Path

import pytest

SUITE = Path("/usr/share/doc/rdma-core/tests")
OTHER_VENDORS = re.compile("test_(mlx5|efa|cuda)")
MANUAL = Path(__file__).parents[2] / "doc/uroce-run.md"


@pytest.fixture
def suite(tmp_path):
    """A copy, since Debian compresses the larger files."""
    (tmp_path / "tests").mkdir()
    for file in SUITE.glob("*.py*"):
        if not OTHER_VENDORS.match(file.name):
            opener = gzip.open if file.suffix == ".gz" else open
            with opener(file, "rb") as source:
                (tmp_path / "tests" / file.name.removesuffix(".gz")).write_bytes(source.read())
    return tmp_path / "tests"


@pytest.fixture
def no_kernel_devices(tmp_path, monkeypatch):
    """Later suites ask `rdma link` before sysfs, and it fails on a kernel that has no RDMA."""
    (tmp_path / "rdma").write_text("#!/bin/sh\necho []\n")
    (tmp_path / "rdma").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


def test_none_fails_and_each_skip_is_explained(host, suite, no_kernel_devices):
    # A warning about fork() would come between a test's name and its result.
    python = [sys.executable, "-B", "-Wignore::DeprecationWarning"]
    with host.start(*python, suite / "run_tests.py", "-v") as tests:
        tests.succeed(timeout=300)
        report = tests.stderr
    ran = int(re.search(r"^Ran (\d+) tests", report, re.MULTILINE)[1])
    reasons = re.findall(r"\.\.\. skipped ['\"](.*)['\"]$", report, re.MULTILINE)
    assert f"OK (skipped={len(reasons)})" in report
    assert ran >= 170
    assert ran - len(reasons) >= 130
    assert len(re.findall(r"^test_rdmacm_.* ok$", report, re.MULTILINE)) >= 10
    assert {reason for reason in reasons if reason not in MANUAL.read_text()} == set()
    assert host.counters()["rx_packets"] > 0
