"""Installing what is missing, against stand-ins for the package tools."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"
LISTED = re.findall(r"^\w\S*", (SCRIPTS / "packages").read_text(), re.M)


@pytest.fixture
def install(tmp_path):
    def run(sections, missing, apt_status=0):
        states = [f"{'config-files' if name in missing else 'installed'} {name}" for name in LISTED]
        for name, body in {
            "dpkg-query": "cat <<END\n" + "\n".join(states) + "\nEND",
            "apt-get": f'echo "$DEBIAN_FRONTEND $*"; exit {apt_status}',
            "sudo": 'exec "$@"',
        }.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        return subprocess.run(["bash", "-c", f"source ./common.sh; install_packages {sections}"],
                              env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"},
                              cwd=SCRIPTS, capture_output=True, text=True, check=False)
    return run


def test_apt_is_left_alone_when_the_section_is_complete(install):
    done = install("build", missing=["tshark"])
    assert (done.returncode, done.stderr) == (0, "")


def test_only_what_is_missing_is_installed(install):
    done = install("build test", missing=["g++", "tshark", "mypy"])
    assert (done.returncode, done.stdout) == (0, "")
    _, update, installation = done.stderr.splitlines()
    assert update.endswith(" update")
    assert installation.startswith("noninteractive ")
    assert installation.endswith(" install -y --no-install-recommends g++ tshark")


def test_a_failed_installation_names_the_mend(install):
    done = install("build", missing=["dpdk"], apt_status=100)
    assert done.returncode == 1
    assert "as root, run: apt-get install dpdk" in done.stderr


@pytest.mark.parametrize("system, name", [
    ("debian", "linux-perf"),
    ("ubuntu", "linux-tools-generic"),
])
def test_a_package_has_its_systems_name(tmp_path, system, name):
    (tmp_path / "os-release").write_text(f"ID={system}\nID_LIKE=debian\n")
    script = f"source ./common.sh; OS_RELEASE={tmp_path}/os-release packages_in bench"
    listed = subprocess.check_output(["bash", "-c", script], cwd=SCRIPTS, text=True).split()
    assert [package for package in listed if package.startswith("linux-")] == [name]
