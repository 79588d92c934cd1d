"""A small run on a hub's engine."""

from .. import _native
from .._errors import PrivilegeError
from .._net import cancellation
from .._net.latch import Latch
from .engines import NO_ICMP_SOCKET
from .hub import Hub
from .options import Options
from .plan import Plan
from .run import BaseRun
from .workers import SLICE


class _Seat:
    """A call's place on a hub, as its `Workers`. Joining it leaves the hub."""

    def __init__(self, hub: Hub, done: Latch, number: int, load: tuple[int, int]) -> None:
        self._hub, self._done, self._load = hub, done, load
        self._number: int | None = number
        self._settled = b""
        self._counters: dict[str, int] = {}
        self._socket_types: list[str] = []

    def advance(self, seconds: float) -> bool:
        if seconds and not self._done.is_set:
            self._hub.wait(self._done, seconds)
        self._hub.check()
        return self._done.is_set

    def wake_up(self) -> tuple[int | None, float]:
        return self._hub.engine.wake_up()

    def close(self) -> None:
        self._done.set()

    def _look(self, number: int) -> None:
        engine = self._hub.engine
        self._settled += engine.take_settled(number)
        self._counters, self._socket_types = engine.counters(number), engine.socket_types(number)

    def join(self) -> None:
        if (number := self._number) is None:
            return
        self._number, hub = None, self._hub
        try:
            hub.engine.stop(number)
            self._look(number)
        finally:
            hub.engine.remove(number)
            hub.expect(-self._load[0], -self._load[1])
            hub.leave()

    def take_settled(self) -> bytes:
        settled, self._settled = self._settled, b""
        return settled

    def counters(self) -> list[dict[str, int]]:
        if self._number is not None:
            self._look(self._number)
        return [self._counters]

    def socket_types(self) -> set[str]:
        return set(self._socket_types)


class SharedRun(BaseRun):
    """Begins at once. It leaves the hub when it is released, or if it cannot begin."""

    def __init__(
        self, hub: Hub, protocol: str, plan: Plan, options: Options, notes: tuple[str, ...]
    ) -> None:
        try:
            super().__init__(plan, options["on_results"], notes)
            self.hub, self.done = hub, Latch()
            load = plan.address_count, plan.probe_count if protocol == "tcp" else 0
            hub.expect(*load)
            number = self._add(self.records.table, options)
        except BaseException:
            hub.leave()
            raise
        self._workers = _Seat(hub, self.done, number, load)
        if hub.engine.lacks_icmp_socket(number):
            self.release()
            raise PrivilegeError(NO_ICMP_SOCKET)
        hub.alert_driver()

    def _add(self, table: _native.Table, options: Options) -> int:
        timeout, interval = round(options["timeout"] * 1e9), round(options["interval"] * 1e9)
        rate, retries = options["rate"] or 0.0, options["retries"]
        return self.hub.engine.add(table, self.done, timeout, interval, rate, retries)

    def _slice(self) -> float:
        return SLICE if self.has_callback else cancellation.LONGEST_WAIT
