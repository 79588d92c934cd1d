"""What was seen, before any rule is applied to it."""

import enum
from typing import NamedTuple

from .._net.addresses import Address
from .._results.outcome import Outcome

# Stands for the responder where each probed address answered for itself.
THE_TARGET = "target"


class ObservationKind(enum.IntEnum):
    """When the two sends of a probe differ, the earlier kind here is the one that counts."""

    REACHED = enum.auto()
    RELAYED = enum.auto()
    RESOLVED = enum.auto()
    FAILED = enum.auto()
    """A local failure or an unsent probe."""
    UNRESOLVED = enum.auto()
    NO_ICMP_SOCKET = enum.auto()
    UNCLEAR = enum.auto()
    """Something answered, and it cannot be told whether that was the target."""
    FORGED_PING = enum.auto()
    RESET = enum.auto()
    REJECTED_FAR_AWAY = enum.auto()
    """The rejection bears the address of a target beyond the first hop, or no address at all."""
    SILENT = enum.auto()
    INTERCEPTED = enum.auto()
    REJECTED = enum.auto()
    DENIED = enum.auto()


class Observation(NamedTuple):
    kind: ObservationKind
    reason: str
    target: str = ""
    address: Address | None = None
    protocol: str | None = None
    port: int | None = None
    via: str | None = None
    outcome: Outcome | None = None
    responder: str | None = None
    name: str = ""
    """The target's name as it goes on the wire, if it is one."""
    by_default: bool = False
    """The rule named no methods."""
    is_sole_method: bool = False

    @property
    def host(self) -> str:
        return self.name or (self.address.host if self.address else "")
