"""Probes endpoints round after round, and keeps the reply that counts for each."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from .... import _native
from ...._errors import RawprobeError
from ...._evidence.replies import INTERRUPTED, Reply, Sign, not_sent
from ...._evidence.requests import Egress
from ...._intervals import Intervals
from ...._net.network import Network
from ...._results.outcome import Outcome
from ...plan.blocks import ROUNDS, ProbeBlock
from .paths import Paths
from .records import SILENCE, is_final, is_firewalls, is_plain_silence, read_record, weight
from .sender import Batch, Sender, connects_in, has_room_for, syns_within
from .slots import Part, Piece, Slots

FEW_ENDPOINTS, SENDS_TO_FEW = 160, 5
# The timeouts from the first round to the last.
_SPREAD = {SENDS_TO_FEW: 0.3, ROUNDS: 0.2}
_LOWEST_RATE, _HIGHEST_RATE = 500, 10_000
_BETWEEN_CONTROLS, _MAX_CONTROLS_A_ROUND = 16, 32
_RESOLUTION_TIME = 3.1  # for which the kernel keeps asking for a neighbour
# After Ctrl-C, a block with more probes than this reports only its answers, to return promptly.
_MAX_TO_READ_IN_HASTE = 2048
_MOST_REFUSALS = 255

Controls = dict[int, float]
"""Slots that are known to answer, with the seconds that they took."""


def sends_for(endpoints: int) -> int:
    return SENDS_TO_FEW if endpoints <= FEW_ENDPOINTS else ROUNDS


class DirectProbes:
    """Each endpoint has a slot, which gathers what all its sends showed."""

    def __init__(self, timeout: float, network: Network | None, rate: float | None) -> None:
        self.timeout = timeout
        self.paths = Paths(network)
        self.slots = Slots()
        self.sender = Sender(rate, self._read)
        self.round_trips: Controls = {}
        """Of every slot that was answered."""
        self.icmp_errors = 0
        self.refusals = bytearray()
        """How many of a slot's sends may have met a firewall that says so."""
        self.unconfirmed = Intervals()
        """Slots whose probes a limiter may have stopped."""
        self._network = network
        self._parts: dict[ProbeBlock, dict[Egress | None, list[Part]]] = {}
        self._replies: list[Reply | None] = []
        self._distinct: dict[Reply, Reply] = {}
        self._final = Intervals()
        self._newly_final: list[int] = []
        self._finished = Intervals()
        self._failure = INTERRUPTED
        self._planned = 0

    def _add(self, block: ProbeBlock, values: Intervals, egress: Egress | None) -> list[Part]:
        ways = self._parts.setdefault(block, {})
        if block.base and egress not in ways:
            ways[egress] = list(self.slots.add(block.base, values, block.methods, egress))
            self._replies += [None] * (self.slots.count - len(self._replies))
            self.refusals += bytes(self.slots.count - len(self.refusals))
        return ways.get(egress, [])

    def add(self, blocks: Iterable[ProbeBlock], egress: Egress | None = None) -> Intervals:
        """Returns their slots."""
        return self.slots.of([p for b in blocks for p in self._add(b, b.values, egress)])

    def add_part_of(self, block: ProbeBlock, values: Intervals, egress: Egress) -> Intervals:
        return self.slots.of(self._add(block, values, egress))

    def add_other_ways(self, blocks: Iterable[ProbeBlock]) -> Intervals:
        return self.slots.of(
            [
                part
                for block in blocks
                if block.base
                for egress, values in self.paths.other_ways(block.base, block.values).items()
                for part in self._add(block, values, egress)
            ]
        )

    def has_other_ways(self, block: ProbeBlock) -> bool:
        return any(self._parts.get(block, {}))

    def parts(self, block: ProbeBlock) -> list[Part]:
        return [part for parts in self._parts.get(block, {}).values() for part in parts]

    def _note(self, slot: int, reply: Reply) -> None:
        known = self._replies[slot]
        if known is None or (known is not reply and weight(reply) > weight(known)):
            self._replies[slot] = reply
        if reply is not SILENCE and is_final(reply):
            self._newly_final.append(slot)

    def _read(self, batch: Batch, *outcomes: Outcome) -> None:
        for slot, row in batch.rows(*outcomes):
            if is_plain_silence(row):
                self._note(slot, SILENCE)
            elif row.outcome is not Outcome.UNSENT:
                reply = read_record(row, self.slots.endpoint(slot), self.paths)
                # Most slots end alike, so keeping that costs a pointer each.
                self._note(slot, self._distinct.setdefault(reply, reply))
                self.icmp_errors += row.icmp_type is not None
                if is_firewalls(reply):
                    self.refusals[slot] = min(self.refusals[slot] + 1, _MOST_REFUSALS)
                if row.outcome is Outcome.ANSWERED:
                    self.round_trips.setdefault(slot, row.rtt or 0.0)

    def read_answers(self) -> None:
        """Takes in those of the rounds that are still waiting."""
        for batch in self.sender.live:
            self._read(batch, Outcome.ANSWERED, Outcome.CLOSED, Outcome.REJECTED, Outcome.DENIED)

    def open_among(self, slots: Intervals) -> Intervals:
        """Those that another send might yet show more of."""
        self.read_answers()
        return slots - self._final_slots()

    def _final_slots(self) -> Intervals:
        if self._newly_final:
            self._final, self._newly_final = self._final | Intervals.of(self._newly_final), []
        return self._final

    def is_open(self, slot: int) -> bool:
        reply = self._replies[slot]
        return not (reply and is_final(reply))

    def is_silent(self, slot: int) -> bool:
        return (self._replies[slot] or SILENCE).sign is Sign.SILENCE

    @contextmanager
    def probing(self, slots: Intervals) -> Iterator[None]:
        """Short of an answer, these slots count as untested unless the block runs to its end."""
        self._finished -= slots
        try:
            yield
            self.finish()
            self._finished |= slots
        except RawprobeError as error:
            self._failure = not_sent("message", f"{str(error).capitalize()}.")
        finally:
            for batch in self.sender.abandon():
                is_large = len(batch.slots) > _MAX_TO_READ_IN_HASTE
                self._read(batch, *[Outcome.ANSWERED, Outcome.CLOSED] * is_large)

    def finish(self) -> None:
        """Waits for what has been sent."""
        if self.sender.live:
            self.sender.wait(self.timeout / 2)
            self.paths.look_at_links()
            self.sender.wait()

    def _with_controls(self, pieces: list[Piece], controls: Controls) -> list[Piece]:
        among = list(self.slots.pieces(Intervals.of(controls), 1))
        # One UDP probe to a port holds up the next, so that kind goes only at the end.
        repeatable = [piece for piece in among if piece.part.protocol != "udp"]
        spacing = max(_BETWEEN_CONTROLS, math.ceil(len(pieces) / _MAX_CONTROLS_A_ROUND))
        mixed = pieces[:spacing]
        for start in range(spacing, len(pieces), spacing):
            mixed += repeatable + pieces[start : start + spacing]
        return mixed + among

    def _crowds_the_link(self, pieces: Sequence[Piece]) -> bool:
        """An engine bounds its own unresolved neighbours, and knows nothing of another's."""
        if self._network is None or self.slots.count <= _native.MAX_UNRESOLVED:
            return False
        count = 0
        for family in (4, 6):
            ends = (
                (part.endpoint(slots[0]).address.value, part.endpoint(slots[-1]).address.value)
                for part, slots in pieces
                if part.start.family == family
            )
            count += (Intervals(ends) & self._network.on_link(family)).size
        return count > _native.MAX_UNRESOLVED

    def send_rounds(
        self,
        slots: Intervals,
        controls: Controls | None = None,
        *,
        sends: int | None = None,
        interval: float | None = None,
        timeout: float | None = None,
    ) -> list[Batch]:
        """Sends to each slot until it answers, or has had its sends. Does not wait for the last.

        A round's probes go on waiting while the later rounds are sent, for up to one more timeout.
        """
        timeout, controls, batches = timeout or self.timeout, controls or {}, []
        slots = self.open_among(slots)
        sends = sends or sends_for(slots.size)
        interval = interval or timeout * _SPREAD[sends] / (sends - 1)
        # A transparent proxy funnels every connect into one listen queue, which drops a burst
        # without a word. So a small round is spread out, as far as that costs little time.
        rate = min(max(slots.size / (timeout / 16), _LOWEST_RATE), _HIGHEST_RATE)
        extension = min(timeout, (sends - 1) * max(interval, slots.size / rate))
        self._planned = self.sender.sent + slots.size * sends
        for turn in range(sends):
            slots = self.open_among(slots)
            if turn >= ROUNDS:
                # The further sends are against loss, and a refusal was not lost.
                slots = Intervals.of(filter(self.is_silent, slots))
            if not slots:
                break
            began, pieces = time.monotonic(), self.slots.in_order(slots, turn == 0)
            # Where descriptors are short, a longer wait would only keep other probes back.
            share = (sends - 1 - turn) / max(1, sends - 1) * has_room_for(connects_in(pieces))
            batches += self.sender.send(
                self._with_controls(pieces, controls),
                timeout + extension * share,
                rate,
                controls,
                syns_within(timeout + extension),
            )
            if turn + 1 < sends:
                self.sender.wait(began + interval - time.monotonic())
                if self.sender.live and self._crowds_the_link(pieces):
                    self.sender.pause(_RESOLUTION_TIME)
        self._planned = 0
        return batches

    def progress(self) -> tuple[int, int]:
        sent = self.sender.sent
        return sent, max(sent, self._planned)

    def reply(self, slot: int, *, is_finished: bool = False, doubts: bool = True) -> Reply:
        """`doubts` what looks like a block, where the probe was held back or may have been."""
        reply = self._replies[slot := self.slots.twins.get(slot, slot)]
        if reply is not None and reply is not SILENCE and is_final(reply):
            return reply
        if reply is None or not (is_finished or slot in self._finished):
            return self._failure
        if not doubts or reply.sign is Sign.NOT_SENT:
            return reply
        if reply.sign is Sign.SILENCE and self.paths.has_trouble:
            address, _, _, egress = self.slots.endpoint(slot)
            if unsent := self.paths.why_unsent(address, egress):
                return unsent
        return not_sent("limiter") if self.unconfirmed and slot in self.unconfirmed else reply

    def replies(self, part: Part) -> Iterator[tuple[range, Reply]]:
        """For each run of slots that ended alike."""
        is_finished = not self.slots.of([part]) - self._finished
        if not is_finished and len(part.slots) > _MAX_TO_READ_IN_HASTE // 2:
            yield part.slots, self._failure
            settled = Intervals(self._final_slots().within(part.slots[0], part.slots[-1]))
            for slot in islice(settled, _MAX_TO_READ_IN_HASTE):
                yield range(slot, slot + 1), self.reply(slot)
            return
        start, last = part.slots.start, self.reply(part.slots.start, is_finished=is_finished)
        for slot in part.slots:
            if (reply := self.reply(slot, is_finished=is_finished)) != last:
                yield range(start, slot), last
                start, last = slot, reply
        yield range(start, part.slots.stop), last
