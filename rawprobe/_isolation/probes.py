"""Probes blocks directly, round after round, and gives what came of it as observations."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from .. import _native
from .._errors import RawprobeError
from .._intervals import Intervals
from .._results.outcome import Outcome
from .._results.reasons import INTERRUPTED
from .context import Context
from .observation import Egress, Observation, ObservationKind
from .scope.blocks import ROUNDS, ProbeBlock
from .sending.endings import SILENCE, Ending, is_plain_silence, merged, read_ending
from .sending.paths import Paths
from .sending.sender import Batch, Sender, connects_in, has_room_for, syns_within
from .sending.slots import Part, Piece, Slots

FEW_ENDPOINTS, SENDS_TO_FEW = 64, 5
# The timeouts from the first round to the last.
_SPREAD = {SENDS_TO_FEW: 0.3, ROUNDS: 0.2}
_LOWEST_RATE, _HIGHEST_RATE = 500, 10_000
_BETWEEN_CONTROLS, _MAX_CONTROLS_A_ROUND = 16, 32
_RESOLUTION_TIME = 3.1  # for which the kernel keeps asking for a neighbour
# After Ctrl-C, a block with more probes than this reports only its answers, to return promptly.
_MAX_TO_READ_IN_HASTE = 2048

Controls = dict[int, float]
"""Slots that are known to answer, with the seconds that they took."""


def sends_for(endpoints: int) -> int:
    return SENDS_TO_FEW if endpoints <= FEW_ENDPOINTS else ROUNDS


def _unresolved(block: ProbeBlock) -> Iterator[Observation]:
    common = block.observation(
        ObservationKind.UNRESOLVED, f"The name did not resolve: {block.lookup_failure}."
    )
    for protocol, ports in block.methods.protocols():
        yield from (common._replace(protocol=protocol, port=port or None) for port in ports)


class DirectProbes:
    """Each endpoint has a slot, which gathers what all its sends showed."""

    def __init__(
        self,
        blocks: Iterable[ProbeBlock],
        timeout: float,
        context: Context,
        rate: float | None = None,
    ) -> None:
        self.timeout = timeout
        self.paths = Paths(context.network)
        self.slots = Slots()
        self.sender = Sender(rate, self._read)
        self.round_trips: Controls = {}
        """Of every slot that was answered."""
        self.icmp_errors = 0
        self.unconfirmed = Intervals()
        """Slots whose probes a limiter may have stopped."""
        self._network = context.network
        self._parts: dict[ProbeBlock, dict[Egress | None, list[Part]]] = {}
        self._endings: list[tuple[Ending, ...]] = []
        self._distinct: dict[tuple[tuple[Ending, ...], Ending], tuple[Ending, ...]] = {}
        self._final = Intervals()
        self._newly_final: list[int] = []
        self._finished = Intervals()
        self._failure = INTERRUPTED
        self._planned = 0
        self.add(blocks)

    def _add(self, block: ProbeBlock, values: Intervals, egress: Egress | None) -> list[Part]:
        ways = self._parts.setdefault(block, {})
        if block.base and egress not in ways:
            ways[egress] = list(self.slots.add(block.base, values, block.methods, egress))
            self._endings += [()] * (self.slots.count - len(self._endings))
        return ways.get(egress, [])

    def add(self, blocks: Iterable[ProbeBlock], egress: Egress | None = None) -> Intervals:
        """Returns their slots."""
        return self.slots.of([p for b in blocks for p in self._add(b, b.values, egress)])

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

    def _note(self, slot: int, ending: Ending) -> None:
        # Most slots end alike, so keeping that costs a pointer each.
        key = self._endings[slot], ending
        if key not in self._distinct:
            self._distinct[key] = merged(*key)
        self._endings[slot] = self._distinct[key]
        if ending.is_final:
            self._newly_final.append(slot)

    def _read(self, batch: Batch, *outcomes: Outcome) -> None:
        for slot, row in batch.rows(*outcomes):
            if is_plain_silence(row):
                self._note(slot, SILENCE)
            elif row.outcome is not Outcome.UNSENT:
                self._note(slot, read_ending(row, self.slots.endpoint(slot), self.paths))
                self.icmp_errors += row.icmp_type is not None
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
        return not any(ending.is_final for ending in self._endings[slot])

    def _is_silent(self, slot: int) -> bool:
        return all(ending.kind is ObservationKind.SILENT for ending in self._endings[slot])

    def was_reached(self, slot: int) -> bool:
        return any(ending.kind is ObservationKind.REACHED for ending in self._endings[slot])

    def blanks(self, block: ProbeBlock) -> Iterator[tuple[Observation, int]]:
        """The endpoints of a block, with their slots."""
        common = block.observation(ObservationKind.FAILED, self._failure)
        for part in self._parts[block].get(None, ()):
            yield from (self._blank(common, part, slot) for slot in part.slots)

    def _blank(self, common: Observation, part: Part, slot: int) -> tuple[Observation, int]:
        address, protocol, port, egress = part.endpoint(slot)
        blank = common._replace(address=address, protocol=protocol, port=port, egress=egress)
        return blank, self.slots.twins.get(slot, slot)

    @contextmanager
    def probing(self, slots: Intervals) -> Iterator[None]:
        """Short of an answer, these slots count as untested unless the block runs to its end."""
        self._finished -= slots
        try:
            yield
            self.finish()
            self._finished |= slots
        except RawprobeError as error:
            self._failure = f"{str(error).capitalize()}."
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
                slots = Intervals.of(filter(self._is_silent, slots))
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

    def run(self) -> None:
        """Probes every slot, with no control."""
        with self.probing(slots := self.add(list(self._parts))):
            self.send_rounds(slots)

    def progress(self) -> tuple[int, int]:
        sent = self.sender.sent
        return sent, max(sent, self._planned)

    def _slots_in_haste(self, part: Part) -> list[int]:
        settled = Intervals(self._final_slots().within(part.slots[0], part.slots[-1]))
        return list(islice(settled, _MAX_TO_READ_IN_HASTE))

    def _doubt(self, slot: int, ending: Ending) -> str | None:
        """Why what looks like a block is no evidence of one."""
        if ending.is_final or ending.kind is ObservationKind.FAILED:
            return None
        if ending.kind is ObservationKind.SILENT:
            address, _, _, egress = self.slots.endpoint(slot)
            if reason := self.paths.why_unsent(address, egress):
                return reason
        if self.unconfirmed and slot in self.unconfirmed:
            return (
                f"{ending.reason} But a target that answers alone was lost among these probes,"
                " so a limiter may have stopped them. Set `rate`, or probe fewer."
            )
        return None

    def _observe_slot(
        self, common: Observation, part: Part, slot: int, is_finished: bool
    ) -> Iterator[Observation]:
        blank, slot = self._blank(common, part, slot)
        if not (is_finished or slot in self._finished) and self.is_open(slot):
            yield blank._replace(outcome=Outcome.UNSENT)
            return
        for ending in self._endings[slot]:
            kind, reason, outcome, responder, _ = ending
            if doubt := self._doubt(slot, ending):
                kind, reason = ObservationKind.FAILED, doubt
            if blank.egress:
                reason = f"Sent {blank.egress}. {reason}"
            yield blank._replace(kind=kind, reason=reason, outcome=outcome, responder=responder)

    def observe(self, block: ProbeBlock, only_answers: bool = False) -> Iterator[Observation]:
        """`only_answers` saves making the others, and some of them may still come."""
        common = block.observation(ObservationKind.FAILED, self._failure)
        if block.base is None:
            yield from _unresolved(block) if block.lookup_failure else ()
            return
        parts = [part for each in self._parts[block].values() for part in each]
        is_finished = not self.slots.of(parts) - self._finished
        is_hasty = not is_finished and sum(len(p.slots) for p in parts) > _MAX_TO_READ_IN_HASTE
        if is_hasty:
            yield common
        for part in parts:
            for slot in self._slots_in_haste(part) if is_hasty else part.slots:
                if not only_answers or self.was_reached(self.slots.twins.get(slot, slot)):
                    yield from self._observe_slot(common, part, slot, is_finished)
