"""Debian's MPICH, over UCX, and conda-forge's, over UCX and libfabric."""

import shutil
from pathlib import Path

import pytest

from process import Process, run

SOURCE = Path(__file__).parents[1] / "dropin/programs/collectives.c"


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """The launcher, and the program."""
    program = tmp_path_factory.mktemp("debian") / "collectives"
    run("mpicc.mpich", SOURCE, "-o", program)
    return "mpiexec.mpich", program


@pytest.fixture(scope="module")
def conda(tmp_path_factory, build_dir):
    prefix = build_dir / "conda-mpich"
    if not (prefix / "bin/mpiexec").exists():
        if not shutil.which("micromamba"):
            pytest.skip("conda-forge's MPICH needs micromamba")
        with Process("micromamba", "create", "--yes", "--prefix", prefix,
                     "--channel", "conda-forge", "mpich") as installing:
            installing.succeed(timeout=600)
    # Outside the prefix, so that only its run path leads to conda's libibverbs.
    program = tmp_path_factory.mktemp("conda") / "collectives"
    run(prefix / "bin/mpicc", "-cc=gcc", SOURCE, "-o", program, f"-Wl,-rpath,{prefix}/lib")
    return prefix / "bin/mpiexec", program


@pytest.mark.parametrize("build, netmod", [("debian", "ucx"), ("conda", "ucx"), ("conda", "ofi")])
def test_force_rdma_puts_collectives_and_windows_on_the_device(request, host, build, netmod):
    mpiexec, program = request.getfixturevalue(build)
    job = [mpiexec, "-genv", "MPIR_CVAR_CH4_NETMOD", netmod, "-n", 3, program, "all"]
    assert host.run("--force-rdma", *job, timeout=120).count("of 3 is right") == 3
    # Each rank's largest all-to-all has 256 KiB for each peer, and so have its put and its get.
    assert host.counters()["rx_bytes"] > 3 * 4 * 2**18


@pytest.mark.parametrize("wraps_each_rank", [False, True])
def test_conda_starts_though_its_libibverbs_is_not_the_systems(host, conda, wraps_each_rank):
    mpiexec, program = conda
    launch = [mpiexec, "-n", 2]
    words = [*launch, *host.launcher] if wraps_each_rank else [*host.launcher, *launch]
    with Process(*host.namespace.enter, *words, program) as job:
        assert job.succeed(timeout=120).count("of 2 is right") == 2
