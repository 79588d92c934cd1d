"""Controls: endpoints that are known to answer, sent among the probes whose silence is at stake.

One that is lost there shows a limiter, or loss. The silence then has to be earned again, slowly.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Iterable
from itertools import islice

from ...._intervals import Intervals
from ...plan.blocks import ROUNDS
from .probes import Controls, DirectProbes, sends_for
from .sender import Batch, syns_within
from .slots import Part, Piece

REFILL_PAUSE = 1.0  # seconds; also what Linux takes to allow itself another ICMP error
MAX_SLOW_TIMEOUTS, MIN_SLOW_SECONDS = 15, 5.0
_OVERTIME = 60.0  # seconds, for slow sends that are on course to be done by then
_STRETCH = 2  # round trips of a control that a probe waits at least
_FIRST_RATE, _LOWEST_RATE, _SPEED_UP = 24.0, 2.0, 1.15
_BURSTS_A_SECOND, _MAX_BURST = 6, 64
_MAX_LOSSES_IN_A_ROW = 6
_QUICK_PATIENCE = 0.15
# Loss is outweighed by more sends, until a probe's chance of losing them all is this small.
_CHANCE, _MAX_SENDS, _FEWEST_TO_MEASURE, _MORE_TRIES = 1e-5, 8, 40, 2


def _loss(batches: list[Batch]) -> float:
    """The share of the controls that was lost, at the most. A few controls measure nothing."""
    lost, sent = sum(len(each.lost) for each in batches), sum(b.control_count for b in batches)
    if lost and sent < _FEWEST_TO_MEASURE:
        return 1.0
    return min(1.0, (lost + math.sqrt(lost)) / sent) if lost else 0.0


def _sends_against(loss: float) -> float:
    return math.inf if loss == 1 else math.log(_CHANCE, loss) if loss else 0


class ControlledProbes:
    """Sends slots among controls, which are chosen from the `candidates` that have answered."""

    def __init__(self, probes: DirectProbes, candidates: Intervals) -> None:
        self._probes, self._candidates = probes, candidates
        self._working: dict[tuple[bool, str, int], int] = {}
        self.has_lost_control = False

    def choose(self) -> None:
        """The first to answer of each kind. Another sender's would go ahead of the others."""
        probes = self._probes
        probes.read_answers()
        for slot in probes.round_trips:
            if slot in self._candidates:
                address, protocol, _, egress = probes.slots.endpoint(slot)
                if not (probes.paths.is_own(address) or (egress and egress.sender)):
                    is_far = not probes.paths.is_first_hop(address, egress)
                    self._working.setdefault((is_far, protocol, address.family), slot)

    @property
    def controls(self) -> Controls:
        return {slot: self._probes.round_trips[slot] for slot in self._working.values()}

    @property
    def timeout(self) -> float:
        return max([self._probes.timeout, *(_STRETCH * each for each in self.controls.values())])

    def _control_for(self, part: Part) -> int | None:
        """The one that is likeliest to meet the same limiter."""
        if part.start.is_loopback or not self._working:
            return None

        def likeness(kind: tuple[bool, str, int]) -> tuple[bool, ...]:
            is_far, protocol, family = kind
            return is_far, protocol == part.protocol, family == part.start.family, protocol == "tcp"

        return self._working[max(self._working, key=likeness)]

    def _by_control(self, slots: Intervals) -> dict[int, Intervals]:
        found: dict[int, list[tuple[int, int]]] = {}
        for part, each in self._probes.slots.pieces(slots):
            if (control := self._control_for(part)) is not None:
                found.setdefault(control, []).append((each[0], each[-1]))
        return {control: Intervals(ranges) for control, ranges in found.items()}

    def _pieces(self, slots: Iterable[int]) -> list[Piece]:
        return [Piece(self._probes.slots.part(slot), range(slot, slot + 1)) for slot in slots]

    def _shut_out(self, controls: Controls, tries: int) -> set[int]:
        """Some limiters shut a source out only once it has tried enough."""
        sender, lost = self._probes.sender, set(controls)
        for _ in range(tries):
            left = {slot: controls[slot] for slot in lost}
            batches = sender.send(self._pieces(left), self.timeout, None, left)
            sender.wait()
            lost = {slot for batch in batches for slot in batch.lost}
        return lost

    def send(self, slots: Intervals, sends: int | None = None) -> Intervals:
        """At full speed. Returns the slots that showed nothing while their control was lost."""
        probes = self._probes
        by_control = self._by_control(probes.open_among(slots))
        controls = {slot: probes.round_trips[slot] for slot in by_control}
        sends = sends or sends_for(probes.open_among(slots).size)
        batches = probes.send_rounds(slots, controls, sends=sends, timeout=self.timeout)
        probes.finish()
        while sends < _sends_against(_loss(batches)) <= _MAX_SENDS and probes.open_among(slots):
            batches += probes.send_rounds(slots, controls, sends=ROUNDS, timeout=self.timeout)
            probes.finish()
            sends += ROUNDS
        is_outweighed = sends >= _sends_against(_loss(batches))
        lost = {slot for batch in batches for slot in batch.lost if not is_outweighed}
        if controls and probes.open_among(slots):
            lost |= self._shut_out(controls, 1 + _MORE_TRIES * is_outweighed)
        self.has_lost_control |= bool(lost)
        return probes.open_among(Intervals(r for slot in lost for r in by_control[slot].ranges))

    def _send_burst(self, burst: list[int], control: int) -> bool:
        """The control follows the others back to back. A limiter that lets it through therefore
        had room for them all."""
        sender, seconds = self._probes.sender, self._probes.round_trips[control]
        pieces, syns = self._pieces([*burst, control]), syns_within(self.timeout)
        batches: list[Batch] = sender.send(pieces, self.timeout, None, {control: seconds}, syns)

        def is_heard() -> bool:
            return all(batch.has_heard_controls() for batch in batches)

        sender.wait(_STRETCH * seconds + _QUICK_PATIENCE, until=is_heard)
        return is_heard() and not any(batch.lost for batch in batches)

    def _earn(self, slots: Intervals, control: int, sends: int, deadline: float) -> Intervals:
        """Returns the slots that did not get their sends in bursts whose control got through."""
        probes, limit = self._probes, self._probes.sender.limit
        in_order = (slot for piece in probes.slots.in_order(slots, True) for slot in piece.slots)
        again, earned = deque[int](), Counter[int]()
        rate, losses, start = _FIRST_RATE, 0, time.monotonic()

        def has_time(now: float) -> bool:
            share = earned.total() / (slots.size * sends)
            return now < deadline or now - start < share * (deadline + _OVERTIME - start)

        while losses < _MAX_LOSSES_IN_A_ROW and has_time(began := time.monotonic()):
            size = 1 if limit else min(max(1, round(rate / _BURSTS_A_SECOND)), _MAX_BURST)
            burst = list(islice(in_order, size))
            burst += [again.popleft() for _ in range(min(size - len(burst), len(again)))]
            if not burst:
                break
            if self._send_burst(burst, control):
                earned.update(burst)
                rate, losses = rate * _SPEED_UP, 0
            else:
                rate, losses = (
                    max(min(rate, len(burst) * _BURSTS_A_SECOND) / 2, _LOWEST_RATE),
                    losses + 1,
                )
            probes.read_answers()
            again += [slot for slot in burst if earned[slot] < sends and probes.is_open(slot)]
            if again or losses or len(earned) < slots.size:
                probes.sender.pause(began + (len(burst) + 1) / rate - time.monotonic())
        return slots - Intervals.of(slot for slot, count in earned.items() if count >= sends)

    def send_slowly(self, slots: Intervals, sends: int | None = None) -> None:
        """As fast as the controls bear, and within a bound. What is left is marked unconfirmed."""
        probes = self._probes
        slots = probes.open_among(slots)
        deadline = time.monotonic() + max(MIN_SLOW_SECONDS, MAX_SLOW_TIMEOUTS * self.timeout)
        for control, each in self._by_control(slots).items():
            probes.unconfirmed |= each
            left = self._earn(each, control, sends or sends_for(slots.size), deadline)
            probes.unconfirmed -= each - left
        probes.finish()
