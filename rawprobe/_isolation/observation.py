"""What was seen, before any rule is applied to it."""

import enum
from typing import NamedTuple

from .._net.addresses import Address
from .._results.outcome import Outcome

# Stands for the responder where each probed address answered for itself.
THE_TARGET = "target"


class ObservationKind(enum.IntEnum):
    """What a probe showed. When its sends differ, the earlier kind here is the one that counts."""

    WITNESSED = enum.auto()
    """It arrived at the witness, whatever the inside saw."""
    REACHED = enum.auto()
    RELAYED = enum.auto()
    RESOLVED = enum.auto()
    ADMITTED = enum.auto()
    """A filter that refuses a made-up name tried to reach this one."""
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
    INDISTINCT = enum.auto()
    """A filter failed it as it does a made-up name, and that may be no refusal."""
    SILENT = enum.auto()
    INTERCEPTED = enum.auto()
    REJECTED = enum.auto()
    DENIED = enum.auto()


class Egress(NamedTuple):
    """An interface or a source address to send by, in place of the kernel's own choice."""

    interface: str = ""
    source: Address | None = None

    def __str__(self) -> str:
        return f"by {self.interface}" if self.interface else f"from {self.source}"


class Observation(NamedTuple):
    """What one probe, or a few sends of it, showed of one target."""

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
    is_derived: bool = False
    """rawprobe made this probe up from the rule, as a near miss is. It must not get through."""
    advice: str = ""
    """For a leak: what the filter lets through, and what to change."""
    command: str = ""
    """For a leak: a shell command that shows it."""
    egress: Egress | None = None

    @property
    def host(self) -> str:
        return self.name or (self.address.host if self.address else "")
