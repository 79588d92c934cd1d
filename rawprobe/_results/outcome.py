"""How a probe ended."""

import enum
from typing import NamedTuple

from .._public import public


@public()
class Outcome(enum.StrEnum):
    """Every planned probe ends in exactly one of these."""

    ANSWERED = "answered"
    """An echo reply, a completed handshake, or UDP data."""
    CLOSED = "closed"
    """A TCP reset, or port-unreachable to UDP from the target's own address."""
    REJECTED = "rejected"
    """Any other ICMP error that quotes this probe."""
    EXPIRED = "expired"
    """The TTL ran out on the way."""
    DENIED = "denied"
    """This machine's kernel refused: no route, a local firewall, seccomp."""
    TIMEOUT = "timeout"
    """It was sent and nothing came back."""
    ERROR = "error"
    """A local failure, or a name that did not resolve. Says nothing about the network."""
    UNSENT = "unsent"
    """The run was interrupted first."""


# The engine's numbering, as in rp_state.
BY_CODE = (Outcome.UNSENT, *(outcome for outcome in Outcome if outcome is not Outcome.UNSENT))


class Cause(enum.IntEnum):
    """Why a probe ended in an error, as in rp_cause."""

    ERRNO = 0
    UNRESOLVED = 1
    NO_ICMP_SOCKET = 2
    REPLY_DROPPED = 3
    RECV_FAILED = 4
    OWN_PORT = 5


class Row(NamedTuple):
    """A record as the engine gives it. Addresses are 16 bytes in either family."""

    span: int
    address: bytes
    port: int
    code: int
    rtt: float | None
    responder: bytes | None
    reply_ttl: int | None
    icmp_type: int | None
    icmp_code: int | None
    errno: int | None
    detail: int
    was_sent: bool
    answered_late: bool
    saw_stray: bool
    time: float | None = None
    round: int = 0

    @property
    def outcome(self) -> Outcome:
        return BY_CODE[self.code]
