"""The engine of a monitor, as a job that has no end."""

import os
import threading
from collections.abc import Callable

from .. import _native
from .._errors import PrivilegeError, RawprobeError
from .._net.descriptors import kept_back, spare_descriptors
from .._net.steps import wait_for_any
from .._probing.engines import (
    MAX_CONNECTS,
    NO_ICMP_SOCKET,
    Setup,
    all_on_link_ranges,
    config_for,
    starting,
)
from .._probing.options import only_family, pace_notes, source_address
from .._probing.plan import pack_address
from .._probing.run import block_until_end
from .._probing.workers import SLICE, wait_failure
from .._targets.exclusions import Exclusions
from .names import Name, Names
from .options import Settings

SHORTEST_INTERVAL = 1e-4
# A busy monitor wakes only this often. The kernel stamps each reply, so none is the later for it.
_TICK = 0.001


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


class MonitorRun:
    """Whoever changes or reads its targets, on any thread, holds `lock`."""

    def __init__(
        self,
        settings: Settings,
        on_results: Callable[[], object],
        *,
        keeps_every_result: bool = False,
        excluded: Exclusions | None = None,
    ) -> None:
        self.options = options = settings.options.copy()
        options["interval"] = max(options["interval"], SHORTEST_INTERVAL)
        source, spare = source_address(options), spare_descriptors()
        # It never gives its descriptors back, so it leaves half to other calls.
        window = min(MAX_CONNECTS, (spare - kept_back(spare)) // 2)
        config = config_for(options, Setup(source, {}), window=window)
        with starting():
            self.engine = _native.Monitor(
                config, settings.window, settings.down_after, keeps_every_result
            )
        self.family = only_family(options, source)
        self.names = Names(self.family, settings.resolve_every, excluded)
        self.lock = threading.RLock()
        self.has_connects = self.is_closed = False
        self.target_count = 0
        self._on_results = on_results
        self._knows_links = False
        self._process = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """True in the child of a fork, which must leave the replies to its parent."""
        return os.getpid() != self._process

    def check_process(self) -> None:
        if self.is_inherited:
            raise RawprobeError("a monitor does not go on in the child of a fork; make a new one")

    def require_icmp(self) -> None:
        if not self.engine.can_ping():
            raise PrivilegeError(NO_ICMP_SOCKET)

    def pace_notes(self) -> tuple[str, ...]:
        interval = self.options["interval"]
        asked = interval if interval > SHORTEST_INTERVAL else 0
        return pace_notes(self.target_count, asked, self.options["rate"])

    def moved(self, name: Name) -> None:
        self.engine.move(name.number, pack_address(name.address))
        if name.delay is not None:
            self.engine.schedule(name.number, nanoseconds(name.delay))
            name.delay = None

    def _step(self) -> None:
        if self.target_count > _native.MAX_UNRESOLVED and not self._knows_links:
            self._knows_links = True
            self.engine.set_on_link(all_on_link_ranges())
        self.names.ask()
        for name in self.names.answers():
            self.moved(name)
        try:
            self.engine.step()
        except OSError as error:
            raise RawprobeError(wait_failure(error)) from error

    def advance(self, may_wait: bool) -> bool:
        if may_wait:
            wait_for_any([self], SLICE)
        self.check_process()
        with self.lock:
            if not self.is_closed:
                self._step()
        return self.is_closed

    def wake_up(self) -> tuple[int | None, float]:
        descriptor, seconds = self.engine.wake_up()
        if self.is_closed or seconds < -_TICK or self.names.is_behind:
            return None, 0
        if seconds < _TICK:
            return descriptor if self.has_connects else None, _TICK
        return descriptor, min(seconds, SLICE)

    def publish(self) -> object:
        return self._on_results() if self.engine.waiting_results() else None

    def close(self) -> None:
        """Makes whoever drives it stop. Safe from any thread, and twice."""
        self.is_closed = True

    def release(self) -> None:
        self.close()
        self.engine.close()
        if not self.is_inherited:
            with self.lock:
                self.names.abandon()

    def end(self) -> object:
        self.release()
        return self._on_results()

    def finish(self) -> None:
        block_until_end(self)
