"""What one run gave, and taking runs in turn."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class RunError(Exception):
    """A program gave no measurement."""


@dataclass(frozen=True)
class Sample:
    """`done` counts replies, or the calls, rows or rules of work that has none."""

    done: int
    expected: int
    seconds: float
    cpu: float
    peak_bytes: int | None = None
    extras: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.done == self.expected

    @property
    def rate(self) -> float:
        return self.done / self.seconds


@dataclass
class Series:
    """One contender's runs, by the round in which each was made."""

    samples: dict[int, Sample] = field(default_factory=dict)
    failure: str | None = None

    @property
    def whole(self) -> dict[int, Sample]:
        return {number: sample for number, sample in self.samples.items() if sample.is_whole}

    @property
    def lossy_runs(self) -> int:
        return len(self.samples) - len(self.whole)


class Spread(NamedTuple):
    median: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread | None":
        ordered = sorted(values)
        return cls(statistics.median(ordered), ordered[0], ordered[-1]) if ordered else None

    def show(self, form: str) -> str:
        if self.lowest == self.highest:
            return f"{self.median:{form}}"
        return f"{self.median:{form}} ({self.lowest:{form}} to {self.highest:{form}})"


class Contender(NamedTuple):
    name: str
    run: Callable[[], Sample]
    # A slow one takes part in the first rounds only.
    most_runs: int | None = None


def in_turn(contenders: list[Contender], rounds: int) -> dict[str, Series]:
    """Each round runs everyone once, in the reverse of the last round's order."""
    results = {contender.name: Series() for contender in contenders}
    for number in range(rounds):
        for name, run, most_runs in reversed(contenders) if number % 2 else contenders:
            series = results[name]
            if series.failure or number >= (most_runs or rounds):
                continue
            try:
                series.samples[number] = run()
            except RunError as error:
                series.failure = str(error)
    return results
