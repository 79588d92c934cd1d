"""What a peer said, reduced to what tells one peer from another. No body is ever kept."""

import enum
import re
from typing import NamedTuple

from ..._net import dns
from ..._net.payloads import NTP_PORT
from ..observation import ObservationKind

GATEWAY_ERRORS = (502, 503, 504)
POLICY_REFUSALS = (403, 405, 407, 451, 501, 511)

_TELLING_BYTES = 48
_JITTER = 0.1
_STATUS_LINE = re.compile(rb"HTTP/[0-9.]+ +([0-9]{3})")
_SERVER = re.compile(rb"(?im)^server:[ \t]*([^\r\n]*)")
_PROXY_ERROR = re.compile(rb"(?im)^(x-squid-error:|proxy-authenticate:|proxy-status:.*error=)")
_UNLIKE_CLOSE = (
    "It was accepted, as a decoy is, then closed with no data, but not as the decoy was."
    " The target itself may have hung up."
)


class ReplyKind(enum.Enum):
    DATA = enum.auto()
    TUNNEL = enum.auto()
    CLOSE = enum.auto()
    SILENCE = enum.auto()
    FAILURE = enum.auto()


class Reply(NamedTuple):
    kind: ReplyKind
    summary: str
    identity: object = None
    is_refusal: bool = False
    status: int = 0
    server: bytes = b""
    head: bytes = b""
    """An HTTP reply's status line and headers."""
    is_marked_as_proxy_error: bool = False
    is_upstream_failure: bool = False
    """A middlebox tried the target and got nowhere, as it would with a dead one."""
    is_upstream_reset: bool = False
    is_off_protocol: bool = False
    """A complaint about the opening, which says less than a reply to the right one."""
    is_tls_alert: bool = False
    is_bare_handshake: bool = False
    """TLS was set up, and nothing was said inside it."""
    is_after_speaking: bool = False
    seconds: float = 0.0
    """For a close: how long after the connect, or after our opening, it came."""

    def matches(self, other: "Reply") -> bool:
        return self.kind is other.kind is ReplyKind.DATA and self.identity == other.identity

    def refuses_in_the_voice_of(self, control: "Reply") -> bool:
        """Whether the software that turned the control away may be refusing this by policy."""
        is_same_speaker = control.is_refusal and control.status and control.server == self.server
        return self.status in POLICY_REFUSALS and bool(is_same_speaker)

    def summary_beside(self, other: "Reply") -> str:
        return "a different reply" if self.summary == other.summary else self.summary

    def ends_like(self, other: "Reply") -> bool:
        """A server that was relayed to hangs up later than a middlebox that refuses."""
        is_as_soon = abs(self.seconds - other.seconds) <= _JITTER + other.seconds / 4
        is_alike = self.is_after_speaking == other.is_after_speaking and is_as_soon
        return self.kind is other.kind and (self.kind is not ReplyKind.CLOSE or is_alike)


CLOSED = Reply(ReplyKind.CLOSE, "a close with no data")
SILENT = Reply(ReplyKind.SILENCE, "silence")
UNFINISHED = Reply(ReplyKind.FAILURE, "its reply never ended")
OUT_OF_TIME = Reply(ReplyKind.FAILURE, "there was no time left to ask")


def failed(error: OSError) -> Reply:
    return Reply(ReplyKind.FAILURE, str(error.strerror or type(error).__name__))


def broken_off(error: OSError) -> Reply:
    """For an error after connecting, when the peer itself may be the cause."""
    if isinstance(error, TimeoutError):
        return SILENT
    return CLOSED if isinstance(error, ConnectionResetError | BrokenPipeError) else failed(error)


def http_reply(head: bytes) -> Reply | None:
    if not (line := _STATUS_LINE.match(head)):
        return None
    status, server = int(line[1]), named[1] if (named := _SERVER.search(head)) else b""
    return Reply(
        ReplyKind.DATA,
        f"HTTP {status}",
        identity=(status, server),
        is_refusal=status >= 400,
        status=status,
        server=server,
        head=head,
        is_marked_as_proxy_error=bool(_PROXY_ERROR.search(head)),
        is_upstream_failure=status in GATEWAY_ERRORS,
    )


def tls_alert(reason: str | None) -> Reply:
    return Reply(ReplyKind.DATA, "a TLS refusal", reason, is_refusal=True, is_tls_alert=True)


def bare_handshake(then: Reply) -> Reply:
    summary, has_closed = f"a TLS handshake, then {then.summary}", then.kind is ReplyKind.CLOSE
    return Reply(ReplyKind.DATA, summary, summary, is_refusal=has_closed, is_bare_handshake=True)


def dns_reply(data: bytes) -> Reply | None:
    message = dns.parse(data)
    if message is None or not message.is_response:
        return None
    is_answer = any(not address.is_sinkhole for address in message.addresses)
    summary = "a DNS answer" if is_answer else f"DNS {message.code_name} with no address"
    return Reply(ReplyKind.DATA, summary, summary, is_refusal=not is_answer)


def opaque_reply(data: bytes, host: str, *, then_closed: bool) -> Reply:
    """A peer that says its piece and hangs up is refusing; one that waits is a service."""
    # Addresses, times and counters differ between two replies of the same peer.
    shape = re.sub(rb"[0-9]+", b"0", data.replace(host.encode(), b""))[:_TELLING_BYTES]
    return Reply(ReplyKind.DATA, "data", hash(shape), is_refusal=then_closed)


def datagram_reply(data: bytes, host: str, port: int) -> Reply:
    if port == NTP_PORT and len(data) >= 48:
        stratum, reference = data[1], data[12:16]
        return Reply(ReplyKind.DATA, "an NTP reply", (stratum, reference), is_refusal=stratum == 0)
    return dns_reply(data) or opaque_reply(data, host, then_closed=False)


def _compare_one(target: Reply, decoy: Reply) -> tuple[ObservationKind, str]:
    if target.kind is ReplyKind.FAILURE:
        return (
            ObservationKind.FAILED,
            f"A decoy is accepted too, and talking to the target failed: {target.summary}.",
        )
    if target.kind is ReplyKind.CLOSE and decoy.kind is not ReplyKind.FAILURE:
        return (
            ObservationKind.INTERCEPTED,
            "A middlebox accepted it, as it does a decoy, then closed with no data.",
        )
    if target.kind not in (ReplyKind.DATA, ReplyKind.CLOSE):
        return ObservationKind.UNCLEAR, "It was accepted, as a decoy is, and then nothing came."
    if decoy.kind is ReplyKind.FAILURE:
        return (
            ObservationKind.FAILED,
            f"A decoy is accepted too, and talking to it failed: {decoy.summary}.",
        )
    if target.matches(decoy):
        if target.is_refusal:
            return (
                ObservationKind.INTERCEPTED,
                f"A middlebox refused it, as it does a decoy, with {target.summary}.",
            )
        return ObservationKind.UNCLEAR, f"It replied with {target.summary}, but so does a decoy."
    if target.is_upstream_failure or target.refuses_in_the_voice_of(decoy):
        return (
            ObservationKind.UNCLEAR,
            f"It got {target.summary} and a decoy {decoy.summary}; either may be a middlebox's.",
        )
    return (
        ObservationKind.REACHED,
        f"The target replied with {target.summary}; a decoy got {decoy.summary_beside(target)}.",
    )


def compare(target: list[Reply], decoy: list[Reply]) -> tuple[ObservationKind, str]:
    """Whether the target was really reached, where a decoy is accepted as well.

    The lists hold the replies to the same openings, the likeliest first.
    """
    pairs = [
        (mine, next(filter(mine.matches, decoy), theirs))
        for mine, theirs in zip(target, decoy, strict=True)
    ]
    spoken = [pair for pair in pairs if pair[0].kind is ReplyKind.DATA]
    telling = [pair for pair in spoken if not pair[0].is_off_protocol] or spoken or pairs[:1]
    failures = [pair for pair in pairs if pair[0].kind is ReplyKind.FAILURE]
    kind, reason = min(_compare_one(*pair) for pair in telling + failures)
    ends_alike = all(mine.ends_like(theirs) for mine, theirs in pairs)
    if kind is ObservationKind.INTERCEPTED and not (spoken or ends_alike):
        return ObservationKind.UNCLEAR, _UNLIKE_CLOSE
    return kind, reason
