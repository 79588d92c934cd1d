"""Direct probes: whole blocks in one sweep of the engine, and single ones as controls."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...._evidence.experiments import Extent
from ...._evidence.replies import Reply, Sign, Speaker, not_sent
from ...._evidence.requests import Request, probe
from ...._intervals import Intervals
from ...._net.addresses import Address
from ...._targets.syntax import Target
from ...plan.blocks import ROUNDS, ProbeBlock, one_method, single
from ...plan.check_plan import CheckPlan
from .controls import REFILL_PAUSE, ControlledProbes
from .last_resorts import LastResort
from .odd_ones import find_odd_ones
from .probes import SENDS_TO_FEW, DirectProbes
from .records import got_there
from .sender import syns_within
from .slots import Part
from .sweep import Sweep

# Linux sends six ICMP errors in a burst, so after about this many the next may be withheld.
_ICMP_BURST = 5
_GENTLE_SECONDS, _GENTLE_RATE, _MAX_GENTLE_SENDS = 3.0, 10.0, 6


class Swept(NamedTuple):
    """Endpoints of a block that got the same reply. The request is for the first of them."""

    request: Request
    reply: Reply
    extent: Extent
    like: Request | None = None
    """A probe that a firewall refuses, where these are the odd ones out."""


class ProbeTransport:
    def __init__(self, plan: CheckPlan) -> None:
        self._plan = plan
        self.probes = DirectProbes(plan.policy.timeout, plan.context.network, plan.policy.rate)
        self.sweep: Sweep | None = None
        self._slots: dict[Request, int] = {}
        self._sent = Intervals()
        self._likes: dict[int, Request] = {}
        self._refusals: dict[Request, Reply] = {}

    def _slot(self, request: Request) -> int:
        if request not in self._slots:
            address = request.destination
            assert isinstance(address, Address)
            methods = one_method(request.protocol or "", request.port)
            block = single(Target.at(address), methods, address)
            self._slots[request] = self.probes.add([block], request.route.egress).nth(0)
        return self._slots[request]

    def _slots_of(self, requests: Iterable[Request]) -> Intervals:
        return Intervals.of(map(self._slot, requests))

    def run_sweep(
        self,
        needed: Sequence[ProbeBlock],
        listed: Sequence[ProbeBlock],
        denied: Sequence[ProbeBlock],
        unlisted: Sequence[ProbeBlock],
        extra: Iterable[Request],
        likes: Mapping[Request, Request],
        last_resorts: Iterable[LastResort],
    ) -> None:
        """`extra` requests go along, which saves waiting for them afterwards. So do `likes`, whose
        values are controls: where one is refused, its key must be too."""
        probes = self.probes
        probes.add([*needed, *listed])
        slots = probes.add([*denied, *unlisted]) | probes.add_other_ways(denied)
        self._sent = self._slots_of([*extra, *likes, *likes.values()])
        for each in last_resorts:
            self._sent |= probes.add_part_of(*each)
        self.sweep = Sweep(probes, needed, listed, slots, self._sent, bool(self._plan.proxies))
        if not self._plan.is_dry_run:
            self.sweep.run()
            pairs = {self._slot(each): self._slot(like) for each, like in likes.items()}
            for slot, (like, refusal) in find_odd_ones(probes, self.sweep.denied, pairs).items():
                self._likes[slot] = probe(*probes.slots.endpoint(like))
                self._refusals[self._likes[slot]] = refusal

    def send_gently(self, requests: Iterable[Request]) -> None:
        """Alone and slowly, after a pause in which limiters refill."""
        probes, slots, timeout = self.probes, self._slots_of(requests), self.probes.timeout
        wanted = math.ceil(_GENTLE_SECONDS * _GENTLE_RATE / slots.size)
        sends = min(max(ROUNDS, wanted), _MAX_GENTLE_SENDS)
        rate = min(slots.size * sends / _GENTLE_SECONDS, _GENTLE_RATE)
        with probes.probing(slots):
            probes.sender.pause(REFILL_PAUSE)
            for turn in range(sends):
                if pieces := probes.slots.in_order(probes.open_among(slots), turn == 0):
                    probes.sender.pause(1 / rate if turn else 0)
                    probes.sender.send(pieces, timeout, rate, {}, syns_within(timeout))

    def _runs(self, part: Part) -> Iterator[tuple[range, Reply, Request | None]]:
        twins, likes = self.probes.slots.twins, self._likes
        for slots, reply in self.probes.replies(part):
            odd = [slot for slot in slots if twins.get(slot, slot) in likes] if likes else []
            yield from ((range(s, s + 1), reply, likes[twins.get(s, s)]) for s in odd)
            rest = Intervals([(slots[0], slots[-1])]) - Intervals.of(odd)
            yield from ((range(first, last + 1), reply, None) for first, last in rest.ranges)

    def swept(self, block: ProbeBlock) -> Iterator[Swept]:
        """Once for each distinct reply, so that a range is not judged address by address."""
        for part in self.probes.parts(block):
            alike: dict[tuple[Reply, Request | None, tuple[int, ...]], list[tuple[int, int]]] = {}
            for slots, reply, like in self._runs(part):
                for span, ports in part.spans(slots):
                    assert span.first
                    ends = span.first.value, span.first.value + span.size - 1
                    alike.setdefault((reply, like, tuple(ports)), []).append(ends)
            for (reply, like, numbers), ranges in alike.items():
                first = part.start._replace(value=ranges[0][0])
                request = probe(first, part.protocol, numbers[0] or None, part.egress)
                extent = Extent(Intervals(ranges), Intervals.of(filter(None, numbers)))
                yield Swept(request, reply, extent, like)

    def like_of(self, request: Request) -> Request | None:
        return self._likes.get(self._slot(request))

    def reply(self, request: Request) -> Reply:
        """As far as it is known. Nothing is sent."""
        return self.probes.reply(self._slot(request), doubts=False)

    def _decoys_that_replied(self) -> list[Reply]:
        decoys = (each for each in self._slots if each.destination in self._plan.decoys)
        return list(filter(got_there, map(self.reply, decoys)))

    def _earn_silence(self, wanted: Intervals, udp: Intervals) -> None:
        """The targets that answered are the controls: a decoy's silence must not be a limiter's."""
        probes, unsent = self.probes, wanted - self._sent
        controlled = ControlledProbes(probes, Intervals.of(probes.round_trips))
        controlled.choose()
        self._sent, doubtful = self._sent | wanted, unsent
        with probes.probing(unsent):
            doubtful = controlled.send(unsent) | (self.sweep.doubtful if self.sweep else unsent)
            if probes.icmp_errors >= _ICMP_BURST and any(map(probes.is_silent, udp)):
                probes.sender.pause(REFILL_PAUSE)
                probes.send_rounds(udp)
        # A limiter may refuse as well as drop.
        unanswered = probes.open_among(wanted)
        with probes.probing(unanswered):
            if self._decoys_that_replied():
                # Among many ports, two losses in a row on one of them would make a leak.
                controlled.send_slowly(unanswered, SENDS_TO_FEW)
            else:
                controlled.send_slowly(doubtful & unanswered, ROUNDS)

    def send(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        yield from ((each, self._refusals[each]) for each in requests if each in self._refusals)
        requests = [each for each in requests if each not in self._refusals]
        udp = self._slots_of(request for request in requests if request.protocol == "udp")
        self._earn_silence(self._slots_of(requests), udp)
        replied = self._decoys_that_replied()
        may_ration_errors = self.probes.icmp_errors >= _ICMP_BURST and any(
            reply.speaker is Speaker.TARGET for reply in replied
        )
        for request in requests:
            # Where nothing answers for decoys, a doubtful silence still confirms a target's answer.
            reply = self.probes.reply(self._slot(request), doubts=bool(replied))
            is_withheld = may_ration_errors and request.protocol == "udp"
            yield (
                request,
                not_sent("icmp-limit") if is_withheld and reply.sign is Sign.SILENCE else reply,
            )

    def progress(self) -> tuple[int, int]:
        return self.probes.progress()
