"""Results, read lazily from the engine's records."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NoReturn, overload

from .. import _native
from .._errors import OptionError
from .._text import plural, quoted
from .addresses import Address
from .outcome import BY_CODE, Outcome, Row
from .plan import Span
from .reasons import explain


@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class Probe:
    """One probe and how it ended. `address` is empty if a name did not resolve."""

    target: str
    address: str
    protocol: str
    port: int | None
    outcome: Outcome
    rtt: float | None
    responder: str | None
    reply_ttl: int | None
    icmp_type: int | None
    icmp_code: int | None
    errno: int | None
    reason: str

    def to_dict(self) -> dict[str, Any]:
        members = {name: getattr(self, name) for name in self.__slots__}
        members["outcome"] = self.outcome.value
        return members

    def __repr__(self) -> str:
        port = "" if self.port is None else f" {self.port}"
        rtt = "" if self.rtt is None else f" in {self.rtt * 1000:.3f} ms"
        where = f"{self.address or self.target} {self.protocol}{port}"
        return f"<Probe {where}: {self.outcome}{rtt}. {self.reason}>"


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Counters of a whole run."""

    sent: int = 0
    duplicates: int = 0
    late: int = 0
    corrupted: int = 0
    ignored: int = 0
    kernel_drops: int = 0
    system_calls: int = 0
    socket_type: str | None = None
    seconds: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class Ledger:
    """What every view of one run shares."""

    table: _native.Table
    spans: list[Span]
    stats: Stats
    notes: tuple[str, ...] = ()

    def row(self, index: int) -> Row:
        return Row._make(self.table.row(index))

    def address(self, row: Row, packed: bytes) -> Address:
        """The probed or the responding address of a row."""
        first = self.spans[row.span].first
        assert first is not None
        address = Address(first.family, int.from_bytes(packed))
        return address._replace(zone=first.zone) if first.zone and address.needs_zone else address

    def probe(self, index: int) -> Probe:
        row = self.row(index)
        span = self.spans[row.span]
        responder = None
        if span.first is None:
            shown, reason = "", f"The name did not resolve: {span.failure}."
        else:
            address = self.address(row, row.address)
            shown, sender = str(address), "The target"
            if row.responder == row.address:
                responder = shown
            elif row.responder is not None:
                responder = sender = str(self.address(row, row.responder))
            elif row.outcome is Outcome.REJECTED:
                sender = "A host on the way"
            reason = explain(row, span.protocol, address, sender)
        return Probe(
            target=span.target,
            address=shown,
            protocol=span.protocol,
            port=row.port or None,
            outcome=row.outcome,
            rtt=row.rtt,
            responder=responder,
            reply_ttl=row.reply_ttl,
            icmp_type=row.icmp_type,
            icmp_code=row.icmp_code,
            errno=row.errno,
            reason=reason,
        )


class Results(Sequence[Probe]):
    """A lazy sequence of probes, in input order: by target, address, port, and then round."""

    __slots__ = ("_indices", "_ledger")

    def __init__(self, ledger: Ledger, indices: "range | array[int]") -> None:
        self._ledger = ledger
        self._indices = indices

    @property
    def stats(self) -> Stats:
        return self._ledger.stats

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
