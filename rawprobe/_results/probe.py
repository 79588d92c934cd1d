"""The plain values that results are read as."""

from dataclasses import asdict, dataclass
from typing import Any

from .outcome import Outcome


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
        """Its members as plain values, ready for JSON."""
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
        """Its members as plain values, ready for JSON."""
        return asdict(self)
