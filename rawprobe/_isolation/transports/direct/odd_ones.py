"""Finds the few probes that steadily meet silence where a firewall refuses their like."""

from collections.abc import Iterator, Mapping

from ...._evidence.replies import Reply, Sign
from ...._intervals import Intervals
from ...._net.addresses import Address
from .probes import DirectProbes
from .slots import Piece

_MOST_ODD, _REFUSED_FOR_EACH, _SENDS = 128, 3, 3


def _scope(probes: DirectProbes, slot: int) -> Address | None:
    """A reset may be its host's own, so it is the like of that host's probes alone."""
    is_reset = probes.reply(slot, doubts=False).sign is Sign.PORT_CLOSED
    return probes.slots.endpoint(slot).address if is_reset else None


def _suspects(probes: DirectProbes, slots: Intervals) -> Iterator[tuple[int, int]]:
    """Each with a like probe that was refused. Likes take the same way, by the same protocol."""
    groups: dict[object, list[int]] = {}
    for part, each in probes.slots.pieces(slots) if any(probes.refusals) else ():
        hop = probes.paths.first_hop(part.start, part.egress)
        # The gateway's own ports, and hosts on the link, are behind other rules.
        is_near = probes.paths.is_first_hop(part.start, part.egress)
        way = part.start if is_near else hop
        groups.setdefault((part.protocol, part.start.family, part.egress, way), []).extend(each)
    for group in groups.values():
        refused = [slot for slot in group if probes.refusals[slot] and not probes.is_silent(slot)]
        silent = [slot for slot in group if not probes.refusals[slot] and probes.is_silent(slot)]
        if len(refused) >= _REFUSED_FOR_EACH * len(silent):
            likes = {_scope(probes, slot): slot for slot in refused} if silent else {}
            for slot in silent[:_MOST_ODD]:
                like = likes.get(None, likes.get(probes.slots.endpoint(slot).address))
                yield from [] if like is None else [(slot, like)]


def find_odd_ones(
    probes: DirectProbes, slots: Intervals, likes: Mapping[int, int]
) -> dict[int, tuple[int, Reply]]:
    """Gives each its like, with the refusal. `likes` are pairs to look at besides.

    They are sent again, back to back and the like last. A limit on ICMP errors that has room for
    the like's refusal would have had room for theirs.
    """
    refusals = probes.refusals
    suspects = dict(_suspects(probes, slots)) | {
        slot: like for slot, like in likes.items() if refusals[like] and not probes.is_silent(like)
    }
    silent = [slot for slot in suspects if probes.is_silent(slot) and not refusals[slot]]
    odd = {slot: (suspects[slot], probes.reply(suspects[slot])) for slot in silent[:_MOST_ODD]}
    before = {like: refusals[like] for like, _ in odd.values()}
    pieces = [Piece(probes.slots.part(slot), range(slot, slot + 1)) for slot in (*odd, *before)]
    with probes.probing(Intervals.of(odd)):
        for _ in range(_SENDS if odd else 0):
            probes.sender.send(pieces, probes.timeout, None, {})
            probes.sender.wait(probes.timeout / 8)
    # One refusal may be lost.
    steady = {like for like, count in before.items() if refusals[like] - count >= _SENDS - 1}
    return {slot: like for slot, like in odd.items() if like[0] in steady and not refusals[slot]}
