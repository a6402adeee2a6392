"""What the benchmarks measure, and how it is summed up."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

WEFT = "Weft"


@dataclass(frozen=True)
class Comparison:
    """One problem. The cases of a group are averaged into one bar of the plot."""

    group: str
    case: str
    # For one call of each contender: Weft, then the baseline, then any others.
    seconds: dict[str, float]
    # The least speed-up over the baseline that the group should reach on average.
    goal: float | None = None
    # What one call does, as "flops" or "bytes".
    work: dict[str, float] = field(default_factory=dict)
    # Its place in its part, by which the results of several processes are sorted.
    number: int = 0

    @property
    def baseline(self) -> str:
        return list(self.seconds)[1]

    def speedup(self, contender: str = WEFT) -> float:
        return self.seconds[self.baseline] / self.seconds[contender]

    def _describe(self, contender: str) -> str:
        seconds = self.seconds[contender]
        text = f"{contender} {seconds * 1e6:,.1f} us"
        if "flops" in self.work:
            return f"{text} ({self.work['flops'] / seconds / 1e12:.0f} TFLOP/s)"
        if "bytes" in self.work:
            return f"{text} ({self.work['bytes'] / seconds / 1e12:.2f} TB/s)"
        return text

    def __str__(self) -> str:
        times = ", ".join(map(self._describe, self.seconds))
        return f"{self.speedup():5.2f}x  {self.group}, {self.case}: {times}"


@dataclass(frozen=True)
class Group:
    name: str
    cases: list[Comparison]

    @property
    def baseline(self) -> str:
        return self.cases[0].baseline

    @property
    def others(self) -> list[str]:
        """The further contenders that ran every case."""
        names = list(self.cases[0].seconds)[2:]
        return [name for name in names if all(name in case.seconds for case in self.cases)]

    def speedup(self, contender: str = WEFT) -> float:
        return statistics.geometric_mean(case.speedup(contender) for case in self.cases)

    @property
    def worst(self) -> float:
        return min(case.speedup() for case in self.cases)

    def __str__(self) -> str:
        notes = [f"{self.speedup():5.2f}x  {self.name}, against {self.baseline}"]
        if len(self.cases) > 1:
            notes.append(f"worst {self.worst:.2f}")
        if goal := self.cases[0].goal:
            under = sum(case.speedup() < goal for case in self.cases)
            notes.append(f"goal {goal:.2f} {'met' if self.speedup() >= goal else 'MISSED'}")
            if 0 < under < len(self.cases):
                notes.append(f"{under} of {len(self.cases)} under it")
        notes += [f"{self.speedup() / self.speedup(name):.2f} of {name}" for name in self.others]
        return "; ".join(notes)


def group_cases(comparisons: Iterable[Comparison]) -> list[Group]:
    groups: dict[str, Group] = {}
    for comparison in comparisons:
        groups.setdefault(comparison.group, Group(comparison.group, [])).cases.append(comparison)
    return list(groups.values())
