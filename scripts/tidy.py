"""Usage: tidy.py BUILD_DIRECTORY FILE...

Runs clang-tidy on the given sources and headers.

Nearly all of clang-tidy's time goes into the standard headers, which it walks anew for each source.
So sources that share a folder and flags are checked as one. If their private names clash, the
batch is halved until they no longer do.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
# Skips the bodies of templates that nothing instantiates, which are most of the standard library.
LAZY_TEMPLATES = ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20"]
FINDING_START = re.compile(r"^(?=\S+: error: )", re.MULTILINE)
UNITY_FILE = re.compile(r"-unity\d+\.c(pp)?$")
INCLUDED = re.compile(r"^#include ?<(.*)>$", re.MULTILINE)


class Batch(NamedTuple):
    flags: tuple[str, ...]
    files: list[Path]


def parsing_flags(command: str, build: Path) -> tuple[str, ...]:
    """The flags of a compile command that change what the source means."""
    flags: list[str] = []
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-include", "-isystem"):
            flags += [word, next(words)]
        elif word.startswith("-I"):
            # Meson gives each target a scratch folder, which would keep their sources apart.
            if not word.endswith(".p"):
                flags.append(f"-I{(build / word[2:]).resolve()}")
        elif word.startswith("-mstringop-strategy="):
            continue  # Only GCC knows it.
        elif word.startswith(("-D", "-U", "-isystem", "-std=", "-m", "-pthread")):
            flags.append(word)
    return tuple(flags)


def sources_of(unit: Path) -> list[Path]:
    """Meson compiles a target as one generated file, which includes its sources."""
    if not UNITY_FILE.search(unit.name):
        return [unit]
    return [Path(name) for name in INCLUDED.findall(unit.read_text())]


def compiled_sources(build: Path) -> dict[Path, tuple[str, ...]]:
    commands = json.loads((build / "compile_commands.json").read_text())
    return {source.resolve(): parsing_flags(entry["command"], build)
            for entry in commands for source in sources_of(build / entry["file"])}


def batches_of(files: list[Path], sources: dict[Path, tuple[str, ...]]) -> list[Batch]:
    """A header joins the C++ source that lies nearest and, among those, has the most flags."""
    def nearest_source(header: Path) -> Path:
        return max((source for source in sources if source.suffix == ".cpp"),
                   key=lambda source: (len(os.path.commonprefix([source.parts, header.parts])),
                                       len(sources[source])))

    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for file in files:
        source = nearest_source(file) if file.suffix == ".h" else file
        if source not in sources:
            sys.exit(f"{file} is in no meson.build: add it to one, or remove it")
        groups[source.parent, sources[source]].append(file)
    batches = [Batch(flags, members) for (_, flags), members in groups.items()]
    return sorted(batches, key=lambda batch: len(batch.files), reverse=True)


def findings(batch: Batch) -> str:
    suffix = ".c" if batch.files[0].suffix == ".c" else ".cpp"
    with tempfile.NamedTemporaryFile("w", suffix=suffix) as joined:
        joined.writelines(f'#include "{file}"  // NOLINT\n' for file in batch.files)
        joined.flush()
        done = subprocess.run([*CLANG_TIDY, joined.name, "--", *LAZY_TEMPLATES, *batch.flags],
                              capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    half = len(batch.files) // 2
    if half > 0 and "[clang-diagnostic-error]" in done.stdout:
        return "".join(findings(Batch(batch.flags, part))
                       for part in (batch.files[:half], batch.files[half:]))
    return done.stdout or done.stderr or f"clang-tidy ended with status {done.returncode}\n"


def main(build: Path, files: list[Path]) -> int:
    batches = batches_of(files, compiled_sources(build))
    seen: set[str] = set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for text in pool.map(findings, batches):
            # A header's findings come again from each batch that includes it.
            for finding in FINDING_START.split(text):
                if finding and finding not in seen:
                    seen.add(finding)
                    print(finding, end="", flush=True)
    return 1 if seen else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
