import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def folder():
    # Not tmp_path, which may be too long for the name of a socket.
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def eal():
    """Options for an EAL that needs no root, and may run on any of our CPUs."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    return ["--no-huge", "--no-pci", "--no-shconf", "-m", "128", f"--lcores=0@({cpus})"]
