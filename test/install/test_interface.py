"""The installed libraries, headers and tools are what released/ records."""

import difflib
import re
from pathlib import Path

import pytest
from interface import Headers, exports

ROOT = Path(__file__).parents[2]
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
    "uroce/liburoce-verbs.so",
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


def test_vendor_errors_keep_their_numbers(check):
    enum = re.search(r"enum class Cause.*?\{(.*?)\}", (ROOT / "roce/resource/cause.h").read_text(),
                     re.S)
    names = [name.strip() for name in enum[1].split(",")[:-1]]
    check("vendor-errors.txt", [f"{name} = {number}" for number, name in enumerate(names)])


def test_options_are_as_recorded(prefix, check):
    """test/manual holds the man pages to --help, and the page of counters to the device."""
    lines = []
    for page in sorted(prefix.glob("share/man/man[18]/*"), key=lambda page: page.name):
        tags = re.findall(r"^\.TP\n(.*)", page.read_text().replace("\\-", "-"), re.M)
        options = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(tags)))
        lines += [f"{page.stem} {option}" for option in sorted(options)]
    check("options.txt", lines)


def test_counters_are_as_recorded(prefix, check):
    page = prefix / "share/doc/uroce/doc/counters.md"
    cells = re.findall(r"^\| (`.*?) \|", page.read_text(), re.M)
    check("counters.txt", sorted(set(re.findall(r"`(\w+)`", " ".join(cells)))))
