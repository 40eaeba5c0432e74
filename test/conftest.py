"""What every pytest folder shares: the build directory, and results in TAP for Meson."""

import os
import sys
from pathlib import Path

import pytest
from _pytest.terminal import TerminalReporter

# Meson points this at each library that a test depends on, and so would give the stand-in for
# another libibverbs to every program. Ours find their libraries by their own run paths.
os.environ.pop("LD_LIBRARY_PATH", None)


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("UROCE_BUILD", Path(__file__).parents[1] / "build")).resolve()


class TapReporter:
    """Prints one line for each test, once its set-up, body and teardown have all run."""

    def __init__(self):
        self.number = 0
        self.planned = 0
        self.phases = []

    def pytest_collectreport(self, report):
        # A module that skips itself has no tests to count, and would vanish without a word.
        if report.skipped:
            self.phases = [report]
            self.pytest_runtest_logfinish(report.nodeid)

    def pytest_collection_finish(self, session):
        self.planned = self.number + len(session.items)

    def pytest_runtest_logreport(self, report):
        self.phases.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        self.number += 1
        failed = any(phase.failed for phase in self.phases)
        line = f"{'not ok' if failed else 'ok'} {self.number} {nodeid.replace('#', '_')}"
        for phase in self.phases:
            if phase.skipped and not failed:
                reason = phase.wasxfail if hasattr(phase, "wasxfail") else phase.longrepr[2]
                line += f" # SKIP {reason.removeprefix('Skipped: ')}"
        self.phases = []
        print(*line.splitlines(), flush=True)

    def pytest_sessionfinish(self):
        print(f"1..{self.planned}", flush=True)


def pytest_addoption(parser):
    parser.addoption("--tap", action="store_true", help="print TAP, and the usual report to stderr")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if config.getoption("tap"):
        config.pluginmanager.unregister(name="terminalreporter")
        config.pluginmanager.register(TerminalReporter(config, sys.stderr), "terminalreporter")
        config.pluginmanager.register(TapReporter())
