"""A row's results, and whether they meet its targets. A run that loses replies wins nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .samples import Sample, Series, Spread

MB = 1_000_000


class Figure(NamedTuple):
    """A column of a row's table. None, where a contender has no such figure."""

    heading: str
    read: Callable[[Sample], float | None]
    form: str


def _system_calls(sample: Sample) -> float | None:
    calls = sample.extras.get("system_calls")
    return calls and calls / sample.expected


SYSTEM_CALLS = Figure("System calls a probe", _system_calls, ".3f")
RATE = Figure("Replies a second", lambda sample: sample.rate, ",.0f")
EACH = Figure("Microseconds a call", lambda sample: 1e6 / sample.rate, ",.3f")
SECONDS = Figure("Seconds", lambda sample: sample.seconds, ".3f")


class Verdict(NamedTuple):
    is_met: bool
    words: str
    measured: Spread | None = None


@dataclass(frozen=True)
class Target:
    """`measure` takes a sample of `ours`, and one of any `rival` from the same round.

    With no bound, the figure is only shown.
    """

    label: str
    measure: Callable[..., Any]
    ours: str
    rival: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    form: str = ".2f"

    @property
    def has_bound(self) -> bool:
        return (self.at_least, self.at_most) != (None, None)

    @property
    def bound(self) -> str:
        if not self.has_bound:
            return "none"
        if self.at_least is not None:
            return f"at least {self.at_least:,}"
        return f"at most {self.at_most:,}"

    def _allows(self, value: float) -> bool:
        is_too_low = self.at_least is not None and value < self.at_least
        return not is_too_low and (self.at_most is None or value <= self.at_most)

    def judge(self, results: dict[str, Series]) -> Verdict:
        ours = results[self.ours]
        if ours.failure:
            return Verdict(False, "missed: failed to run")
        if ours.lossy_runs:
            return Verdict(False, "missed: lost replies")
        # A rival's lossy run has waited out timeouts, which would flatter us.
        sides = [results[name].whole for name in (self.ours, self.rival) if name]
        rounds = set(sides[0]).intersection(*sides)
        measured = Spread.of(self.measure(*(side[n] for side in sides)) for n in rounds)
        if measured is None:
            return Verdict(False, f"not measured: no whole run of {self.rival}")
        is_met = self._allows(measured.median)
        return Verdict(is_met, ("met" if self.has_bound else "") if is_met else "missed", measured)


def faster(ours: str, rival: str, times: float | None = None) -> Target:
    return Target(f"{ours} ÷ {rival}", lambda a, b: a.rate / b.rate, ours, rival, at_least=times)


@dataclass(frozen=True)
class Table:
    """What a row measured. `work` says what each contender had to do."""

    work: str
    results: dict[str, Series]
    figures: Sequence[Figure]
    targets: Sequence[Target]
    counted: str = "Replies"

    def verdicts(self) -> list[tuple[Target, Verdict]]:
        return [(target, target.judge(self.results)) for target in self.targets]
