"""A run that begins before all of its names have been looked up.

The addresses go first. Names follow in waves, each on an engine of its own, as their answers come.
"""

import functools
import select
import time
from array import array
from collections.abc import Callable
from typing import NamedTuple

from .. import _native
from .._net.resolver import Lookup, Lookups, Request, max_wait
from .._net.steps import Steps, Wait, wait_for_any
from .._results.record_table import RecordTable
from .._results.spans import Span
from .engines import Setup, Wave, close_all, open_engines, require_sockets
from .options import Options
from .plan import Plan, pack_address
from .plan_builder import PlanBuilder
from .run import BaseRun
from .workers import SLICE, Workers, workers_for

# Most lookups take less, and one engine then does for all. Each later wave waits twice as long.
_HEAD_START = 0.05
_GLANCE = 0.001  # between looks at a wave whose descriptor an event loop is not watching
_INTERRUPTED = Lookup(detail="the run was interrupted first")


class PendingName(NamedTuple):
    """A span of a plan whose name is still being looked up."""

    number: int
    request: Request
    span_for: Callable[[Lookup], Span]

    def settle(self, records: RecordTable, lookup: Lookup) -> None:
        records.spans.replace(self.number, span := self.span_for(lookup))
        _native.move_span(records.table, self.number, pack_address(span.first))


def planning_early(
    builder: PlanBuilder, lookups: Lookups, timeout: float
) -> Steps[tuple[Plan, list[PendingName]]]:
    """A plan that has not waited for slow names, and those of its spans that still wait."""
    seconds = max_wait(timeout)
    # An exclusion can take a name out of the plan, once its address is known.
    if builder.exclusions or len(builder.targets) == 1:
        yield from lookups.waiting(lookups.requests, seconds)
        return builder.plan(lookups), []
    yield from lookups.waiting(lookups.requests, seconds, _HEAD_START)
    pending, number = [], 0
    for target in builder.targets:
        if target.name and (request := lookups.requests[target.name]).time_left(seconds) > 0:
            span_for = functools.partial(builder.named_span, target)
            pending.append(PendingName(number, request, span_for))
        number += target.listed.run_count if target.listed else 1
    return builder.plan(lookups), pending


class _Waves:
    """The `Workers` of all the waves together."""

    def __init__(
        self,
        plan: Plan,
        records: RecordTable,
        options: Options,
        setup: Setup,
        pending: list[PendingName],
    ) -> None:
        self._plan, self._records, self._options, self._setup = plan, records, options, setup
        self._pending = pending
        self._known = 0  # how many at the front of those pending need no more waiting
        self._patience = max_wait(options["timeout"])
        self._began = time.monotonic()
        self._next_wave = self._began + _HEAD_START
        self._is_closed = False
        self._unsent = array("I")
        self._engines: list[_native.Engine] = []
        self._waves: list[Workers] = []
        self._busy: list[Workers] = []
        chosen = bytearray(b"\1") * len(plan.spans)
        for each in pending:
            chosen[each.number] = 0
        self._open(chosen, plan.probe_count - sum(len(self._indices(each)) for each in pending))

    def _indices(self, name: PendingName) -> range:
        return _native.span_indices(self._records.table, name.number)

    def _open(self, chosen: bytearray, probes: int) -> None:
        keeps_log = self._options["on_results"] is not None
        wave = Wave(bytes(chosen), probes, self._engines[0] if self._engines else None)
        table = self._records.table
        engines = open_engines(self._plan, table, self._options, self._setup, keeps_log, wave)
        self._engines += engines
        self._waves.append(workers_for(engines))
        self._busy.append(self._waves[-1])
        require_sockets(engines)

    def _is_known(self, name: PendingName) -> bool:
        return name.request.time_left(self._patience) <= 0

    def _follow_up(self) -> None:
        while self._known < len(self._pending) and self._is_known(self._pending[self._known]):
            self._known += 1
        if (now := time.monotonic()) < self._next_wave and self._known < len(self._pending):
            return
        chosen, probes, waiting = bytearray(len(self._plan.spans)), 0, []
        for name in self._pending:
            if self._is_known(name):
                name.settle(self._records, name.request.result)
                name.request.cancel()
                chosen[name.number], probes = 1, probes + len(self._indices(name))
            else:
                waiting.append(name)
        self._pending, self._known = waiting, 0
        self._next_wave = now + (now - self._began if probes else _HEAD_START)
        if probes:
            self._open(chosen, probes)

    def _waits(self) -> list[tuple[int | None, float]]:
        return [*(wave.wake_up() for wave in self._busy), (None, SLICE)]

    def advance(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while not self._is_closed:
            if self._pending:
                self._follow_up()
            for wave in [wave for wave in self._busy if wave.advance(0)]:
                wave.close()
                self._busy.remove(wave)
            if not (self._busy or self._pending):
                break
            if (now := time.monotonic()) >= end:
                return False
            waits = [Wait(each, select.POLLIN, now + left) for each, left in self._waits()]
            wait_for_any(waits, end - now)
        return True

    def wake_up(self) -> tuple[int | None, float]:
        waits = self._waits()
        return waits[0][0], min(_GLANCE if self._busy[1:] else SLICE, *(left for _, left in waits))

    def close(self) -> None:
        self._is_closed = True
        close_all(self._engines)

    def join(self) -> None:
        for wave in self._waves:
            wave.join()
        while self._pending:
            (name := self._pending.pop()).request.cancel()
            name.settle(self._records, _INTERRUPTED)
            if not self._setup.skips_unsent:
                self._unsent.extend(self._indices(name))

    def take_settled(self) -> bytes:
        unsent, self._unsent = self._unsent, array("I")
        return b"".join([*(wave.take_settled() for wave in self._waves), unsent])

    def counters(self) -> list[dict[str, int]]:
        return [counters for wave in self._waves for counters in wave.counters()]

    def socket_types(self) -> set[str]:
        return {name for wave in self._waves for name in wave.socket_types()}


class WaveRun(BaseRun):
    def __init__(
        self,
        plan: Plan,
        options: Options,
        setup: Setup,
        notes: tuple[str, ...],
        pending: list[PendingName],
    ) -> None:
        super().__init__(plan, options["on_results"], notes)
        self._workers = _Waves(plan, self.records, options, setup, pending)
