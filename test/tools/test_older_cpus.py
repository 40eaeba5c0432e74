"""The whole stack on emulated CPUs, where a newer instruction ends the program."""

import platform

import pytest
from rig import EVERY_OPERATION, assert_all_checked, results

# Haswell lacks AVX-512. Nehalem, DPDK's own minimum, also lacks AVX and PCLMULQDQ.
CPUS = ["Haswell", "Nehalem"]

if platform.machine() == "x86_64":

    @pytest.mark.parametrize("cpu", CPUS)
    def test_checked_traffic_needs_no_newer_instruction(rig, cpu):
        traffic = f"--json --op {EVERY_OPERATION} --size 61,9000 --count 50 --timeout 30"
        process = rig.spawn("qemu-x86_64", "-cpu", cpu, rig.program, *traffic.split())
        assert_all_checked(results(process), 50)
