"""Reads the engine's records as replies."""

import errno

from ...._evidence.replies import THE_TARGET, Detail, Reply, Sign, Speaker, fact
from ...._net.addresses import Address
from ...._results.outcome import Cause, Outcome, Row
from .paths import Paths
from .slots import Endpoint

SILENCE = fact(Sign.SILENCE, "nothing")

# A router says these of a dead host too, so they show no firewall.
_HOST_UNREACHABLE = {(4, 3, 1), (4, 3, 7), (6, 1, 3)}
_PORT_UNREACHABLE = {(4, 3, 3), (6, 1, 4)}
_NO_ROUTE = {(4, 3, 0), (4, 3, 6), (6, 1, 0)}
_FAILURES: dict[int, str] = {
    Cause.NO_ICMP_SOCKET: "no-icmp-socket",
    Cause.RECV_FAILED: "half-heard",
}

_Reading = tuple[Sign, Speaker, str]


def _sender(row: Row, address: Address) -> Address | None:
    if row.responder is None:
        return None
    sender = Address(address.family, int.from_bytes(row.responder))
    return sender._replace(zone=address.zone) if sender.needs_zone else sender


def _of_icmp_error(row: Row, endpoint: Endpoint, paths: Paths) -> _Reading:
    address, sender = endpoint.address, _sender(row, endpoint.address)
    icmp = (address.family, row.icmp_type, row.icmp_code)
    is_own = sender is not None and any(own[:2] == sender[:2] for own in paths.own)
    # Some kernels name no sender, or our own address. A real local reject fails the send.
    if endpoint.protocol == "udp" and icmp in _PORT_UNREACHABLE and (is_own or not sender):
        return Sign.NOT_SENT, Speaker.UNKNOWN, "unknown-sender"
    may_be_target = row.responder == row.address or (not sender and row.icmp_type is not None)
    if may_be_target and not paths.is_first_hop(address, endpoint.egress):
        return Sign.PORT_CLOSED, Speaker.UNKNOWN, "far-rejection"
    if icmp in _HOST_UNREACHABLE or row.icmp_type is None:
        return Sign.SILENCE, Speaker.UNKNOWN, "own-error" if is_own else "probe"
    kind = "unroutable" if icmp in _NO_ROUTE else "own-firewall" if is_own else "firewall"
    return Sign.REFUSED, Speaker.FILTER, kind


def _read(row: Row, endpoint: Endpoint, paths: Paths) -> _Reading:
    outcome = row.outcome
    if outcome is Outcome.ANSWERED or row.answered_late:
        return Sign.ANSWER, Speaker.UNKNOWN, "probe"
    if outcome is Outcome.CLOSED and endpoint.protocol == "udp":
        return Sign.PORT_CLOSED, Speaker.TARGET, "probe"
    if outcome is Outcome.CLOSED:
        is_own = endpoint.address.is_loopback
        return Sign.PORT_CLOSED, Speaker.KERNEL if is_own else Speaker.UNKNOWN, "reset"
    if outcome is Outcome.REJECTED:
        return _of_icmp_error(row, endpoint, paths)
    if outcome is Outcome.DENIED:
        kind = "own-firewall" if row.errno == errno.EPERM else "no-route"
        return Sign.REFUSED, Speaker.KERNEL, kind
    if outcome is Outcome.EXPIRED:
        return Sign.SILENCE, Speaker.UNKNOWN, "expired"
    cause = row.detail if outcome is Outcome.ERROR else Cause.ERRNO
    return Sign.NOT_SENT, Speaker.UNKNOWN, _FAILURES.get(cause, "probe")


def is_plain_silence(row: Row) -> bool:
    return row.outcome is Outcome.TIMEOUT and not (row.answered_late or row.saw_stray)


def read_record(row: Row, endpoint: Endpoint, paths: Paths) -> Reply:
    sign, speaker, kind = _read(row, endpoint, paths)
    sender = _sender(row, endpoint.address)
    responder = THE_TARGET if row.responder == row.address else sender and str(sender)
    shared = Row(0, b"", 0, row.code, None, None, None, *row[7:14])
    return Reply(sign, speaker, kind, Detail(kind, record=shared, responder=responder))


def got_there(reply: Reply) -> bool:
    return reply.sign is Sign.ANSWER or reply.speaker is Speaker.TARGET


def is_final(reply: Reply) -> bool:
    """Whether another send can show no more. A firewall may be a limiter; a missing route not."""
    return got_there(reply) or reply.detail.kind in ("no-route", "no-icmp-socket")


def is_firewalls(reply: Reply) -> bool:
    return reply.detail.kind in ("firewall", "own-firewall", "reset", "far-rejection")


def weight(reply: Reply) -> tuple[bool, ...]:
    """Where the sends of one probe differ, the one that shows the least of a block counts."""
    signs = (Sign.NOT_SENT, Sign.PORT_CLOSED, Sign.SILENCE)
    is_not_local = reply.speaker is not Speaker.KERNEL
    return got_there(reply), *(reply.sign is sign for sign in signs), is_not_local
