"""Describes what programs depend on in an installation, a fact to a line."""

import re
from pathlib import Path

from process import run


def exports(library: Path) -> list[str]:
    """Each symbol that it defines, with its version."""
    lines = [line.split() for line in run("nm", "-D", "--defined-only", library).splitlines()]
    return sorted(name for _, kind, name in lines if kind != "A")


class Headers:
    def __init__(self, include: Path, scratch: Path) -> None:
        self._compiler = ["gcc", "-std=c11", "-I", include]
        self._scratch = scratch
        self._files = sorted(include.glob("uroce/*.h"))
        text = "".join(file.read_text() for file in self._files)
        self._code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)

    def functions(self) -> dict[str, str]:
        """Each one's prototype, without the names of its parameters."""
        listing = self._scratch / "prototypes"
        run(*self._compiler, "-fsyntax-only", "-aux-info", listing, self._source(""))
        found = re.findall(r"/uroce/\w+\.h:.*\*/ extern (.*?(\w+) \(.*);", listing.read_text())
        return dict(sorted((name, prototype) for prototype, name in found))

    def layout(self) -> list[str]:
        """The size of each struct, the place of each field, and the value of each constant."""
        prints = []
        for name, body in sorted(re.findall(r"^struct (\w+) \{(.*?)^\};", self._code, re.M | re.S)):
            prints.append(f'"struct {name}: %zu bytes\\n", sizeof(struct {name})')
            for field in map(_name_of_field, body.split(";")[:-1]):
                prints.append(f'"  {field}: %zu bytes at %zu\\n", '
                              f"sizeof(((struct {name}*)0)->{field}), "
                              f"offsetof(struct {name}, {field})")
        constants = set(re.findall(r"\bUROCE_\w+", self._code))
        for name in sorted(constants - set(re.findall(r"#ifndef (\w+)", self._code))):
            prints.append(f'"{name} = %lld\\n", (long long){name}')

        main = "".join(f"printf({arguments});\n" for arguments in prints)
        program = self._scratch / "layout"
        run(*self._compiler, "-o", program, self._source(f"int main(void) {{\n{main}}}\n"))
        return run(program).splitlines()

    def _source(self, code: str) -> Path:
        includes = ["stddef.h", "stdio.h", *(f"uroce/{file.name}" for file in self._files)]
        source = self._scratch / "source.c"
        source.write_text("".join(f"#include <{name}>\n" for name in includes) + code)
        return source


def _name_of_field(declaration: str) -> str:
    found = re.search(r"\(\*(\w+)\)", declaration) or re.search(r"(\w+)(\[.*\])?$", declaration)
    assert found, declaration
    return found[1]
