"""Counts probes as they settle, so that a summary need not read a huge plan's unused records."""

import itertools
import operator
from collections import Counter, deque

from .._results.outcome import Outcome
from .._results.results import Results
from .._text import plural


class Tally:
    """A slot is an address and port. With `rounds`, a run has that many probes for each."""

    def __init__(self, slots: int, rounds: int | None) -> None:
        self.slots = slots
        self.counts: Counter[Outcome] = Counter()
        self._rounds = rounds
        self._has_answered = bytearray(slots if rounds else 0)

    def add(self, batch: Results) -> None:
        self.counts += batch.counts()
        if self._rounds:
            indices = batch.where(Outcome.ANSWERED)._indices
            slots = map(operator.floordiv, indices, itertools.repeat(self._rounds))
            # A loop that runs no Python for each probe.
            deque(map(self._has_answered.__setitem__, slots, itertools.repeat(1)), maxlen=0)

    @property
    def answered_slots(self) -> int:
        return self._has_answered.count(1) if self._rounds else self.counts[Outcome.ANSWERED]

    def outcomes(self) -> str:
        return ", ".join(f"{self.counts[each]:,} {each}" for each in Outcome if self.counts[each])

    def summary(self, seconds: float) -> str:
        line = f"{plural(self.counts.total(), 'probe')} in {seconds:.2f} s: {self.outcomes()}"
        return line.removesuffix(": ")
