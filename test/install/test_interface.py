"""The installed libraries and headers are what released/ records."""

import difflib
from pathlib import Path

import pytest
from interface import Headers, exports

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def headers(prefix, tmp_path):
    return Headers(prefix / "include", tmp_path)


@pytest.fixture
def check(build_dir):
    def compare(name, lines):
        recorded, found = RELEASED / name, build_dir / "test/install" / name
        found.write_text("".join(f"{line}\n" for line in lines))
        changes = "\n".join(difflib.unified_diff(recorded.read_text().splitlines(), lines, n=1))
        assert not changes, (f"{changes}\nPrograms depend on every recorded line. "
                             f"If you only added, and on purpose: cp {found} {recorded}")
    return compare


@pytest.mark.parametrize("library", [
    "liburoce.so",
    "uroce/libibverbs.so",
    "uroce/liburoce-direct.so",
])
def test_a_library_exports_what_is_recorded(libdir, check, library):
    check(f"{Path(library).stem}.txt", exports(libdir / library))


def test_liburoce_exports_exactly_what_the_headers_declare(libdir, headers):
    names = [symbol.partition("@@")[0] for symbol in exports(libdir / "liburoce.so")]
    assert sorted(names) == list(headers.functions())


def test_prototypes_are_as_recorded(headers, check):
    check("prototypes.txt", list(headers.functions().values()))


def test_structs_and_constants_are_as_recorded(headers, check):
    check("layout.txt", headers.layout())
