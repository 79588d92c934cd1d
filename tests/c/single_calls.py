"""Single calls that end in every way, in a seeded order. They probe loopback, where 127.0.0.9 is
silent. Prints the extension that it ran."""

import asyncio
import contextlib
import gc
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import rawprobe
from rawprobe import _native, aio


def any_call(api, chance):
    """With the outcome that it must have."""
    is_silent = chance.random() < 0.2
    host = "127.0.0.9" if is_silent else "127.0.0.1"
    options = {"count": 1, "timeout": 0.005 if is_silent else 30, "ttl": chance.choice([9, 64])}
    kind = chance.choice(["ping", "tcp", "udp"])
    arguments = {"ping": (), "tcp": (9,), "udp": (9, chance.randbytes(20))}[kind]
    outcome = "timeout" if is_silent else "answered" if kind == "ping" else "closed"
    return getattr(api, kind)(host, *arguments, **options), outcome


def check(result, outcome):
    if isinstance(result, rawprobe.Host):
        assert bool(result) == bool(pickle.loads(pickle.dumps(result))) == (outcome == "answered")
    assert [probe.outcome for probe in getattr(result, "probes", result)] == [outcome]


async def meddle(chance, tasks):
    """What it does after a call, it does from within the hub's step."""
    for _ in range(4):
        call, outcome = any_call(aio, chance)
        with contextlib.suppress(asyncio.CancelledError):
            check(await call, outcome)
        chance.choice(tasks).cancel()
        abandoned, _ = any_call(aio, chance)
        abandoned.send(None)
        if chance.random() < 0.5:
            abandoned.close()
        gc.collect(0)


async def on_a_loop(seed):
    chance, tasks = random.Random(seed), []
    tasks += (asyncio.create_task(meddle(chance, tasks)) for _ in range(40))
    await asyncio.wait(tasks)
    assert not any(task.exception() for task in tasks if not task.cancelled())


def on_a_thread(seed):
    chance = random.Random(seed)
    for _ in range(30):
        check(*any_call(rawprobe, chance))
    asyncio.run(on_a_loop(seed))


before = os.listdir("/proc/self/fd")
with ThreadPoolExecutor(6) as pool:
    list(pool.map(on_a_thread, range(12)))
assert os.listdir("/proc/self/fd") == before
print(_native.__file__)
