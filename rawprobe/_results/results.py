"""Results, read lazily from the engine's records."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, overload

from .. import _native
from .._errors import TargetError
from .._public import public
from .._text import plural
from .columns import USUAL, Column, column
from .outcome import BY_CODE, Outcome
from .probe import Probe, Stats
from .record_table import Indices, RecordTable, SingleRecords, mask_of
from .totals import Totals

if TYPE_CHECKING:

    class Counts(Counter[Outcome]):
        """A plain `Counter`. Type checkers do not know that an outcome equals its string."""

        def __getitem__(self, outcome: Outcome | str) -> int: ...

else:
    Counts = Counter


@public()
class Results(Sequence[Probe]):
    """A lazy sequence of probes, in input order: by target, address, port, and then round."""

    __slots__ = ("_indices", "_records")

    def __init__(self, records: RecordTable, indices: Indices) -> None:
        self._records = records
        self._indices = indices

    @property
    def stats(self) -> Stats:
        """The counters of the whole run."""
        return Stats(**self._records.counters)

    @property
    def notes(self) -> tuple[str, ...]:
        """How any target that could be misread was read."""
        return self._records.notes

    def _view(self) -> _native.View:
        return _native.View(self._records.table, self._indices)

    def _probe(self, index: int) -> Probe:
        return Probe(**self._records.fields(self._records.row(index)))

    def counts(self) -> Counts:
        """How many probes ended in each `Outcome`, which may be looked up by its string."""
        counted = dict(zip(BY_CODE, self._view().count_outcomes(), strict=True))
        return Counts({outcome: counted[outcome] for outcome in Outcome if counted[outcome]})

    def where(self, *outcomes: Outcome | str) -> "Results":
        """The probes that ended in any of these outcomes."""
        return Results(self._records, self._records.select(self._indices, outcomes))

    def hosts(self, *outcomes: Outcome | str) -> list["Host"]:
        """The probes gathered by address; with outcomes, only the hosts that had any of them.

        `hosts("answered")` is the live hosts, each with all its probes and so with its loss.
        """
        return list(each_host(self, outcomes or Outcome))

    def columns(self, *names: str) -> dict[str, Column]:
        """Members of all the probes, each as one block of memory that numpy and pandas can read.

        With no names: address, port, outcome, rtt, responder, reply_ttl, icmp_type, icmp_code,
        errno, time and round. By name there are also target, protocol, reason, outcome_code,
        family, address_high and address_low. A missing value is NaN, -1 or empty text.
        """
        return {name: column(self._records, self._indices, name) for name in names or USUAL.split()}

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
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
            return Results(self._records, self._indices[position])
        return self._probe(self._indices[position])

    def __iter__(self) -> Iterator[Probe]:
        return (self._probe(index) for index in self._indices)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "Results have no truth value, since probes that failed are results too;"
            " test results.counts()['answered'] or len(results)"
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts().items())
        return f"<Results of {plural(len(self), 'probe')}{': ' if counts else ''}{counts}>"


def single_results(call: _native.Call) -> Results:
    return Results(SingleRecords(call), range(len(call.table)))


@public()
class Host(_native.Sums):
    """The probes of one address, summed up. True when any was answered."""

    __slots__ = ()

    @property
    def _totals(self) -> Totals:
        return Totals._make(self._sums())

    def _names(self) -> tuple[str, str]:
        records = self.probes._records
        return records.names(records.row(self.probes._indices[0]))

    @property
    def probes(self) -> Results:
        """Its probes, in the order sent."""
        if isinstance(source := self._source, _native.Call):
            self._source = source = single_results(source)
        return source

    @property
    def target(self) -> str:
        """The target as it was given."""
        return self._names()[0]

    @property
    def address(self) -> str:
        """The address probed; empty if a name did not resolve."""
        return self._names()[1]

    @property
    def is_alive(self) -> bool:
        """Whether any probe was answered."""
        return bool(self)

    @property
    def sent(self) -> int:
        """The probes that the kernel took. One that was retried counts once."""
        return self._totals.sent

    @property
    def received(self) -> int:
        """How many were answered."""
        return self._totals.received

    @property
    def loss(self) -> float:
        """The share of sent probes that went unanswered, from 0 to 1; 1 if none could be sent."""
        return self._totals.loss

    @property
    def min_rtt(self) -> float | None:
        """The shortest round trip in seconds, or None with no answer."""
        return self._totals.min_rtt

    @property
    def avg_rtt(self) -> float | None:
        """The mean round trip in seconds, or None with no answer."""
        return self._totals.avg_rtt

    @property
    def max_rtt(self) -> float | None:
        """The longest round trip in seconds, or None with no answer."""
        return self._totals.max_rtt

    @property
    def jitter(self) -> float | None:
        """The mean difference between one round trip and the next."""
        return self._totals.jitter

    @property
    def rtts(self) -> list[float]:
        """The round trips of the answered probes in seconds, in order."""
        rtts = self.probes.where(Outcome.ANSWERED).columns("rtt")["rtt"]
        return list(itertools.filterfalse(math.isnan, memoryview(rtts._data).cast("d")))

    @property
    def stddev(self) -> float | None:
        """The standard deviation of the round trips, which ping calls mdev; None with no answer."""
        if self.received < 2:
            return 0.0 if self.received else None
        rtts = self.rtts or [0.0]
        return math.dist(rtts, [math.fsum(rtts) / len(rtts)] * len(rtts)) / math.sqrt(len(rtts))

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        names = "target address is_alive sent received loss min_rtt avg_rtt max_rtt jitter"
        summary = {name: getattr(self, name) for name in names.split()}
        probes = [probe.to_dict() for probe in self.probes]
        return {**summary, "probes": probes, "rtts": self.rtts, "stddev": self.stddev}

    def __reduce__(self) -> tuple[Any, ...]:
        return Host, (self.probes,)

    def __repr__(self) -> str:
        where = f"{self.address or self.target}: {self.received} of {len(self.probes)} answered"
        if self.avg_rtt is None:
            return f"<Host {where}. {self.probes[-1].reason}>"
        return f"<Host {where}, {self.avg_rtt * 1000:.3f} ms on average>"


def each_host(results: Results, outcomes: Iterable[Outcome | str]) -> Iterator[Host]:
    """The hosts that had any of these outcomes, one at a time."""
    records, indices, mask = results._records, results._indices, mask_of(outcomes)
    if not isinstance(indices, range):
        indices = array("I", results._view().gather_hosts())
    ends = iter(array("I", _native.View(records.table, indices).host_stretches(mask)))
    for start, end in zip(ends, ends, strict=True):
        yield Host(Results(records, indices[start:end]))


def lone_host(results: Results) -> Host:
    """Of a run that was given one host."""
    if not len(results):
        raise TargetError("the only target is excluded")
    return Host(results)
