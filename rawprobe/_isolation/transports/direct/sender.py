"""Keeps several runs of the engine going at once, so that one round's probes still wait for their
answers while the next round is sent."""

import math
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ...._evidence.requests import IO_URING, Egress
from ...._net.descriptors import spare_descriptors
from ...._net.steps import wait_for_any
from ...._probing import engines
from ...._probing.options import MAX_SECONDS, checked_options
from ...._probing.plan import Plan
from ...._probing.run import Run
from ...._results.outcome import Outcome, Row
from .slots import Piece

_OWN_DESCRIPTORS = 160  # an engine's sockets, and what it leaves to the rest of the program
_MAX_CONNECTS = 8192
_MAX_SYNS = 8
_LOOK_INTERVAL = 0.004
# Under the second after which the kernel repeats a SYN, so that a repeat hides no loss.
PATIENCE = 0.8


def syns_within(seconds: float) -> int:
    """The most that one connect sends. The kernel repeats it each second, and later less often."""
    return min(math.ceil(seconds), _MAX_SYNS)


def connects_in(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.slots) for piece in pieces if piece.part.protocol == "tcp")


def has_room_for(connects: int) -> bool:
    return spare_descriptors() >= min(connects, _MAX_CONNECTS) + _OWN_DESCRIPTORS


class Batch:
    """One run of the engine. `controls` gives the round-trip time of each slot that is one."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        egress: Egress | None,
        hold: float,
        rate: float | None,
        controls: dict[int, float],
    ) -> None:
        interface, source, ttl, sender, link = egress or Egress()
        plan, self.slots = Plan(1), array("I")
        self._controls = controls
        self._watched: dict[int, float | None] = {}
        self._looked = 0.0
        self.lost: list[int] = []
        """The controls that were not answered at their first send, as often as that was so."""
        last_of_protocol = {}
        for part, slots in pieces:
            if slots.start in controls:
                self._watched[len(self.slots)] = None
            for span, ports in part.spans(slots):
                is_syn = link and span.protocol == "tcp"
                plan.add(span._replace(protocol="syn") if is_syn else span, ports)
            self.slots.extend(slots)
            last_of_protocol[part.protocol] = len(self.slots) - 1
        self.control_count = len(self._watched)
        self._was_read = bytearray(len(self.slots))
        self._last = list(last_of_protocol.values())
        options = checked_options(
            timeout=min(hold, MAX_SECONDS), rate=rate, interface=interface or None, ttl=ttl
        )
        setup = engines.Setup(source=source, hurry=True, way=[link] if link else None)
        setup = setup._replace(way=engines.IO_URING) if sender == IO_URING else setup
        self.run = Run(plan, options, setup)

    def has_sent_all(self) -> bool:
        rows = map(self.run.records.row, self._last)
        return all(row.was_sent or row.outcome is not Outcome.UNSENT for row in rows)

    def has_heard_controls(self) -> bool:
        return not self._watched

    def watch_controls(self, is_over: bool) -> None:
        """By our own clock: a handshake's time does not show that its first SYN was lost."""
        now = time.monotonic()
        if now < self._looked + _LOOK_INTERVAL and not is_over:
            return
        self._looked = now
        for index, sent in list(self._watched.items()):
            row, slot = self.run.records.row(index), self.slots[index]
            is_late = sent is not None and now - sent > self._controls[slot] + PATIENCE
            if is_late or is_over or row.outcome is not Outcome.UNSENT:
                del self._watched[index]
                if is_late or row.outcome is not Outcome.ANSWERED:
                    self.lost.append(slot)
            elif row.was_sent and sent is None:
                self._watched[index] = now

    def rows(self, *outcomes: Outcome) -> Iterator[tuple[int, Row]]:
        """With their slots, each once, and without the controls. With no outcomes named, all."""
        for index in self.run.indices(*outcomes):
            if not self._was_read[index] and (slot := self.slots[index]) not in self._controls:
                self._was_read[index] = True
                yield slot, self.run.records.row(index)


class Sender:
    """Hands each batch to `on_end` when it is over. No probe leaves sooner than `limit` allows."""

    def __init__(self, limit: float | None, on_end: Callable[[Batch], None]) -> None:
        self.limit = limit
        self._on_end = on_end
        self.live: list[Batch] = []
        self._sent_before = 0
        self._not_before = 0.0

    @property
    def sent(self) -> int:
        return self._sent_before + sum(b.run.engines[0].counters()["sent"] for b in self.live)

    def _advance(self) -> None:
        for batch in list(self.live):
            is_over = batch.run.advance(may_wait=False)
            batch.watch_controls(is_over)
            if is_over:
                self._sent_before += batch.run.engines[0].counters()["sent"]
                batch.run.release()
                self._on_end(batch)
                self.live.remove(batch)

    def wait(self, seconds: float = math.inf, until: Callable[[], bool] = lambda: False) -> None:
        """Returns early when no batch is left."""
        deadline = time.monotonic() + seconds
        self._advance()
        while self.live and not until() and (left := deadline - time.monotonic()) > 0:
            wait_for_any([batch.run for batch in self.live], left)
            self._advance()

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.wait(seconds)
        while (left := deadline - time.monotonic()) > 0:
            wait_for_any([], left)

    def send(
        self,
        pieces: Sequence[Piece],
        hold: float,
        rate: float | None,
        controls: dict[int, float],
        syns: int = 1,
    ) -> list[Batch]:
        """Returns when all have left. Each then waits `hold` seconds, and a connect counts as
        `syns` probes. With no rate they go back to back, and the limit is kept by a pause."""
        by_egress: dict[Egress | None, list[Piece]] = {}
        for piece in pieces:
            by_egress.setdefault(piece.part.egress, []).append(piece)
        batches = []
        # The controls go by the usual way, and must come last.
        for egress in sorted(by_egress, key=lambda egress: egress is None):
            group = by_egress[egress]
            connects = connects_in(group)
            allowed = self.limit and self.limit / (syns if connects else 1)
            self.pause(self._not_before - time.monotonic())
            self.wait(until=partial(has_room_for, connects))
            before = self.sent
            batch = Batch(group, egress, hold, rate and min(rate, allowed or rate), controls)
            self.live.append(batch)
            batches.append(batch)
            self.wait(until=batch.has_sent_all)
            if allowed and (count := self.sent - before):
                self._not_before = time.monotonic() + (1 if rate else count) / allowed
        return batches

    def abandon(self) -> list[Batch]:
        abandoned, self.live = self.live, []
        for batch in abandoned:
            batch.run.release()
        return abandoned
