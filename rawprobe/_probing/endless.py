"""Pings without end, in constant memory.

A run's size is fixed, so run follows run. Each starts on time, while those before it may still be
waiting for a silent target.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import _native
from .._net.steps import complete, wait_for_any
from .._results.outcome import Outcome
from .._results.results import Results
from .._targets.syntax import Target
from .calls import planning
from .engines import Setup
from .options import OnResults, checked_options, only_family, source_address
from .plan import NO_PORTS
from .plan_builder import collect
from .run import Run
from .workers import SLICE

_OVERLAP = 8  # runs that are meant to be open at once
_MAX_OPEN = _OVERLAP + 4
_SHORTEST_PERIOD = 1e-4
_LIKELY_TOP_RATE = 200_000  # sizes the runs where nothing else limits the rate


def _has_sent(run: Run, index: int) -> bool:
    row = run.records.row(index)
    return row.was_sent or row.outcome is not Outcome.UNSENT


class EndlessPing:
    """Checks everything and looks up the names, once. Sends nothing until `runs` is read."""

    def __init__(self, targets: Sequence[Target], given: Mapping[str, Any]) -> None:
        self._options = options = checked_options(**given)
        size = sum(target.size for target in targets)
        self._period = max(
            options["interval"], size / (options["rate"] or math.inf), _SHORTEST_PERIOD
        )
        round_takes = max(self._period, size / _LIKELY_TOP_RATE)
        rounds_in_flight = options["timeout"] * (options["retries"] + 1) / round_takes
        room = _native.MAX_PROBES // _MAX_OPEN // size
        self.rounds = max(1, min(math.ceil(rounds_in_flight / _OVERLAP), room))
        self._most_open = min(_MAX_OPEN, max(1, _native.MAX_PROBES // size))

        source = source_address(options)
        family, zone = only_family(options, source), options["interface"] or ""
        wanted = collect("icmp", targets, NO_PORTS, rounds=self.rounds, family=family, zone=zone)
        self.notes = wanted.notes
        self._plan = complete(planning(wanted, options["timeout"]))
        self._last_probe = self._plan.probe_count - 1
        for span in reversed(self._plan.spans):
            if span.first:
                break
            self._last_probe -= self.rounds
        self._setup = Setup(source, {}, skips_unsent=True)
        trial = self._open(None)
        trial.require_sockets()
        trial.close()

    def _open(self, on_results: OnResults | None) -> Run:
        return Run(self._plan, self._options, self._setup, on_results=on_results)

    def _may_follow(self, begun: Sequence[Run]) -> bool:
        """Not while the last is still sending, as when a round takes longer than the interval."""
        if not begun:
            return True
        return len(begun) < self._most_open and _has_sent(begun[-1], self._last_probe)

    def runs(self, on_results: OnResults, should_stop: Callable[[], bool]) -> Iterator[Results]:
        """Yields each run once it has ended, in the order in which they began."""
        if self._last_probe < 0:
            # No name resolved, and none is looked up again.
            yield self._open(on_results).wait()
            return
        begun: deque[Run] = deque()
        busy: list[Run] = []
        length, due = self._period * self.rounds, time.monotonic()
        before_last_round: Run | None = None
        try:
            while not should_stop():
                if self._may_follow(begun) and (now := time.monotonic()) >= due:
                    begun.append(self._open(on_results))
                    busy.append(begun[-1])
                    before_last_round = begun[-1] if self.rounds > 1 else None
                    # Time lost, as to Ctrl-Z, is not made up for with a burst.
                    due = (due if now - due < self._period / 2 else now) + length
                for run in list(busy):
                    if run.advance(may_wait=False):
                        busy.remove(run)
                        run.end()
                    else:
                        run.publish()
                if before_last_round and _has_sent(before_last_round, self.rounds - 1):
                    # A run's rounds fall slightly behind, and the next run keeps its distance.
                    before_last_round, due = None, max(due, time.monotonic() + self._period)
                while begun and begun[0] not in busy:
                    yield begun.popleft().results
                until_next = due - time.monotonic() if self._may_follow(begun) else SLICE
                wait_for_any(busy, until_next)
            # All first, since each run's workers take a moment to stop.
            for run in busy:
                run.close()
            while busy:
                busy.pop(0).end()
            yield from (run.results for run in begun)
        finally:
            for run in busy:
                run.release()
