"""`aio.Monitor`."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Self

from .._probing.async_driver import finish
from .._public import public
from .base import BaseMonitor, deadline
from .status import MonitorEvent

_EVENTS_AT_A_TIME = 32


@public("rawprobe.aio")
class Monitor(BaseMonitor[asyncio.Event]):
    """`rawprobe.Monitor` for asyncio. It runs as a task, on no thread of its own.

    >>> async with Monitor(["198.18.0.9", "db.example:5432"], interval=5) as monitor:
    ...     async for event in monitor.events():
    ...         print(event.target, event.state, monitor[event.target].loss)
    """

    _event_type = asyncio.Event
    _task: asyncio.Task[None] | None = None

    async def _serve(self) -> None:
        try:
            await finish(self._run)
        except Exception as error:
            self._failure = error
            self._announce()

    async def start(self) -> None:
        """Adds the first targets and begins. `async with` does this, and closes it too."""
        with contextlib.closing(self._beginning()) as beginning:
            for _ in beginning:
                await asyncio.sleep(0)
        self._task = asyncio.create_task(self._serve(), name="rawprobe-monitor")

    async def close(self) -> None:
        """Stops probing, and ends `events`. The figures can still be read."""
        self._run.close()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._run.end()

    async def events(self, timeout: float | None = None) -> AsyncIterator[MonitorEvent]:
        """Each change of a target's state, until it is closed or `timeout` seconds have passed."""
        end = deadline(timeout)
        while True:
            self._news.clear()
            may_wait = self._may_wait(end)
            for count, event in enumerate(self._waiting_events(), 1):
                yield event
                if count % _EVENTS_AT_A_TIME == 0:
                    await asyncio.sleep(0)
            if not may_wait:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(end - time.monotonic(), 1.0)):
                    await self._news.wait()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
