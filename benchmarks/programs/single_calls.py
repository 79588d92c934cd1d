"""Pings each address in a call of its own, with 1,024 descriptors.

Usage: single_calls.py LIBRARY gather|threads|serial FIRST_ADDRESS COUNT.
Imports only the library named.
"""

import asyncio
import json
import resource
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

DESCRIPTORS = 1024
THREADS = 64
TIMEOUT = 30  # so that a slow library is slow, and not lossy
RECEIVE_BUFFER = 4 << 20


def awaitable_ping(library: str) -> Callable[[str], Awaitable[object]]:
    """What it gives is true if the host answered."""
    if library == "rawprobe":
        from rawprobe import aio

        return lambda address: aio.ping(address, count=1, timeout=TIMEOUT)
    if library == "idle tasks":

        async def idle(address: str) -> object:
            return address

        return idle
    if library == "gufo_ping":
        from gufo.ping import Ping, SelectionPolicy

        return Ping(
            SelectionPolicy.RAW, size=84, timeout=TIMEOUT, recv_buffer_size=RECEIVE_BUFFER
        ).ping
    from icmplib import async_ping

    async def ping(address: str) -> object:
        return (await async_ping(address, 1, timeout=TIMEOUT, privileged=False)).is_alive

    return ping


def blocking_ping(library: str) -> Callable[[str], object]:
    if library == "rawprobe":
        from rawprobe import ping

        return lambda address: ping(address, count=1, timeout=TIMEOUT)
    import icmplib

    return lambda address: icmplib.ping(address, 1, timeout=TIMEOUT, privileged=False).is_alive


async def gather(library: str, addresses: list[str]) -> tuple[int, float]:
    ping = awaitable_ping(library)
    began = time.perf_counter()
    answered = sum(map(bool, await asyncio.gather(*map(ping, addresses))))
    return answered, time.perf_counter() - began


def threads(library: str, addresses: list[str]) -> tuple[int, float]:
    ping = blocking_ping(library)
    began = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        answered = sum(map(bool, pool.map(ping, addresses)))
    return answered, time.perf_counter() - began


def serial(library: str, addresses: list[str]) -> tuple[int, float]:
    ping = blocking_ping(library)
    began = time.perf_counter()
    answered = sum(map(bool, map(ping, addresses)))
    return answered, time.perf_counter() - began


library, way, first, count = sys.argv[1:]
addresses = [str(IPv4Address(first) + number) for number in range(int(count))]
hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
# icmplib needs a descriptor a call.
soft_limit = hard_limit if library == "icmplib" else DESCRIPTORS
resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
if way == "gather":
    done, seconds = asyncio.run(gather(library, addresses))
else:
    done, seconds = (threads if way == "threads" else serial)(library, addresses)
print(json.dumps({"done": done, "seconds": seconds}))
