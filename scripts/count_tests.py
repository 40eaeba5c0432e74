"""Counts the single test cases in Meson's testlog.json, where a whole program counts as one."""

import json
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

PLAN = re.compile(r"^1\.\.(\d+)", re.MULTILINE)
RESULT = re.compile(r"^(ok|not ok) \d+ (.*?)(?: # (?i:skip)\S* ?(.*))?$", re.MULTILINE)


class Case(NamedTuple):
    outcome: str
    name: str
    reason: str = ""


def reported_cases(tap: str) -> Iterator[Case]:
    for line in RESULT.finditer(tap):
        status, name, skip_reason = line.groups()
        if status != "ok":
            yield Case("failed", name)
        elif skip_reason is not None:
            yield Case("skipped", name, skip_reason)
        else:
            yield Case("passed", name)


def cases_of(program: dict[str, Any]) -> list[Case]:
    """The cases of one test program. Those that a crash or timeout cut off have failed."""
    output, result = program["stdout"], program["result"]
    ending = f"{result}, status {program['returncode']}"
    cases = list(reported_cases(output))
    plan = PLAN.search(output)
    planned = int(plan[1]) if plan else 0
    cases += [Case("failed", f"case {number + 1} of {planned}", f"no result: {ending}")
              for number in range(len(cases), planned)]

    if result not in ("OK", "SKIP"):
        if all(case.outcome != "failed" for case in cases):
            cases.append(Case("failed", "the program", ending))
    elif not cases:
        cases.append(Case("passed" if result == "OK" else "skipped", "the program", output.strip()))
    return cases


def main(log: Path, skips_fail: bool) -> int:
    counts: Counter[str] = Counter()
    # Without root, hundreds of cases skip for the same reason.
    skips: defaultdict[str, list[str]] = defaultdict(list)
    failures = []
    for program in map(json.loads, log.read_text().splitlines()):
        for outcome, name, reason in cases_of(program):
            if outcome == "skipped" and skips_fail:
                outcome, reason = "failed", f"skipped, which CI=true forbids: {reason}"
            case = f"{program['name']}: {name}"
            if outcome == "skipped":
                skips[reason].append(case)
            elif outcome == "failed":
                failures.append(f"failed: {case}" + (f" ({reason})" if reason else ""))
            counts[outcome] += 1
    for reason, (first, *others) in skips.items():
        more = f", and {len(others)} more" if others else ""
        print(f"skipped: {first}{more}" + (f" ({reason})" if reason else ""))
    for failure in failures:
        print(failure)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), skips_fail=os.environ.get("CI") == "true"))
