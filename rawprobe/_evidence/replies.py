"""What came back. These are facts: their meaning is for the judge, and words for the report."""

import enum
from collections.abc import Hashable
from typing import NamedTuple

from .._results.outcome import Row

THE_TARGET = "target"
"""Stands for the responder where each probed address answered for itself."""


class Sign(enum.Enum):
    """Unordered. Whatever a transport does not recognise is OTHER."""

    ANSWER = enum.auto()
    RELAYED = enum.auto()
    """A proxy says that it connected."""
    REFUSED = enum.auto()
    TRIED = enum.auto()
    """Something on the way passed it on, and got nowhere."""
    PORT_CLOSED = enum.auto()
    HUNG_UP = enum.auto()
    SILENCE = enum.auto()
    """Nothing accepted it."""
    STALLED = enum.auto()
    """It was accepted, and then nothing came."""
    NOT_SENT = enum.auto()
    """A local failure, overload, or a login that could not be made."""
    OTHER = enum.auto()


class Speaker(enum.Enum):
    KERNEL = enum.auto()
    FILTER = enum.auto()
    TARGET = enum.auto()
    WITNESS = enum.auto()
    UNKNOWN = enum.auto()


class Detail(NamedTuple):
    kind: str = ""
    """What sort of reply or failure it is, as in "http" or "errno". The report's words go by it."""
    code: int = 0
    """A status, or an errno."""
    items: tuple[str, ...] = ()
    """What it names: a proxy's label for its error, addresses, paths, or a system's own message."""
    server: str = ""
    """The Server header."""
    is_tls: bool = False
    """It came after a TLS handshake."""
    is_after_speaking: bool = False
    seconds: float = 0.0
    """For a failure: how long after the connect, or after our opener, it came."""
    record: Row | None = None
    """The engine's, without what differs between like probes."""
    responder: str | None = None


class Reply(NamedTuple):
    sign: Sign
    speaker: Speaker = Speaker.UNKNOWN
    fingerprint: Hashable = None
    """Equal for like replies of one peer. A set is like any set that holds it."""
    detail: Detail = Detail()

    def with_detail(self, **changes: object) -> "Reply":
        return self._replace(detail=self.detail._replace(**changes))  # type: ignore[arg-type]

    @property
    def status(self) -> int:
        return self.detail.code if self.detail.kind == "http" else 0


def fact(
    sign: Sign, kind: str, *items: str, code: int = 0, speaker: Speaker = Speaker.UNKNOWN
) -> Reply:
    return Reply(sign, speaker, (kind, code), Detail(kind, code, items))


def not_sent(kind: str, *items: str, code: int = 0) -> Reply:
    return fact(Sign.NOT_SENT, kind, *items, code=code)


def kernel_refusal(kind: str, code: int = 0) -> Reply:
    return fact(Sign.REFUSED, kind, code=code, speaker=Speaker.KERNEL)


def local_failure(error: OSError) -> Reply:
    return not_sent("error", str(error.strerror or type(error).__name__), code=error.errno or 0)


INTERRUPTED = not_sent("interrupted")
OUT_OF_TIME = not_sent("out-of-time")
