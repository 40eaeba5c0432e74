"""The build that runs here also runs on emulated CPUs that lack the newer instructions."""

import subprocess

import pytest

KERNELS = {
    "Nehalem": "isa-l",
    "Westmere": "pclmulqdq isa-l",
    "Haswell": "pclmulqdq-avx2 pclmulqdq isa-l",
}


def run_on(cpu, *command):
    done = subprocess.run(["qemu-x86_64", "-cpu", cpu, *command], text=True,
                          capture_output=True, timeout=100, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("cpu", KERNELS)
def test_icrc_kernels(build_dir, cpu):
    lines = run_on(cpu, build_dir / "test/unit/wire/test-icrc", "listed", "guard", "chosen")
    assert "1..3" in lines
    assert f"# kernels: {KERNELS[cpu]}" in lines
