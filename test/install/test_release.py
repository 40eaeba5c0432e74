"""A program that follows the manual of an earlier release builds and runs unchanged."""

import os
from pathlib import Path

from process import run


def test_a_program_for_release_0_1(prefix, libdir, tmp_path):
    program = tmp_path / "program"
    dpdk = run("pkg-config", "--cflags", "--libs", "libdpdk").split()
    run("cc", "-Wall", "-Werror", Path(__file__).with_name("release_0_1.c"), "-o", program,
        "-I", prefix / "include", "-L", libdir, f"-Wl,-rpath,{libdir}", "-luroce", *dpdk)
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    eal = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "128",
           f"--lcores=0@({cpus})", "--vdev=net_null0,no-rx=1"]
    assert "sent hello, wrote hello, read hello" in run(program, *eal)
