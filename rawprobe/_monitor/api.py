"""The blocking `Monitor`."""

import threading
import time
from collections.abc import Iterator
from typing import Self

from .._net import cancellation
from .._public import public
from .base import BaseMonitor, deadline
from .status import MonitorEvent

_NO_THREAD = "no thread could start, so probes go out only during `wait` and `events`"


@public()
class Monitor(BaseMonitor[threading.Event]):
    """Probes each of a changing set of targets once an interval, and keeps its figures.

    A target is pinged, unless it has a port of its own or `port` is given; then it gets TCP
    connects. The work goes on in the background, from `with` or `start`. Any thread may use it.

    >>> with Monitor(["198.18.0.9", "db.example:5432"], interval=5) as monitor:
    ...     for event in monitor.events():
    ...         print(event.target, event.state, monitor[event.target].loss)
    """

    _event_type = threading.Event
    _thread: threading.Thread | None = None

    def _serve(self) -> None:
        try:
            self._run.finish()
        except Exception as error:
            self._failure = error
            self._announce()

    def start(self) -> None:
        """Adds the first targets and begins. `with` does this, and closes it too."""
        for _ in self._beginning():
            pass
        thread = threading.Thread(target=self._serve, name="rawprobe-monitor", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            return
        self._thread = thread

    def close(self) -> None:
        """Stops probing, and ends `events`. The figures can still be read."""
        self._run.close()
        if self._thread is None or self._run.is_inherited:
            self._run.release()
        else:
            self._thread.join()

    @property
    def notes(self) -> tuple[str, ...]:
        """Why it cannot do quite what was asked, if that is so."""
        is_threadless = self._has_begun and self._thread is None
        return (*super().notes, *([_NO_THREAD] if is_threadless else []))

    def _work_or_wait(self, event: threading.Event, end: float) -> None:
        if self._thread is None:
            self._run.advance(may_wait=True)
        else:
            event.wait(min(end - time.monotonic(), cancellation.LONGEST_WAIT))

    def wait(self, seconds: float) -> None:
        """Lets that long pass, unless it is closed. Where threads are refused, this probes."""
        end = deadline(seconds)
        while self._may_wait(end):
            self._work_or_wait(threading.Event(), end)

    def events(self, timeout: float | None = None) -> Iterator[MonitorEvent]:
        """Each change of a target's state, until it is closed or `timeout` seconds have passed."""
        end = deadline(timeout)
        while True:
            self._news.clear()
            may_wait = self._may_wait(end)
            yield from self._waiting_events()
            if not may_wait:
                return
            self._work_or_wait(self._news, end)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
