"""The recipes of doc/servers.md whose programs Debian has, run as they are written."""

import re
import shutil
from pathlib import Path

import pytest

from process import Process

ROOT = Path(__file__).parents[2]


def recipe(title):
    page = (ROOT / "doc/servers.md").read_text()
    return re.search(rf"^## {title}\n.*?^```sh\n(.*?)^```", page, re.M | re.S)[1]


@pytest.mark.parametrize("title, least_bytes", [("Ceph", 2 * 10**6), ("MPICH", 10**6)])
def test_a_recipe_works(build_dir, namespaces, tmp_path, title, least_bytes):
    shutil.copy(ROOT / "test/dropin/programs/collectives.c", tmp_path / "program.c")
    # The servers and the device's folder go with these namespaces.
    isolated = [*namespaces().enter, "unshare", "--pid", "--kill-child", "--mount-proc"]
    script = f"""
        mount -t tmpfs none /dev/shm; cd "$1"; PATH=$2:$PATH
        {recipe(title)}
        uroce-run cat /sys/class/infiniband/uroce0/ports/1/hw_counters/rx_bytes"""
    shell = ["bash", "-e", "-o", "pipefail", "-c", script, title, tmp_path, build_dir / "app/run"]
    with Process(*isolated, *shell) as job:
        assert int(job.succeed(timeout=240).split()[-1]) > least_bytes
