"""A small run on a hub's engine. Thousands are alive at once, so each is one light object."""

import time
from array import array
from typing import Any

from .. import _native
from .._errors import PrivilegeError
from .._net import cancellation
from .._net.latch import Latch
from .._results.record_table import RecordTable
from .._results.results import Results
from .engines import NO_ICMP_SOCKET
from .hub import Hub, Terms
from .options import OnResults
from .run import block_until_end
from .workers import SLICE


class SharedRun(Latch):
    """It is set when its last probe has settled.

    It takes over its caller's place on the hub, and gives that up when it is released, or if it
    cannot begin. `counters` then has the members of `Stats`.
    """

    __slots__ = ("_addresses", "_began", "_connects", "_number", "counters", "hub")
    longest_wait = cancellation.LONGEST_WAIT
    has_callback = False

    def __init__(self, hub: Hub, terms: Terms, table: _native.Table, addresses: int) -> None:
        self.is_set, self.wake, self.hub = False, None, hub
        self._addresses, self._connects = addresses, len(table) if terms.protocol == "tcp" else 0
        self._began = time.monotonic()
        try:
            hub.expect(addresses, self._connects)
            self._number: int | None = hub.engine.add(table, self, terms.timing)
        except BaseException:
            hub.leave(addresses, self._connects)
            raise
        if hub.engine.lacks_icmp_socket(self._number):
            self.release()
            raise PrivilegeError(NO_ICMP_SOCKET)
        if hub.driver:
            hub.alert_driver()

    def advance(self, may_wait: bool) -> bool:
        if may_wait and not self.is_set:
            self.hub.wait(self, self.longest_wait)
        self.hub.check()
        return self.is_set

    def wake_up(self) -> tuple[int | None, float]:
        return self.hub.engine.wake_up()

    def publish(self) -> object:
        return None

    def _count(self, counters: dict[str, Any]) -> None:
        counters["seconds"] = time.monotonic() - self._began
        self.counters = counters

    def release(self) -> None:
        if (number := self._number) is not None:
            self._number = None
            try:
                self._count(self.hub.engine.remove(number))
            finally:
                self.hub.leave(self._addresses, self._connects)

    def end(self) -> object:
        self.release()
        return None

    def finish(self) -> None:
        block_until_end(self)


class ReportingRun(SharedRun):
    """One that hands its results to a callback as they settle."""

    __slots__ = ("_on_results", "_published", "_records")
    longest_wait = SLICE
    has_callback = True

    def __init__(
        self, hub: Hub, terms: Terms, records: RecordTable, addresses: int, on_results: OnResults
    ) -> None:
        self._records, self._on_results, self._published = records, on_results, time.monotonic()
        super().__init__(hub, terms, records.table, addresses)

    def _report(self, settled: bytes) -> object:
        self._published, self._records.counters = time.monotonic(), self.counters
        return self._on_results(Results(self._records, array("I", settled))) if settled else None

    def publish(self) -> object:
        if self._number is None or time.monotonic() - self._published < SLICE:
            return None
        settled = self.hub.engine.take_settled(self._number)
        self._count(self.hub.engine.counters(self._number))
        return self._report(settled)

    def end(self) -> object:
        if self._number is None:
            return None
        self.hub.engine.stop(self._number)
        settled = self.hub.engine.take_settled(self._number)
        self.release()
        return self._report(settled)
