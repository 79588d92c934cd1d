"""One run of a plan, and the blocking way to wait for it."""

import time
from array import array
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._net import cancellation
from .._net.steps import Job
from .._results.outcome import Outcome
from .._results.record_table import Indices, RecordTable
from .engines import Setup, open_engines, require_sockets
from .options import OnResults, Options
from .plan import Plan
from .workers import SLICE, Workers, workers_for

if TYPE_CHECKING:
    from .._results.results import Results

_WATCHED_SLICE = 0.002
_PLAIN = Setup()


def block_until_end(job: Job) -> None:
    """Uses no asyncio, whose wake-ups some seccomp sandboxes hang."""
    try:
        while not job.advance(may_wait=True):
            cancellation.check()
            job.publish()
    except KeyboardInterrupt:
        job.end()
        raise
    except BaseException:
        job.release()
        raise
    job.end()


class BaseRun:
    """`results` is complete once the run has ended, which it also does if `until` says so."""

    _workers: Workers

    def __init__(self, plan: Plan, on_results: OnResults | None, notes: tuple[str, ...]) -> None:
        self.records = RecordTable(plan.new_table(), plan.spans, {}, notes)
        self.until: Callable[[], bool] | None = None
        self.has_callback = on_results is not None
        self._on_results = on_results
        self._began = self._published = time.monotonic()

    def _view(self, indices: Indices) -> "Results":
        # A check reads only the records.
        from .._results.results import Results

        return Results(self.records, indices)

    @property
    def results(self) -> "Results":
        return self._view(self.indices())

    def indices(self, *outcomes: Outcome) -> Indices:
        """Of the probes that ended so. With no outcomes named, of all."""
        every = range(len(self.records.table))
        return self.records.select(every, outcomes) if outcomes else every

    def close(self) -> None:
        """Ends the run early. Safe from a callback, from another thread, and twice."""
        self._workers.close()

    def _slice(self) -> float:
        return _WATCHED_SLICE if self.until else SLICE

    def advance(self, may_wait: bool) -> bool:
        """True when there is nothing more to wait for."""
        is_done = self._workers.advance(self._slice() if may_wait else 0)
        return is_done or (self.until is not None and self.until())

    def wake_up(self) -> tuple[int | None, float]:
        descriptor, seconds = self._workers.wake_up()
        is_watched = self._on_results or self.until
        return descriptor, min(seconds, self._slice()) if is_watched else seconds

    def _report(self) -> object:
        counters, *others = self._workers.counters()
        for other in others:
            counters = {name: count + other[name] for name, count in counters.items()}
        self._published = time.monotonic()
        self.records.counters = {
            **counters,
            "socket_type": "+".join(sorted(self._workers.socket_types())) or None,
            "seconds": self._published - self._began,
        }
        if self._on_results is not None and (settled := self._workers.take_settled()):
            return self._on_results(self._view(array("I", settled)))
        return None

    def publish(self) -> object:
        """Hands over a batch of results, if one is due. Returns what the callback did."""
        is_due = self._on_results is not None and time.monotonic() - self._published >= SLICE
        return self._report() if is_due else None

    def release(self) -> None:
        self.close()
        self._workers.join()

    def end(self) -> object:
        """Closes everything and hands over the last batch."""
        self.release()
        return self._report()

    def finish(self) -> None:
        block_until_end(self)

    def wait(self) -> "Results":
        self.finish()
        return self.results


class Run(BaseRun):
    """A run on engines of its own."""

    def __init__(
        self,
        plan: Plan,
        options: Options,
        setup: Setup = _PLAIN,
        *,
        on_results: OnResults | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        super().__init__(plan, on_results, notes)
        self.engines = open_engines(plan, self.records.table, options, setup, self.has_callback)
        self._workers = workers_for(self.engines)

    def require_sockets(self) -> None:
        require_sockets(self.engines)
