"""One run of a plan, and the blocking way to wait for it."""

import time
from array import array
from collections.abc import Callable

from .._net import cancellation
from .._results.record_table import Indices, RecordTable
from .._results.results import Results
from .engines import Setup, close_all, open_engines, require_sockets
from .options import OnResults, Options
from .plan import Plan
from .workers import SLICE, InlineWorker, WorkerPool

_WATCHED_SLICE = 0.002
_PLAIN = Setup()


class Run:
    """`results` is complete once the run has ended, which it also does if `until` says so."""

    def __init__(
        self,
        plan: Plan,
        options: Options,
        setup: Setup = _PLAIN,
        *,
        on_results: OnResults | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.records = RecordTable(plan.new_table(), plan.spans, {}, notes)
        self.until: Callable[[], bool] | None = None
        self._on_results = on_results
        self._began = self._published = time.monotonic()
        self.engines = open_engines(
            plan, self.records.table, options, setup, on_results is not None
        )
        self._workers = (
            WorkerPool(self.engines) if self.engines[1:] else InlineWorker(self.engines[0])
        )

    def _view(self, indices: Indices) -> Results:
        return Results(self.records, indices)

    @property
    def results(self) -> Results:
        return self._view(range(len(self.records.table)))

    def require_sockets(self) -> None:
        require_sockets(self.engines)

    def close(self) -> None:
        """Ends the run early. Safe from a callback, from another thread, and twice."""
        close_all(self.engines)

    def _slice(self) -> float:
        return _WATCHED_SLICE if self.until else SLICE

    def advance(self, may_wait: bool) -> bool:
        """True when there is nothing more to wait for."""
        is_done = self._workers.advance(self._slice() if may_wait else 0)
        return is_done or (self.until is not None and self.until())

    def wake_up(self) -> tuple[int | None, float]:
        descriptor, seconds = self._workers.wake_up()
        return descriptor, min(
            seconds, self._slice()
        ) if self._on_results or self.until else seconds

    def _report(self) -> object:
        counters = self._workers.counters()
        self._published = time.monotonic()
        self.records.counters = {
            **{name: sum(each[name] for each in counters) for name in counters[0]},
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
        """Uses no asyncio, whose wake-ups some seccomp sandboxes hang."""
        try:
            while not self.advance(may_wait=True):
                cancellation.check()
                self.publish()
        except KeyboardInterrupt:
            self.end()
            raise
        except BaseException:
            self.release()
            raise
        self.end()

    def wait(self) -> Results:
        self.finish()
        return self.results
