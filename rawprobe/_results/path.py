"""A trace as users see it."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from .._public import public
from .._text import printable
from .outcome import Outcome


@public()
class Label(NamedTuple):
    """One entry of an MPLS label stack."""

    label: int
    traffic_class: int
    bottom: bool
    ttl: int

    @classmethod
    def _from_entry(cls, entry: int) -> "Label":
        return cls(entry >> 12, entry >> 9 & 7, bool(entry >> 8 & 1), entry & 0xFF)


def _plain(value: Any) -> Any:
    if isinstance(value, Hop):
        return value.to_dict()
    if isinstance(value, Label):
        return value._asdict()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return dict(value)
    return value.value if isinstance(value, Outcome) else value


@public()
@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class Hop:
    """What answered at one TTL. `address` is the first flow's; `addresses` has every flow's."""

    ttl: int
    address: str | None
    addresses: tuple[str, ...]
    names: dict[str, str]
    rtts: tuple[float, ...]
    sent: int
    loss: float
    outcome: Outcome
    icmp_type: int | None
    icmp_code: int | None
    mpls: tuple[Label, ...]
    mtu: int | None
    reason: str

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def __repr__(self) -> str:
        if not self.rtts:
            return f"<Hop {self.ttl}: {self.reason}>"
        who = ", ".join(self.addresses) or "unknown"
        return f"<Hop {self.ttl}: {who} in {min(self.rtts) * 1000:.3f} ms, {self.loss:.0%} loss>"


@public()
@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class Trace:
    """The way to a target. True when the target was reached."""

    target: str
    address: str
    protocol: str
    port: int | None
    reached: bool
    outcome: Outcome
    reason: str
    loss: float
    hops: tuple[Hop, ...]
    paths: tuple[tuple[str | None, ...], ...]
    mtu: int | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Its members as plain values, ready for JSON."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def __bool__(self) -> bool:
        return self.reached

    def __repr__(self) -> str:
        way = " > ".join(hop.address or "*" for hop in self.hops)
        where = self.address or printable(self.target)
        return f"<Trace to {where} by {self.protocol}{': ' if way else ''}{way}. {self.reason}>"
