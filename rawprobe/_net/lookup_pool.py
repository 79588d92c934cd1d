"""The threads that name lookups run on.

`getaddrinfo` cannot be cancelled, so a lookup that hangs keeps its thread. It soon stops counting
against the few that run at once, and its zone then waits behind the others. Threads end when there
is nothing to look up. Each network namespace has its own, since a thread stays where it began.
"""

import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable

from .._native import network_namespace
from .descriptors import spare_descriptors

_AT_ONCE = 64  # more would overflow small resolvers
_STALLED_AFTER = 0.1
_MAX_THREADS = 1024

_lock = threading.RLock()
_pools: dict[object, "_Pool"] = {}


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    _pools.clear()


os.register_at_fork(after_in_child=_start_afresh)


class _Zone:
    """The names under one parent, which tend to hang together."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.waiting: OrderedDict[Task, None] = OrderedDict()
        self.running = self.stalled = 0
        self.is_in_line = False
        self.last_start = 0.0


class Task:
    """Calls `work` on a thread, or `refuse`, with the reason, if none can start."""

    def __init__(self, name: str, work: Callable[[], None], refuse: Callable[[str], None]) -> None:
        self.work, self.refuse = work, refuse
        self.started_at: float | None = None
        self._queued_at = time.monotonic()
        namespace = network_namespace()
        with _lock:
            self._pool = _pools.get(namespace) or _pools.setdefault(namespace, _Pool(namespace))
            self.zone = self._pool.zone_of(name)
            self._pool.add(self)

    @property
    def last_progress(self) -> float:
        """When it began, or else when the line that it waits in last moved."""
        if self.started_at is not None:
            return self.started_at
        return max(self._queued_at, (self.zone if self.zone.stalled else self._pool).last_start)

    def cancel(self) -> None:
        """Too late once it has begun."""
        with _lock:
            if self in self.zone.waiting:
                del self.zone.waiting[self]
                self._pool.waiting -= 1


class _Pool:
    """Its methods need the lock, but for those that threads start in."""

    def __init__(self, namespace: object) -> None:
        self.waiting = 0
        self.last_start = 0.0
        self._namespace = namespace
        self._zones: dict[str, _Zone] = {}
        self._quick: deque[_Zone] = deque()
        self._slow: deque[_Zone] = deque()
        self._fresh: OrderedDict[Task, float] = OrderedDict()
        self._running = self._threads = 0
        self._is_hiring = self._is_ticking = False
        self._most = self._affordable()

    def _affordable(self) -> int:
        return max(1, min(_MAX_THREADS, (spare_descriptors() + self._running) // 3))

    def zone_of(self, name: str) -> _Zone:
        parent = name.removesuffix(".").partition(".")[2]
        return self._zones.get(parent) or self._zones.setdefault(parent, _Zone(parent))

    def add(self, task: Task) -> None:
        task.zone.waiting[task] = None
        self.waiting += 1
        if not task.zone.is_in_line:
            task.zone.is_in_line = True
            self._quick.append(task.zone)
        self._hire()

    def _forget(self, zone: _Zone) -> None:
        if not (zone.running or zone.is_in_line):
            del self._zones[zone.name]

    def _next_line(self) -> deque[_Zone] | None:
        """The line whose first zone may begin a lookup now."""
        stalled_since = time.monotonic() - _STALLED_AFTER
        while self._fresh and next(iter(self._fresh.values())) < stalled_since:
            self._fresh.popitem(last=False)[0].zone.stalled += 1
        if len(self._fresh) >= _AT_ONCE:
            return None
        # Slow zones leave a quarter of the threads to the rest.
        for line, most in ((self._quick, self._most), (self._slow, self._most - self._most // 4)):
            while line and (not line[0].waiting or (line is self._quick and line[0].stalled)):
                if (zone := line.popleft()).waiting:
                    self._slow.append(zone)
                else:
                    zone.is_in_line = False
                    self._forget(zone)
            if line and self._running < most:
                return line
        return None

    def _begin(self) -> Task | None:
        if (line := self._next_line()) is None:
            return None
        self._quick.append(zone := line.popleft())
        task = zone.waiting.popitem(last=False)[0]
        self._fresh[task] = task.started_at = zone.last_start = self.last_start = time.monotonic()
        self.waiting -= 1
        self._running += 1
        zone.running += 1
        return task

    def _end(self, task: Task) -> None:
        if self._fresh.pop(task, None) is None:
            task.zone.stalled -= 1
        self._running -= 1
        task.zone.running -= 1
        self._forget(task.zone)

    def _start(self, target: Callable[[], None]) -> bool:
        self._threads += 1
        try:
            threading.Thread(target=target, name="rawprobe-lookup", daemon=True).start()
        except RuntimeError as error:
            self._threads -= 1
            # Any thread that is at work will get to the rest.
            while not self._threads and (task := self._begin()):
                self._end(task)
                task.refuse(str(error))
            self._retire()
            return False
        return True

    def _retire(self) -> None:
        if not self._threads and _pools.get(self._namespace) is self:
            del _pools[self._namespace]

    def _hire(self) -> None:
        """Starts one thread, which starts the next, so that no caller is held up by many."""
        if self._is_hiring or not self.waiting:
            return
        if self._next_line():
            self._is_hiring = self._start(self._work)
        elif not self._is_ticking:
            self._is_ticking = self._start(self._tick)

    def _tick(self) -> None:
        """Notices when those at work have all stalled."""
        try:
            while self.waiting:
                time.sleep(_STALLED_AFTER / 2)
                with _lock:
                    self._most = self._affordable()
                    self._hire()
        finally:
            with _lock:
                self._is_ticking = False
                self._threads -= 1
                self._retire()

    def _work(self) -> None:
        with _lock:
            self._is_hiring = False
        try:
            while task := self._take():
                try:
                    task.work()
                finally:
                    with _lock:
                        self._end(task)
        finally:
            with _lock:
                self._threads -= 1
                self._hire()
                self._retire()

    def _take(self) -> Task | None:
        with _lock:
            if task := self._begin():
                self._hire()
            return task
