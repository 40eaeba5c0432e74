"""What `meson install` gives is whole, and needs no build tree."""

import os
import re

import pytest
from process import run

TOOLS = ["uroce-run", "uroce-testpmd", "uroced"]


@pytest.fixture
def pkg_config(libdir):
    search = f"PKG_CONFIG_PATH={libdir}/pkgconfig"
    return lambda *options: run("env", search, "pkg-config", *options, "uroce").strip()


def test_the_library_is_versioned(libdir, pkg_config):
    version = pkg_config("--modversion")
    soname = f"liburoce.so.{version.split('.')[0]}"
    assert os.readlink(libdir / "liburoce.so") == soname
    assert os.readlink(libdir / soname) == f"liburoce.so.{version}"
    assert f"soname: [{soname}]" in run("readelf", "--dynamic", libdir / soname)


def test_a_program_links_no_libibverbs_through_us(pkg_config):
    assert pkg_config("--libs-only-l") == "-luroce"


def test_no_file_stands_for_the_systems_libibverbs(prefix):
    assert not list(prefix.rglob("libibverbs*"))


def test_the_packages_have_the_projects_version(pytestconfig, pkg_config):
    changelog = pytestconfig.rootpath.parent / "debian/changelog"
    assert changelog.read_text().startswith(f"uroce ({pkg_config('--modversion')}) ")


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_starts_and_has_a_man_page(prefix, libdir, pkg_config, tool):
    # Under /usr the loader needs no help, and is given none.
    system = [f"LD_LIBRARY_PATH={libdir}"] if pkg_config("--variable=prefix") == "/usr" else []
    version = run("env", *system, prefix / "bin" / tool, "--version")
    assert version.split() == [tool, pkg_config("--modversion")]
    assert list(prefix.glob(f"share/man/man?/{tool}.?"))


def test_the_manual_is_there(pytestconfig, prefix):
    pages = {page.name for page in pytestconfig.rootpath.parent.glob("doc/*.md")}
    assert pages
    assert {page.name for page in prefix.glob("share/doc/uroce/doc/*.md")} == pages
    assert (prefix / "share/doc/uroce/CHANGELOG.md").exists()


def test_no_file_looks_for_a_library_outside_the_installation(prefix):
    files = [*prefix.glob("bin/*"), *prefix.rglob("*.so")]
    assert len(files) == len(TOOLS) + 3
    paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", run("readelf", "--dynamic", *files))
    assert all(re.fullmatch(r"\$ORIGIN[^:]*", path) for path in paths), paths


@pytest.mark.parametrize("compiler, language, standard", [
    ("cc", "c", "c11"),
    ("c++", "c++", "c++11"),
    ("c++", "c++", "c++20"),
])
def test_each_header_compiles_alone(prefix, compiler, language, standard):
    headers = list(prefix.glob("include/uroce/*.h"))
    assert headers
    run(compiler, f"-std={standard}", "-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror",
        "-I", prefix / "include", "-x", language, *headers)
