"""Work that is written once, as a generator that yields each thing it has to wait for.

A step is a job, a pause in seconds, a wait for a latch, or a blocking call, whose result is sent
back. `complete` waits for one piece of work, `run_concurrently` for many on one thread, and the
asyncio driver awaits.
Threads and asyncio are avoided here because sandboxes may refuse the one and hang the other.
"""

import math
import select
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from . import cancellation
from .latch import Until

K = TypeVar("K")
T = TypeVar("T")

_MAX_POLL = 0.02  # seconds between looks for Ctrl-C and cancellation


class Job(Protocol):
    """Work that goes on outside Python: a run of the probe engine."""

    def advance(self, may_wait: bool) -> bool:
        """True when there is nothing more to wait for."""

    def wake_up(self) -> tuple[int | None, float]:
        """A descriptor to watch, and the seconds after which to advance even if it is quiet."""

    def publish(self) -> object:
        """Hands over the results so far. Returns what the callback did."""

    def end(self) -> object:
        """Closes everything, and hands over the last results."""

    def release(self) -> None:
        """Closes everything."""

    def finish(self) -> None:
        """Blocks until the end."""


class Wait(NamedTuple):
    """A step of concurrent work, answered with True if the descriptor is ready by the deadline."""

    descriptor: int | None
    events: int
    deadline: float


Steps: TypeAlias = Generator[Job | Until | float | Callable[[], object], Any, T]
_Concurrent: TypeAlias = Generator[Wait | Job | Until | float | Callable[[], object], Any, T]


def complete(steps: Steps[T]) -> T:
    result = None
    try:
        while True:
            try:
                step = steps.send(result)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            result = None
            if isinstance(step, int | float):
                cancellation.sleep(step)
            elif isinstance(step, Until):
                cancellation.check()
                # In slices, since a signal that another thread took does not wake this one.
                step.latch.wait(min(step.seconds, cancellation.LONGEST_WAIT))
            elif callable(step):
                result = step()
            else:
                step.finish()
    finally:
        steps.close()


def wait_for_any(waits: Iterable[Wait | Job], seconds: float) -> set[int]:
    """Returns the ready descriptors when there is something to do, and soon in any case."""
    cancellation.check()
    poller, now, seconds = select.poll(), time.monotonic(), min(seconds, _MAX_POLL)
    for wait in waits:
        if isinstance(wait, Wait):
            descriptor, events, left = wait.descriptor, wait.events, wait.deadline - now
        else:
            (descriptor, left), events = wait.wake_up(), select.POLLIN
        seconds = min(seconds, left)
        if descriptor is not None:
            poller.register(descriptor, events)
    return {descriptor for descriptor, _ in poller.poll(max(0.0, seconds) * 1000)}


def run_concurrently(
    works: Iterable[tuple[K, _Concurrent[T]]],
    at_once: int,
    seconds: float,
    *,
    stagger: float = 0.0,
    cuts_short: bool = False,
) -> dict[K, T]:
    """The results of the work that ended. None begins after `seconds`, and with `cuts_short` none
    goes on either. Starts are `stagger` apart. No work may yield a blocking call."""
    results: dict[K, T] = {}
    waiting: dict[K, tuple[_Concurrent[T], Wait | Job]] = {}

    def resume(key: K, work: _Concurrent[T], is_ready: bool | None = None) -> None:
        waiting.pop(key, None)
        try:
            step = work.send(is_ready)
        except StopIteration as end:
            results[key] = end.value
            return
        assert not callable(step)
        if isinstance(step, Until):
            step = min(step.seconds, _MAX_POLL)
        if isinstance(step, int | float):
            step = Wait(None, 0, time.monotonic() + step)
        waiting[key] = work, step

    def poll(seconds: float) -> None:
        began = time.monotonic()
        ready = wait_for_any((wait for _, wait in waiting.values()), seconds)
        for key, (work, wait) in list(waiting.items()):
            if isinstance(wait, Wait):
                # A peer that never stops talking still meets its deadline, a moment late.
                is_ready = wait.descriptor in ready and began < wait.deadline + 1
                if is_ready or wait.deadline <= began:
                    resume(key, work, is_ready)
            elif wait.advance(may_wait=False):
                wait.end()
                resume(key, work)

    unbegun, has_more, next_start = iter(works), True, time.monotonic()
    deadline = next_start + seconds
    try:
        while (has_more or waiting) and ((now := time.monotonic()) < deadline or not cuts_short):
            has_room = has_more and len(waiting) < at_once
            if has_room and (now >= next_start or not waiting):
                following = next(unbegun, None) if now < deadline else None
                has_more, next_start = following is not None, now + stagger
                if following:
                    resume(*following)
            else:
                poll(next_start - now if has_room else math.inf)
    finally:
        for work, wait in waiting.values():
            if not isinstance(wait, Wait):
                wait.release()
            work.close()
    return results
