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
from .calls import planning
from .driver import OnResults, Run
from .engines import Setup
from .options import Options
from .outcome import Outcome
from .plan import NO_PORTS
from .results import Results
from .steps import complete
from .targets import Target
from .together import wait_for_any
from .wanted import collect
from .workers import SLICE

_OVERLAP = 8  # runs that are meant to be open at once
_MOST_OPEN = _OVERLAP + 4
_SHORTEST_PERIOD = 1e-4


class EndlessPing:
    """Checks everything and looks up the names, once. Sends nothing until `runs` is read."""

    def __init__(self, targets: Sequence[Target], given: Mapping[str, Any]) -> None:
        self._options = options = Options(**given)
        size = sum(target.size for target in targets)
        self._period = max(options.interval, size / (options.rate or math.inf), _SHORTEST_PERIOD)
        rounds_in_flight = options.timeout * (options.retries + 1) / self._period
        room = _native.MAX_PROBES // _MOST_OPEN // size
        self.rounds = max(1, min(math.ceil(rounds_in_flight / _OVERLAP), room))
        self._most_open = min(_MOST_OPEN, max(1, _native.MAX_PROBES // size))

        source = options.source_address()
        family, zone = options.only_family(source), options.interface or ""
        wanted = collect("icmp", targets, NO_PORTS, rounds=self.rounds, family=family, zone=zone)
        self.notes = wanted.notes
        self._plan = complete(planning(wanted, options.timeout))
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
        last = begun[-1].ledger.row(self._last_probe)
        return len(begun) < self._most_open and (last.was_sent or last.outcome != Outcome.UNSENT)

    def runs(self, on_results: OnResults, should_stop: Callable[[], bool]) -> Iterator[Results]:
        """Yields each run once it has ended, in the order in which they began."""
        if self._last_probe < 0:
            # No name resolved, and none is looked up again.
            yield self._open(on_results).wait()
            return
        begun: deque[Run] = deque()
        busy: list[Run] = []
        length, due = self._period * self.rounds, time.monotonic()
        try:
            while not should_stop():
                if self._may_follow(begun) and (now := time.monotonic()) >= due:
                    begun.append(self._open(on_results))
                    busy.append(begun[-1])
                    # Time lost, as to Ctrl-Z, is not made up for with a burst.
                    due = (due if now - due < self._period / 2 else now) + length
                for run in list(busy):
                    if run.advance(may_wait=False):
                        busy.remove(run)
                        run.end()
                    else:
                        run.publish()
                while begun and begun[0] not in busy:
                    yield begun.popleft().results
                until_next = due - time.monotonic() if self._may_follow(begun) else SLICE
                wait_for_any(busy, until_next)
            while busy:
                busy.pop(0).end()
            yield from (run.results for run in begun)
        finally:
            for run in busy:
                run.release()
