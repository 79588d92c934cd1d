"""The asyncio way to wait for steps."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Callable

from .._errors import RawprobeError
from .._net import cancellation
from .._net.steps import Job, Steps, T

# Linux starts to stamp packets a moment after it is asked to. A reply that came sooner would be
# stamped when it is read, and so take on any time for which the loop was blocked.
_UNTIL_STAMPS_START = 0.001


async def _settle(returned: object) -> None:
    if inspect.isawaitable(returned):
        await returned


async def _nap(descriptor: int | None, seconds: float) -> None:
    """Always gives the loop a turn, so that a run at full rate starves nothing."""
    if seconds <= 0 or descriptor is None:
        await asyncio.sleep(max(seconds, 0))
        return
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(min(seconds, 1.0), woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)


async def _finish(run: Job) -> None:
    try:
        await asyncio.sleep(_UNTIL_STAMPS_START)
        while not run.advance(may_wait=False):
            await _settle(run.publish())
            await _nap(*run.wake_up())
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
            elif callable(step):
                result = await on_thread(step)
            else:
                await _finish(step)
    finally:
        steps.close()
