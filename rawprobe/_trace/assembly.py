"""Puts a trace together from its replies. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._results.outcome import Outcome
from .._results.path import Hop, Label, Trace
from .._results.reasons import INTERRUPTED
from .._text import plural

ENDINGS = (Outcome.ANSWERED, Outcome.CLOSED, Outcome.REJECTED)
_LOCAL = (Outcome.ERROR, Outcome.DENIED)


class HopReply(NamedTuple):
    """What became of one probe."""

    ttl: int
    flow: int
    outcome: Outcome
    responder: str | None = None
    rtt: float | None = None
    icmp_type: int | None = None
    icmp_code: int | None = None
    mtu: int | None = None
    mpls: tuple[Label, ...] = ()
    reason: str = ""
    errno: int | None = None

    @property
    def ends_path(self) -> bool:
        return self.outcome in ENDINGS

    def came_from(self, target: str) -> bool:
        """Any member answers for a multicast target."""
        return self.outcome is Outcome.ANSWERED or (self.ends_path and self.responder == target)

    @property
    def was_heard(self) -> bool:
        return self.ends_path or self.outcome is Outcome.EXPIRED


class Subject(NamedTuple):
    target: str
    address: str
    protocol: str
    port: int | None


class Width(NamedTuple):
    """What a search for the path MTU found."""

    mtu: int | None = None
    reports: tuple[HopReply, ...] = ()
    notes: tuple[str, ...] = ()


def path_ends(replies: Iterable[HopReply]) -> dict[int, int]:
    """For each flow that has one, the lowest TTL at which the target or a rejection answered."""
    ends: dict[int, int] = {}
    for reply in replies:
        if reply.ends_path:
            ends[reply.flow] = min(reply.ttl, ends.get(reply.flow, reply.ttl))
    return ends


def furthest(replies: Iterable[HopReply]) -> int:
    return max((reply.ttl for reply in on_path(list(replies)) if reply.was_heard), default=0)


def on_path(replies: Sequence[HopReply]) -> list[HopReply]:
    """Without the probes that were sent further than their path goes."""
    ends = path_ends(replies)
    return [reply for reply in replies if reply.ttl <= ends.get(reply.flow, reply.ttl)]


def silent_before_ends(replies: Sequence[HopReply]) -> list[tuple[int, int]]:
    """Each TTL and flow between the last router that answered and the end of that flow's path."""
    gap = []
    for flow, end in path_ends(replies).items():
        heard = (r.ttl for r in replies if r.flow == flow and r.was_heard and r.ttl < end)
        gap += [(ttl, flow) for ttl in range(max(heard, default=0) + 1, end)]
    return gap


def distance_notes(replies: Sequence[HopReply]) -> tuple[str, ...]:
    """Silence before the target is a router that never answers, unless the path loses packets."""
    heard = {(reply.ttl, reply.flow) for reply in replies if reply.was_heard}
    lost = {(reply.ttl, reply.flow) for reply in replies if reply.outcome is Outcome.TIMEOUT}
    gap = silent_before_ends(replies)
    # A hop that answers for some flows is there, whatever the others lost.
    if not (heard & lost and {ttl for ttl, _ in gap} - {ttl for ttl, _ in heard}):
        return ()
    return (
        "The distance is uncertain: this path loses packets, so a silent hop at its end may not"
        " exist.",
    )


def _most_telling(replies: Sequence[HopReply]) -> HopReply:
    order = (*ENDINGS, Outcome.EXPIRED, *_LOCAL, Outcome.TIMEOUT, Outcome.UNSENT)
    return min(replies, key=lambda reply: (order.index(reply.outcome), reply.flow))


def _loss(replies: Sequence[HopReply]) -> tuple[int, float]:
    """A probe that failed here, or was cut short, says nothing about loss."""
    lost = sum(reply.outcome is Outcome.TIMEOUT for reply in replies)
    sent = lost + sum(reply.was_heard for reply in replies)
    return sent, lost / sent if sent else 1.0


def _responders(replies: Sequence[HopReply]) -> tuple[str, ...]:
    by_flow = sorted(replies, key=lambda reply: reply.flow)
    return tuple(dict.fromkeys(reply.responder for reply in by_flow if reply.responder))


def _hop(
    ttl: int, replies: Sequence[HopReply], names: Mapping[str, str], mtus: Mapping[str, int]
) -> Hop:
    addresses = _responders(replies)
    telling = _most_telling(replies or [HopReply(ttl, 0, Outcome.UNSENT, reason=INTERRUPTED)])
    sent, loss = _loss(replies)
    return Hop(
        ttl=ttl,
        address=addresses[0] if addresses else None,
        addresses=addresses,
        names={address: names[address] for address in addresses if address in names},
        rtts=tuple(reply.rtt for reply in replies if reply.rtt is not None),
        sent=sent,
        loss=loss,
        outcome=telling.outcome,
        icmp_type=telling.icmp_type,
        icmp_code=telling.icmp_code,
        mpls=next((reply.mpls for reply in replies if reply.mpls), ()),
        mtu=min((mtus[address] for address in addresses if address in mtus), default=None),
        reason=telling.reason,
    )


def _paths(replies: Sequence[HopReply]) -> tuple[tuple[str | None, ...], ...]:
    flows: dict[int, dict[int, str | None]] = {}
    for reply in sorted(replies, key=lambda reply: reply.flow):
        if reply.was_heard:
            flows.setdefault(reply.flow, {}).setdefault(reply.ttl, reply.responder)
    found = (tuple(map(hops.get, range(1, max(hops) + 1))) for hops in flows.values())
    return tuple(dict.fromkeys(found))


def _ending(address: str, replies: Sequence[HopReply], last: int) -> tuple[bool, Outcome, str]:
    if arrivals := [r for r in replies if r.came_from(address)]:
        best = _most_telling(arrivals)
        return True, best.outcome, f"Reached in {plural(best.ttl, 'hop')}. {best.reason}"
    if rejections := [reply for reply in replies if reply.ends_path]:
        best = _most_telling(rejections)
        return False, best.outcome, best.reason
    beyond = [reply for reply in replies if reply.ttl > last]
    if not beyond and replies and replies[-1].outcome is not Outcome.UNSENT:
        return False, Outcome.EXPIRED, f"The target is more than {plural(last, 'hop')} away."
    if failures := [reply for reply in beyond if reply.outcome in _LOCAL]:
        best = _most_telling(failures)
        return False, best.outcome, best.reason
    if not beyond or any(reply.outcome is Outcome.UNSENT for reply in beyond):
        return False, Outcome.UNSENT, INTERRUPTED
    if not last:
        return False, Outcome.TIMEOUT, "Nothing answered, not even the first hop."
    who = ", ".join(_responders([reply for reply in replies if reply.ttl == last]))
    return False, Outcome.TIMEOUT, f"Nothing answered beyond hop {last} ({who or 'unknown'})."


def assemble(
    subject: Subject,
    every_reply: Sequence[HopReply],
    width: Width,
    names: Mapping[str, str],
    doubts: Sequence[str] = (),
) -> Trace:
    replies, last = on_path(every_reply), furthest(every_reply)
    too_big = [reply for reply in (*width.reports, *replies) if reply.mtu]
    mtus = {reply.responder: reply.mtu for reply in too_big if reply.responder and reply.mtu}
    by_ttl: dict[int, list[HopReply]] = {ttl: [] for ttl in range(1, last + 1)}
    for reply in replies:
        by_ttl.get(reply.ttl, []).append(reply)
    reached, outcome, reason = _ending(subject.address, replies, last)
    ends = path_ends(replies)
    # A flow that never arrived counts as lost once for each probe sent as far as any flow went.
    final = [reply for reply in replies if reply.ttl == ends.get(reply.flow, last)]
    lost = HopReply(last, 0, Outcome.TIMEOUT)
    missed = [lost if r.was_heard and not r.came_from(subject.address) else r for r in final]
    return Trace(
        **subject._asdict(),
        reached=reached,
        outcome=outcome,
        reason=reason,
        loss=_loss(missed)[1] if reached else 1.0,
        hops=tuple(_hop(ttl, here, names, mtus) for ttl, here in by_ttl.items()),
        paths=_paths(replies),
        mtu=width.mtu or min((reply.mtu for reply in too_big if reply.mtu), default=None),
        notes=(*width.notes, *doubts),
    )
