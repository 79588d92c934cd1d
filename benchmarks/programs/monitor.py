"""Runs an `aio.Monitor` and reads its events. Usage: monitor.py TARGETS INTERVAL ROUNDS

Memory and CPU count from the end of the second round. The loop is timed from the start.
"""

import asyncio
import json
import os
import selectors
import sys
import time
from pathlib import Path

from rawprobe import aio


class TimedSelector(selectors.DefaultSelector):
    """The loop is held from one wait to the next. CPU time leaves out other programs' turns."""

    longest_turn = 0.0
    _woke_at: float | None = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self._woke_at is not None:
            self.longest_turn = max(self.longest_turn, time.thread_time() - self._woke_at)
        ready = super().select(timeout)
        self._woke_at = time.thread_time()
        return ready


def memory() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


async def watch(targets: str, interval: float, rounds: int) -> dict[str, float]:
    async with aio.Monitor(targets, interval=interval) as monitor:
        async for _ in monitor.events(2 * interval):
            pass
        memory_before, cpu_before, began = memory(), time.process_time(), time.perf_counter()
        async for _ in monitor.events((rounds - 2 + 0.1) * interval):
            pass
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
        growth, longest_turn = memory() - memory_before, selector.longest_turn
    kept_up = sum(status.sent == status.received >= rounds for status in monitor.statuses())
    costs = {"core_share": cpu / seconds, "growth": growth, "longest_turn": longest_turn}
    return {"done": kept_up, "seconds": seconds, **costs}


selector = TimedSelector()
with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
    print(json.dumps(runner.run(watch(sys.argv[1], float(sys.argv[2]), int(sys.argv[3])))))
