"""The asyncio way to wait for steps."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import math
import threading
from collections.abc import Callable

from .._errors import RawprobeError
from .._net import cancellation
from .._net.latch import Latch, Until
from .._net.steps import Job, Steps, T
from .loop_hub import LONGEST_NAP, UNTIL_STAMPS_START
from .shared_run import SharedRun
from .workers import SLICE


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
    timer = loop.call_later(min(seconds, LONGEST_NAP), woken.set)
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


async def _drive_shared(run: SharedRun) -> None:
    if not run.has_callback:
        await run.call
        return
    ended = Latch()
    run.call.add_done_callback(lambda _: ended.set(), context=contextvars.copy_context())
    while not run.advance(may_wait=False):
        await _settle(run.publish())
        await until(ended, SLICE)


async def _drive(run: Job) -> None:
    await asyncio.sleep(UNTIL_STAMPS_START)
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
