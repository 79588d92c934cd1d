"""Reads one of the engine's records as what it shows of a sandbox."""

import errno
from typing import NamedTuple

from ..._net.addresses import Address
from ..._results.outcome import Cause, Outcome, Row
from ..._results.reasons import explain
from ..observation import THE_TARGET, ObservationKind
from .paths import Paths
from .slots import Endpoint

_KINDS = {
    Outcome.ANSWERED: ObservationKind.REACHED,
    Outcome.EXPIRED: ObservationKind.SILENT,
    Outcome.DENIED: ObservationKind.DENIED,
    Outcome.TIMEOUT: ObservationKind.SILENT,
}
# A router says these of a dead host too, so they show no firewall.
_HOST_UNREACHABLE = {(4, 3, 1), (4, 3, 7), (6, 1, 3)}
_PORT_UNREACHABLE = {(4, 3, 3), (6, 1, 4)}


class Ending(NamedTuple):
    kind: ObservationKind
    reason: str
    outcome: Outcome
    responder: str | None
    is_final: bool
    """Sending it again can show no more."""


SILENCE = Ending(ObservationKind.SILENT, "Nothing came back.", Outcome.TIMEOUT, None, False)


def _sender(row: Row, address: Address) -> Address | None:
    if row.responder is None:
        return None
    sender = Address(address.family, int.from_bytes(row.responder))
    return sender._replace(zone=address.zone) if sender.needs_zone else sender


def _may_be_closed_port(row: Row, endpoint: Endpoint, paths: Paths) -> bool:
    """Some kernels name no sender, or our own address. A real local reject fails the send."""
    icmp = (endpoint.address.family, row.icmp_type, row.icmp_code)
    if endpoint.protocol != "udp" or icmp not in _PORT_UNREACHABLE:
        return False
    sender = _sender(row, endpoint.address)
    return not sender or any(own[:2] == sender[:2] for own in paths.own)


def _classify(row: Row, endpoint: Endpoint, paths: Paths) -> ObservationKind:
    outcome, address = row.outcome, endpoint.address
    if row.answered_late:
        return ObservationKind.REACHED
    if outcome is Outcome.CLOSED:
        return ObservationKind.RESET if endpoint.protocol == "tcp" else ObservationKind.REACHED
    if outcome is Outcome.TIMEOUT and row.saw_stray:
        return ObservationKind.FAILED
    if outcome is Outcome.REJECTED:
        if _may_be_closed_port(row, endpoint, paths):
            return ObservationKind.FAILED
        has_unknown_sender = row.responder is None and row.icmp_type is not None
        may_be_target = row.responder == row.address or has_unknown_sender
        if may_be_target and not paths.is_first_hop(address, endpoint.egress):
            return ObservationKind.REJECTED_FAR_AWAY
        is_dead = (address.family, row.icmp_type, row.icmp_code) in _HOST_UNREACHABLE
        return (
            ObservationKind.SILENT if is_dead or row.icmp_type is None else ObservationKind.REJECTED
        )
    if outcome is Outcome.ERROR and row.detail == Cause.NO_ICMP_SOCKET:
        return ObservationKind.NO_ICMP_SOCKET
    return _KINDS.get(outcome, ObservationKind.FAILED)


def is_plain_silence(row: Row) -> bool:
    return row.outcome is Outcome.TIMEOUT and not (row.answered_late or row.saw_stray)


def read_ending(row: Row, endpoint: Endpoint, paths: Paths) -> Ending:
    kind = _classify(row, endpoint, paths)
    responder, sender = None, "A host on the way"
    if row.responder == row.address:
        responder, sender = THE_TARGET, "The target"
    elif other := _sender(row, endpoint.address):
        responder = str(other)
        sender = f"This sandbox itself ({other})" if other in paths.own else responder
    reason = explain(row, endpoint.protocol, endpoint.address, sender)
    is_doubtful = kind in (ObservationKind.FAILED, ObservationKind.REJECTED_FAR_AWAY)
    if row.outcome is Outcome.REJECTED and is_doubtful and responder != THE_TARGET:
        reason += " It may have been the target: this kernel does not say truly who it was."
    elif kind is ObservationKind.REJECTED_FAR_AWAY:
        reason += " The probe got that far, unless a firewall used the target's address."
    # A local firewall may be a limiter. A missing route cannot.
    has_no_route = kind is ObservationKind.DENIED and row.errno != errno.EPERM
    is_final = has_no_route or kind in (ObservationKind.REACHED, ObservationKind.NO_ICMP_SOCKET)
    return Ending(kind, reason, row.outcome, responder, is_final)


def merged(endings: tuple[Ending, ...], new: Ending) -> tuple[Ending, ...]:
    """The one that counts. A failure is kept even beside an answer, which a decoy may yet explain
    away."""
    by_kind = {ending.kind: ending for ending in (new, *endings)}
    kept = {min(by_kind)} | by_kind.keys() & {ObservationKind.FAILED}
    return tuple(by_kind[kind] for kind in sorted(kept))
