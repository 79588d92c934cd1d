"""A small run on a hub's engine."""

import time
from array import array

from .. import _native
from .._results.record_table import RecordTable
from .._results.results import Results
from .options import OnResults
from .run import block_until_end
from .workers import SLICE


class SharedRun:
    """With a callback, it hands over its results as they settle."""

    def __init__(
        self, call: _native.Call, records: RecordTable, on_results: OnResults | None
    ) -> None:
        self.call, self.has_callback = call, on_results is not None
        self._records, self._on_results, self._published = records, on_results, time.monotonic()

    def advance(self, may_wait: bool) -> bool:
        return self.call.wait(SLICE) if may_wait else self.call.check()

    def wake_up(self) -> tuple[int | None, float]:
        return None, SLICE

    def _report(self, settled: bytes) -> object:
        self._published, self._records.counters = time.monotonic(), self.call.counters()
        if not (settled and self._on_results):
            return None
        return self._on_results(Results(self._records, array("I", settled)))

    def publish(self) -> object:
        is_due = self.has_callback and time.monotonic() - self._published >= SLICE
        return self._report(self.call.take_settled()) if is_due else None

    def release(self) -> None:
        self.call.release()

    def end(self) -> object:
        self.call.stop()
        settled = self.call.take_settled() if self.has_callback else b""
        self.release()
        return self._report(settled)

    def finish(self) -> None:
        if self.has_callback:
            block_until_end(self)
        else:
            self.call.finish()
            self._report(b"")
