"""The figures of the cases, and the ways to print them."""

import json
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from cases import Case, Group


class Round(NamedTuple):
    uroce: float
    against: float | None

    @property
    def ratio(self) -> float | None:
        return self.uroce / self.against if self.against else None


@dataclass
class Result:
    """A case's figures, one pair from each round."""
    case: Case
    uroce: list[float] = field(default_factory=list)
    against: list[float] = field(default_factory=list)
    # Why there are none.
    skipped: str = ""
    failed: str = ""

    @property
    def measured(self) -> bool:
        return not self.skipped and not self.failed

    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.uroce, self.against) if theirs]

    def median_round(self) -> Round:
        """The round whose ratio is the median, or whose figure is if the goal is for that.

        A row shows one round whole, so that its ratio is that of its own columns. Of two middle
        rounds, this is the one that is worse for uroce."""
        rounds = [Round(*pair) for pair in zip_longest(self.uroce, self.against)]
        by_ratio = self.case.goal is None or self.case.goal.of_ratio
        rounds.sort(key=lambda one: one.ratio if by_ratio and one.ratio is not None else one.uroce,
                    reverse=not self.case.metric.lower_is_better)
        return rounds[len(rounds) // 2]

    def verdict(self) -> str:
        goal = self.case.goal
        if goal is None:
            return ""
        shown = self.median_round()
        reached = shown.ratio if goal.of_ratio else shown.uroce
        assert reached is not None, "a goal for a ratio needs a figure to compare with"
        bound = f"{goal.bound:g}{'x' if goal.of_ratio else ''}"
        if self.case.metric.lower_is_better:
            return f"<= {bound} {'met' if reached <= goal.bound else 'MISSED'}"
        return f">= {bound} {'met' if reached >= goal.bound else 'MISSED'}"

    def cells(self) -> list[str]:
        if not self.measured:
            why = f"skipped: {self.skipped}" if self.skipped else "FAILED"
            return [self.case.name, *[""] * 5, why]
        ratios = self.ratios()
        spread = f"{min(ratios):.2f}-{max(ratios):.2f}" if len(ratios) > 1 else ""
        shown = self.median_round()
        return [self.case.name, rounded(shown.uroce), rounded(shown.against),
                self.case.metric.unit, rounded(shown.ratio), spread, self.verdict()]


def rounded(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if value >= 1000 or value == 0 else 2 if value >= 10 else 3}f}"


def rows_of(group: Group, results: list[Result]) -> list[list[str]]:
    heading = [group.name, "uroce", group.against, "unit", "ratio", "range", "goal"]
    return [heading, *(result.cells() for result in results)]


def as_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def as_markdown(rows: list[list[str]]) -> str:
    heading, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([heading, "|---" * len(rows[0]) + "|\n", *body])


def as_json(results: list[Result]) -> str:
    return json.dumps({result.case.name: {
        "unit": result.case.metric.unit, "uroce": result.uroce, "against": result.against,
        "ratio": result.median_round().ratio if result.measured else None,
        "goal": result.case.goal and result.case.goal._asdict(),
        "skipped": result.skipped or None, "failed": result.failed or None} for result in results})
