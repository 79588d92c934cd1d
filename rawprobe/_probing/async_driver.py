"""The asyncio way to wait for steps."""

import asyncio
import contextlib
import functools
import inspect
import math
import threading
from collections.abc import Callable
from typing import ClassVar

from .._errors import RawprobeError
from .._net import cancellation
from .._net.latch import Latch, Until
from .._net.steps import Job, Steps, T
from .._results.results import Results
from .hub import Hub
from .lone_run import LoneRun
from .shared_run import SharedRun
from .workers import SLICE

# Linux starts to stamp packets a moment after it is asked to. A reply that came sooner would be
# stamped when it is read, and so take on any time for which the loop was blocked.
_UNTIL_STAMPS_START = 0.001
_LONGEST_NAP = 1.0


async def _settle(returned: object) -> None:
    if returned is not None and inspect.isawaitable(returned):
        await returned


async def _nap(descriptor: int | None, seconds: float) -> None:
    """Always gives the loop a turn, so that a run at full rate starves nothing."""
    if seconds <= 0 or descriptor is None:
        await asyncio.sleep(max(seconds, 0))
        return
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(min(seconds, _LONGEST_NAP), woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _resolve_from(thread: int, future: asyncio.Future[None], _: object = None) -> None:
    """`thread` runs the future's loop, which may have closed."""
    try:
        if threading.get_ident() != thread:
            future.get_loop().call_soon_threadsafe(_resolve, future)
        elif not future.done():
            future.set_result(None)
    except RuntimeError:
        return


async def until(latch: Latch, seconds: float) -> None:
    """As `Latch.wait`."""
    loop = asyncio.get_running_loop()
    woken = loop.create_future()
    latch.wake = functools.partial(_resolve_from, threading.get_ident(), woken)
    timer = None if seconds == math.inf else loop.call_later(seconds, _resolve, woken)
    try:
        if not latch.is_set:
            await woken
    finally:
        latch.wake = None
        if timer:
            timer.cancel()


class _Pump:
    """Drives a hub for all the calls that one loop has on it."""

    _all: ClassVar[dict[tuple[Hub, asyncio.AbstractEventLoop], "_Pump"]] = {}

    def __init__(self, hub: Hub, loop: asyncio.AbstractEventLoop) -> None:
        self._hub, self._loop, self._thread = hub, loop, threading.get_ident()
        self._futures: dict[Latch, asyncio.Future[None]] = {}
        self._waker = self._wake  # bound once for all of them
        self._descriptor = hub.engine.wake_up()[0]
        loop.add_reader(self._descriptor, self._step)
        self._next: asyncio.Handle = loop.call_later(_UNTIL_STAMPS_START, self._step)
        self._is_soon = True

    @classmethod
    def of(cls, hub: Hub) -> "_Pump":
        key = hub, asyncio.get_running_loop()
        return cls._all.get(key) or cls._all.setdefault(key, cls(*key))

    def join(self, run: SharedRun) -> asyncio.Future[None]:
        """The future ends with the run. Whoever gets one must `leave`."""
        self._futures[run] = future = self._loop.create_future()
        run.wake = self._waker
        if run.is_set:
            _resolve(future)
        # Calls that begin in one turn of the loop go out together in the next.
        if not self._is_soon:
            self._step_after(0)
        return future

    def _wake(self, run: Latch) -> None:
        if future := self._futures.get(run):
            _resolve_from(self._thread, future)

    def _step_after(self, seconds: float) -> None:
        self._next.cancel()
        self._is_soon = seconds <= 0
        if self._is_soon:
            self._next = self._loop.call_soon(self._step)
        else:
            self._next = self._loop.call_later(min(seconds, _LONGEST_NAP), self._step)

    def _step(self) -> None:
        try:
            self._hub.step()
        finally:
            self._step_after(self._hub.engine.wake_up()[1])

    def leave(self, run: SharedRun) -> None:
        del self._futures[run]
        if not self._futures:
            del self._all[self._hub, self._loop], self._waker
            self._next.cancel()
            self._loop.remove_reader(self._descriptor)
        elif not (run.is_set or self._is_soon or self._loop.is_closed()):
            self._step_after(0)  # others may be waiting for its descriptors


async def _drive_shared(run: SharedRun) -> None:
    pump = _Pump.of(run.hub)
    ended = pump.join(run)
    try:
        while not run.advance(may_wait=False):
            await _settle(run.publish())
            await (asyncio.wait([ended], timeout=SLICE) if run.has_callback else ended)
    finally:
        pump.leave(run)


async def finish_lone(run: LoneRun) -> Results:
    """As `finish`, in one frame: with thousands of calls, each frame is work for the collector."""
    try:
        pump = _Pump.of(run.hub)
        ended = pump.join(run)
        try:
            await ended
        finally:
            pump.leave(run)
        run.hub.check()
    finally:
        run.release()
    return run.results()


async def _drive(run: Job) -> None:
    await asyncio.sleep(_UNTIL_STAMPS_START)
    while not run.advance(may_wait=False):
        await _settle(run.publish())
        await _nap(*run.wake_up())


async def finish(run: Job) -> None:
    """As `Job.finish`."""
    try:
        await (_drive_shared(run) if isinstance(run, SharedRun) else _drive(run))
    except asyncio.CancelledError:
        await _settle(run.end())
        raise
    except BaseException:
        run.release()
        raise
    await _settle(run.end())


async def on_thread(call: Callable[[], T]) -> T:
    """Cancelling calls the work off, and waits until it has closed what it holds.

    The thread is a new one: a pool's may be busy, or in another network namespace.
    """
    loop, is_cancelled = asyncio.get_running_loop(), threading.Event()
    ended = asyncio.Event()
    results: list[T] = []
    failures: list[BaseException] = []

    def work() -> None:
        cancellation.is_requested.set(is_cancelled.is_set)
        try:
            results.append(call())
        except BaseException as error:
            failures.append(error)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    try:
        threading.Thread(target=work, name="rawprobe-aio", daemon=True).start()
    except RuntimeError as error:
        raise RawprobeError(f"no thread could start ({error}); use the blocking call") from error
    try:
        await ended.wait()
    finally:
        is_cancelled.set()
        await ended.wait()
    if failures:
        raise failures.pop()
    return results[0]


async def complete(steps: Steps[T]) -> T:
    result = None
    try:
        while True:
            try:
                step = steps.send(result)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            result = None
            if isinstance(step, int | float):
                await asyncio.sleep(step)
            elif isinstance(step, Until):
                await until(*step)
            elif callable(step):
                result = await on_thread(step)
            else:
                await finish(step)
    finally:
        steps.close()
