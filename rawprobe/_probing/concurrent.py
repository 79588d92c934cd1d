"""Waits for several runs, or several pieces of work, on the caller's thread."""

import select
import time
from collections.abc import Iterable

from .._net import cancellation
from .run import Run
from .steps import Steps
from .workers import SLICE


def wait_for_any(runs: Iterable[Run], seconds: float) -> None:
    """Returns when one of them has something to do, and soon enough for Ctrl-C in any case."""
    poller, seconds = select.poll(), min(seconds, SLICE)
    for descriptor, max_wait in (run.wake_up() for run in runs):
        seconds = min(seconds, max_wait)
        if descriptor is not None:
            poller.register(descriptor, select.POLLIN)
    poller.poll(max(0.0, seconds) * 1000)


def run_concurrently(works: Iterable[Steps[None]], at_once: int, seconds: float) -> None:
    """Work that outlasts `seconds` is cut short or never begun. None may yield a call."""
    deadline, unstarted = time.monotonic() + seconds, iter(works)
    # A run, or the time at which to go on.
    waits: dict[Steps[None], Run | float] = {}

    def go_on(work: Steps[None]) -> None:
        step = next(work, None)
        assert not callable(step)
        if step is None:
            del waits[work]
        else:
            waits[work] = step if isinstance(step, Run) else time.monotonic() + step

    try:
        while (now := time.monotonic()) < deadline:
            cancellation.check()
            while len(waits) < at_once and (new := next(unstarted, None)):
                waits[new] = now
            if not waits:
                return
            for work, wait in list(waits.items()):
                if isinstance(wait, Run) and wait.advance(may_wait=False):
                    wait.end()
                    go_on(work)
                elif not isinstance(wait, Run) and wait <= now:
                    go_on(work)
            soonest = min((t for t in waits.values() if not isinstance(t, Run)), default=deadline)
            runs = [wait for wait in waits.values() if isinstance(wait, Run)]
            wait_for_any(runs, soonest - time.monotonic() if waits else 0)
    finally:
        for work, wait in waits.items():
            if isinstance(wait, Run):
                wait.release()
            work.close()
