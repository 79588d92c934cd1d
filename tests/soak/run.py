"""Many probes and many short runs in one process, on threads, under asyncio and across forks,
beside a monitor.

Fails if an outcome is wrong, or if memory, descriptors or threads grow. It seals itself first.
"""

import argparse
import asyncio
import ctypes
import gc
import itertools
import os
import signal
import sys
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from lab import FAR4, FAR6, FAR_RANGE, Lab, Network, seal

import rawprobe
from rawprobe import aio

LAPS = 10
WARM_UP_LAPS = 2
ALLOWED_GROWTH = 4 << 20
M_ARENA_MAX = -8
BOTH = [FAR4, FAR6]
PATIENT = {"timeout": 30}

# Each takes `rawprobe` or `aio`, and comes with a test of what it gives.
LARGE_RUNS = [
    (lambda api: api.sweep(FAR_RANGE, rate=None, retries=2), "answered"),
    (lambda api: api.tcp(FAR_RANGE, 9, syn=True, rate=None, retries=2), "closed"),
    (lambda api: api.sweep(FAR_RANGE, rate=None, retries=2, workers=2), "answered"),
    (lambda api: api.udp(FAR_RANGE, 9, rate=None, retries=2), "closed"),
    (lambda api: api.sweep(FAR_RANGE, link=True, rate=None, retries=2, workers=2), "answered"),
    (lambda api: api.tcp(FAR_RANGE, 9, syn=True, link=True, rate=None, retries=2), "closed"),
    (lambda api: api.tcp("198.18.0.0/18", 9, rate=None, retries=2), "closed"),
]


def all_are(outcome):
    return lambda results: len(results.where(outcome)) == len(results) > 0


SHORT_RUNS = [
    (lambda api: api.ping(FAR6, count=1, **PATIENT), lambda host: host.is_alive),
    (lambda api: api.tcp(FAR4, 9, **PATIENT), all_are("closed")),
    (lambda api: api.udp(FAR6, 9, **PATIENT), all_are("closed")),
    (lambda api: api.sweep(BOTH, workers=2, **PATIENT), all_are("answered")),
    (lambda api: api.tcp(BOTH, 9, **PATIENT), all_are("closed")),
    (lambda api: api.tcp(BOTH, 9, syn=True, **PATIENT), all_are("closed")),
    (lambda api: api.udp(BOTH, 9, **PATIENT), all_are("closed")),
    (lambda api: api.sweep(BOTH, link=True, **PATIENT), all_are("answered")),
    (lambda api: api.udp(BOTH, 9, link=True, **PATIENT), all_are("closed")),
    (lambda api: api.trace(FAR4, "udp", ttl=3, count=1, **PATIENT), lambda trace: trace.reached),
    (lambda api: api.check(deny=FAR4, **PATIENT), lambda report: report.verdict == "fail"),
]


class Usage(NamedTuple):
    memory: int
    descriptors: int
    threads: int

    @classmethod
    def now(cls):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # what is free is not a leak
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        counts = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task"))
        return cls(pages * os.sysconf("SC_PAGE_SIZE"), *counts)


def short_run(number):
    call, is_right = SHORT_RUNS[number % len(SHORT_RUNS)]
    result = call(rawprobe)
    assert is_right(result), result


async def short_runs_together(numbers):
    async def one(number):
        call, is_right = SHORT_RUNS[number % len(SHORT_RUNS)]
        result = await call(aio)
        assert is_right(result), result

    for start in range(0, len(numbers), 20):
        abandoned = asyncio.create_task(aio.sweep("203.0.113.0/28", **PATIENT))
        await asyncio.gather(*map(one, numbers[start : start + 20]))
        abandoned.cancel()
        await asyncio.wait([abandoned])


def short_run_in_a_child(number):
    if not (child := os.fork()):
        signal.alarm(4 * PATIENT["timeout"])
        try:
            short_run(number)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, f"run {number} failed in a child"


def short_runs(numbers):
    """Children are forked while the threads' runs are under way. Their runs are extra."""
    with ThreadPoolExecutor(4) as threads:
        threaded = threads.map(short_run, numbers[::2])
        for number in numbers[::10]:
            short_run_in_a_child(number)
        list(threaded)
    asyncio.run(short_runs_together(numbers[1::2]))


async def a_crowd_of_calls():
    """A third of them are cancelled as they wait."""
    calls = [(aio.ping, FAR6), (aio.ping, "203.0.113.9"), (aio.tcp, f"{FAR4}:9")] * 250
    calls += [(aio.ping, FAR4), (aio.udp, "203.0.113.9", 9), (aio.udp, FAR4, 9)] * 250
    tasks = [asyncio.create_task(call(*given, count=1, **PATIENT)) for call, *given in calls]
    hosts, connects = await asyncio.gather(*tasks[::3]), await asyncio.gather(*tasks[2::3])
    assert all(hosts)
    assert all(map(all_are("closed"), connects))
    assert all(task.cancel() for task in tasks[1::3])
    await asyncio.wait(tasks)


def a_crowd_of_threads():
    """They wait for each other's silence, and take turns to drive, while children are forked."""

    def call(number):
        if number % 8:
            short_run(number % 3)
        else:
            assert all_are("timeout")(rawprobe.ping("203.0.113.9", count=1, timeout=0.02).probes)

    with ThreadPoolExecutor(64) as threads:
        calls = threads.map(call, range(3000))
        for number in range(20):
            short_run_in_a_child(number % 3)
        list(calls)


async def a_monitor_that_is_cancelled():
    async def watch():
        async with aio.Monitor(["198.18.1.0/24", "203.0.113.9:9"], interval=0.1, **PATIENT) as own:
            async for event in own.events():
                assert event.state == "up", event
                has_event.set()

    has_event = asyncio.Event()
    task = asyncio.create_task(watch())
    await has_event.wait()
    assert task.cancel()
    await asyncio.wait([task])


def turn_over(monitor, lap):
    """The monitor runs all along, through the forks. Each lap gives it other targets."""
    assert [status for status in monitor.statuses() if status.total.loss or status.errors] == []
    assert all(status.state == "up" for status in monitor.statuses())
    assert len(list(monitor.events(0))) == len(monitor)
    monitor.remove(list(monitor))
    monitor.add(f"198.19.{4 * lap}.0/22")


def large_runs(turns, wanted):
    probes = 0
    while probes < wanted:
        (call, outcome), uses_asyncio = next(turns)
        results = asyncio.run(call(aio)) if uses_asyncio else call(rawprobe)
        assert all_are(outcome)(results), results.stats
        probes += len(results)
    return probes


def soak(probes, runs, monitor):
    turns = zip(itertools.cycle(LARGE_RUNS), itertools.cycle([False, True]))
    began, sent, usages = time.monotonic(), 0, []
    # A child would wait for ever for a module that another thread was importing at the fork.
    for number in range(len(SHORT_RUNS)):
        short_run(number)
    print("seconds      probes    runs  memory (MB)  descriptors  threads")
    for lap in range(1, LAPS + 1):
        turn_over(monitor, lap)
        sent += large_runs(turns, probes * lap // LAPS - sent)
        short_runs(range(runs * (lap - 1) // LAPS, runs * lap // LAPS))
        asyncio.run(a_crowd_of_calls())
        a_crowd_of_threads()
        asyncio.run(a_monitor_that_is_cancelled())
        time.sleep(1)  # for threads that have been told to end, and the monitor's newest targets
        usages.append(usage := Usage.now())
        print(
            f"{time.monotonic() - began:7.0f} {sent:11,} {runs * lap // LAPS:7,}"
            f" {usage.memory / 2**20:12.1f} {usage.descriptors:12} {usage.threads:8}",
            flush=True,
        )
    growth = usages[-1].memory - max(usage.memory for usage in usages[:WARM_UP_LAPS])
    return growth <= ALLOWED_GROWTH and len({usage[1:] for usage in usages}) == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probes", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=10_000)
    arguments = parser.parse_args()
    if not seal.was_entered():
        seal.restart_inside()
    seal.verify()
    # What threads free at the end of arenas of their own is not given back, and looks like growth.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
    with Lab() as lab:
        net = Network(lab)
        # So that a check need not wait for its decoys.
        net.router.chain(
            "forward", "ip daddr 203.0.113.16-203.0.113.255 reject with icmp type admin-prohibited"
        )
        with net.sandbox.entered(), rawprobe.Monitor(interval=0.5, retries=2, **PATIENT) as monitor:
            is_flat = soak(arguments.probes, arguments.runs, monitor)
    print("Flat." if is_flat else "Something grew.")
    return not is_flat


if __name__ == "__main__":
    sys.exit(main())
