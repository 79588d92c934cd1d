"""The plain values that results are read as."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from .._public import public
from .outcome import Outcome


@public()
@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class Probe:
    """One probe and how it ended. `address` is empty if a name did not resolve.

    `time` is when it was sent or refused, in seconds since the epoch, and `round` counts from 0.
    Probes that differ only in those two are equal.
    """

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
    time: float | None = field(default=None, compare=False)
    round: int = field(default=0, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        members = {name: getattr(self, name) for name in self.__slots__}
        members["outcome"] = self.outcome.value
        return members

    def __repr__(self) -> str:
        port = "" if self.port is None else f" {self.port}"
        rtt = "" if self.rtt is None else f" in {self.rtt * 1000:.3f} ms"
        where = f"{self.address or self.target} {self.protocol}{port}"
        return f"<Probe {where}: {self.outcome}{rtt}. {self.reason}>"


def _unpickle(probe: Probe, state: list[object]) -> None:
    """Members that are newer than the pickle take their defaults."""
    for position, member in enumerate(fields(probe)):
        value = state[position] if position < len(state) else member.default
        object.__setattr__(probe, member.name, value)


# Set afterwards, since before Python 3.11.4 `dataclass` replaces the class's own.
Probe.__setstate__ = _unpickle  # type: ignore[attr-defined]


@public()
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
        """Its members as plain values, ready for JSON."""
        return asdict(self)
