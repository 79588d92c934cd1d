"""What a monitor knows of a target."""

import dataclasses
import math
from array import array
from typing import Any, Literal, NamedTuple, TypeAlias

from .._errors import OptionError
from .._net.addresses import Address, zone_name
from .._probing.plan import Plan
from .._public import public
from .._results.probe import Probe
from .._results.record_table import RecordTable
from .._results.results import Results
from .._results.spans import Span
from .._text import quoted

State: TypeAlias = Literal["unknown", "up", "down"]
STATES: tuple[State, ...] = ("unknown", "up", "down")  # as in rp_health

_PackedAddress: TypeAlias = tuple[int, bytes, int]
_Sums: TypeAlias = tuple[int, int, float, float, float, float, float]


def _unpack(packed: _PackedAddress) -> Address | None:
    family, value, index = packed
    return Address(family, int.from_bytes(value), zone_name(index)) if family else None


class TargetName(NamedTuple):
    """What the engine does not know of a target: its key, its host, and why it has no address."""

    target: str
    host: str
    failure: str


class SettledProbe(NamedTuple):
    """A settled probe, as in rp_monitor_result."""

    number: int
    state: int
    previous_state: int
    round: int
    port: int
    address: _PackedAddress
    record: bytes

    def probe(self, label: TargetName) -> Probe:
        first, protocol = _unpack(self.address), "tcp" if self.port else "icmp"
        plan = Plan(1)
        plan.add(Span(label.host, protocol, first, failure=label.failure), [self.port])
        table = plan.new_table()
        table.__setstate__(self.record)
        (probe,) = Results(RecordTable(table, plan.spans, {}), range(1))
        return dataclasses.replace(probe, round=self.round)


@public()
class TargetTotals:
    """Some probes of a monitored target, summed up. Times are seconds, or None with no answer."""

    __slots__ = ("_jitter_sum", "_max", "_mean", "_min", "_received", "_sent", "_squares")

    def __init__(self, sums: _Sums) -> None:
        self._sent, self._received, self._min, self._mean, self._max = sums[:5]
        self._jitter_sum, self._squares = sums[5:]

    @property
    def sent(self) -> int:
        """The probes that left and have ended. One that failed on this machine is not counted."""
        return self._sent

    @property
    def received(self) -> int:
        """How many were answered."""
        return self._received

    @property
    def loss(self) -> float:
        """The share of sent probes that went unanswered, from 0 to 1; 0 if none was sent."""
        return (self._sent - self._received) / self._sent if self._sent else 0.0

    @property
    def min_rtt(self) -> float | None:
        """The shortest round trip."""
        return self._min if self._received else None

    @property
    def avg_rtt(self) -> float | None:
        """The mean round trip."""
        return self._mean if self._received else None

    @property
    def max_rtt(self) -> float | None:
        """The longest round trip."""
        return self._max if self._received else None

    @property
    def jitter(self) -> float | None:
        """The mean difference between one round trip and the next."""
        return self._jitter_sum / max(1, self._received - 1) if self._received else None

    @property
    def stddev(self) -> float | None:
        """The standard deviation of the round trips."""
        return math.sqrt(self._squares / self._received) if self._received else None

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        names = "sent received loss min_rtt avg_rtt max_rtt jitter stddev"
        return {name: getattr(self, name) for name in names.split()}

    def __repr__(self) -> str:
        mean = f", {self._mean * 1000:.3f} ms on average" if self._received else ""
        return f"<{self._heading()}{self._received:,} of {self._sent:,} answered{mean}>"

    def _heading(self) -> str:
        return "TargetTotals: "


@public()
class TargetStatus(TargetTotals):
    """A monitored target at one moment. Its figures are those of the window; see also `total`."""

    __slots__ = ("_address", "_errors", "_label", "_latest", "_port", "_rtts", "_since", "_total")

    def __init__(
        self,
        label: TargetName,
        status: tuple[_PackedAddress, int, int, float, Any, _Sums, _Sums, bytes],
    ) -> None:
        self._address, self._port, self._errors, self._since, latest, self._total = status[:6]
        super().__init__(status[6])
        self._label, self._latest, self._rtts = label, SettledProbe._make(latest), status[7]

    @property
    def target(self) -> str:
        """The address or name, and for TCP the port, in its usual spelling."""
        return self._label.target

    @property
    def address(self) -> str:
        """The address that is being probed; empty while a name has none."""
        return str(_unpack(self._address) or "")

    @property
    def port(self) -> int | None:
        """The TCP port, or None if it is pinged."""
        return self._port or None

    @property
    def state(self) -> State:
        """Up or down, but unknown at first, and while its probes fail on this machine."""
        return STATES[self._latest.state]

    @property
    def since(self) -> float | None:
        """When the probe that brought this state was sent, in seconds since the epoch."""
        return self._since or None

    @property
    def errors(self) -> int:
        """The probes that failed on this machine, since it was added. None of them is loss."""
        return self._errors

    @property
    def total(self) -> TargetTotals:
        """The figures of all its probes since it was added."""
        return TargetTotals(self._total)

    @property
    def last(self) -> Probe | None:
        """The latest probe to have ended, whose `reason` says how."""
        if not (self._errors or self._total[0]):
            return None
        return self._latest.probe(self._label)

    @property
    def rtts(self) -> list[float]:
        """The round trips in the window, oldest first."""
        return array("f", self._rtts).tolist()

    def percentile(self, percent: float) -> float | None:
        """Of the round trips in the window, by linear interpolation; 50 is the median."""
        if not (isinstance(percent, int | float) and 0 <= percent <= 100):
            raise OptionError(f"percent must be from 0 to 100, not {quoted(percent)}")
        if not (rtts := sorted(self.rtts)):
            return None
        position = percent / 100 * (len(rtts) - 1)
        low, high = rtts[math.floor(position)], rtts[math.ceil(position)]
        return low + (high - low) * (position % 1)

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        names, last = "target address port state since errors", self.last
        return {
            **{name: getattr(self, name) for name in names.split()},
            **super().to_dict(),
            "total": self.total.to_dict(),
            "last": last and last.to_dict(),
        }

    def _heading(self) -> str:
        return f"TargetStatus {self.target}: {self.state}, "


@public()
@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class MonitorEvent:
    """A change in a target's state. `probe` brought it about, and has the time and the reason."""

    target: str
    state: State
    previous: State
    probe: Probe

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        states = {"state": self.state, "previous": self.previous}
        return {"target": self.target, **states, "probe": self.probe.to_dict()}
