"""Results, read lazily from the engine's records."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, overload

from .._errors import OptionError
from .._text import plural, quoted
from .ledger import Ledger
from .outcome import BY_CODE, Outcome, Row
from .probe import Probe, Stats

__all__ = ["Host", "Probe", "Results", "Stats"]


class Results(Sequence[Probe]):
    """A lazy sequence of probes, in input order: by target, address, port, and then round."""

    __slots__ = ("_indices", "_ledger")

    def __init__(self, ledger: Ledger, indices: "range | array[int]") -> None:
        self._ledger = ledger
        self._indices = indices

    @property
    def stats(self) -> Stats:
        return Stats(**self._ledger.counters)

    @property
    def notes(self) -> tuple[str, ...]:
        """How any target that could be misread was read."""
        return self._ledger.notes

    def _selection(self) -> bytes | None:
        if isinstance(self._indices, array):
            return self._indices.tobytes()
        is_whole = self._indices == range(len(self._ledger.table))
        return None if is_whole else array("I", self._indices).tobytes()

    def counts(self) -> Counter[Outcome]:
        """How many probes ended in each outcome."""
        counted = dict(
            zip(BY_CODE, self._ledger.table.count_outcomes(self._selection()), strict=True)
        )
        return Counter({outcome: counted[outcome] for outcome in Outcome if counted[outcome]})

    def where(self, *outcomes: Outcome | str) -> "Results":
        """The probes that ended in any of these outcomes."""
        mask = 0
        for outcome in outcomes:
            if outcome not in BY_CODE:
                raise OptionError(f"{quoted(outcome)} is not one of {', '.join(Outcome)}")
            mask |= 1 << BY_CODE.index(Outcome(outcome))
        return Results(self._ledger, array("I", self._ledger.table.select(self._selection(), mask)))

    def hosts(self) -> list["Host"]:
        """The probes gathered by address."""
        gathered: dict[tuple[int, bytes], array[int]] = {}
        for index in self._indices:
            gathered.setdefault(self._ledger.table.row(index)[:2], array("I")).append(index)
        return [Host(Results(self._ledger, indices)) for indices in gathered.values()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "probes": [probe.to_dict() for probe in self],
            "counts": {outcome.value: count for outcome, count in self.counts().items()},
            "stats": self.stats.to_dict(),
            "notes": list(self.notes),
        }

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, position: int) -> Probe: ...
    @overload
    def __getitem__(self, position: slice) -> "Results": ...
    def __getitem__(self, position: int | slice) -> "Probe | Results":
        if isinstance(position, slice):
            return Results(self._ledger, self._indices[position])
        return self._ledger.probe(self._indices[position])

    def __iter__(self) -> Iterator[Probe]:
        return map(self._ledger.probe, self._indices)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "Results have no truth value, since probes that failed are results too;"
            " test results.counts()['answered'] or len(results)"
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts().items())
        return f"<Results of {plural(len(self), 'probe')}{': ' if counts else ''}{counts}>"


class Host:
    """The probes of one address, summed up. True when any was answered."""

    __slots__ = ("_probes",)

    def __init__(self, probes: Results) -> None:
        self._probes = probes

    def _rows(self) -> Iterator[Row]:
        return map(self._probes._ledger.row, self._probes._indices)

    def _rtts(self) -> list[float]:
        return [row.rtt or 0.0 for row in self._rows() if row.outcome is Outcome.ANSWERED]

    @property
    def probes(self) -> Results:
        return self._probes

    @property
    def target(self) -> str:
        return self._probes[0].target

    @property
    def address(self) -> str:
        return self._probes[0].address

    @property
    def is_alive(self) -> bool:
        return self.received > 0

    @property
    def sent(self) -> int:
        """The probes that the kernel took. One that was retried counts once."""
        return sum(row.was_sent for row in self._rows())

    @property
    def received(self) -> int:
        return len(self._rtts())

    @property
    def loss(self) -> float:
        """The share of sent probes that went unanswered, from 0 to 1; 1 if none could be sent."""
        sent = self.sent
        return (sent - self.received) / sent if sent else 1.0

    @property
    def min_rtt(self) -> float | None:
        return min(self._rtts(), default=None)

    @property
    def avg_rtt(self) -> float | None:
        rtts = self._rtts()
        return sum(rtts) / len(rtts) if rtts else None

    @property
    def max_rtt(self) -> float | None:
        return max(self._rtts(), default=None)

    @property
    def jitter(self) -> float | None:
        """The mean difference between one round trip and the next."""
        rtts = self._rtts()
        steps = [abs(later - earlier) for earlier, later in itertools.pairwise(rtts)]
        return sum(steps) / max(len(steps), 1) if rtts else None

    def to_dict(self) -> dict[str, Any]:
        names = "target address is_alive sent received loss min_rtt avg_rtt max_rtt jitter"
        summary = {name: getattr(self, name) for name in names.split()}
        return {**summary, "probes": [probe.to_dict() for probe in self._probes]}

    def __bool__(self) -> bool:
        return self.is_alive

    def __repr__(self) -> str:
        where = f"{self.address or self.target}: {self.received} of {len(self._probes)} answered"
        if self.avg_rtt is None:
            return f"<Host {where}. {self._probes[-1].reason}>"
        return f"<Host {where}, {self.avg_rtt * 1000:.3f} ms on average>"
