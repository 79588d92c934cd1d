"""Pings each address once and prints the number of replies. Imports only the library named.

Usage: sweep_with.py LIBRARY FIRST_ADDRESS COUNT
"""

import sys

RECEIVE_BUFFER = 4 << 20


def each_address(first: str, count: int) -> list[str]:
    import socket

    start = int.from_bytes(socket.inet_aton(first))
    return [socket.inet_ntoa(number.to_bytes(4)) for number in range(start, start + count)]


def with_rawprobe(first: str, count: int, workers: int = 1) -> int:
    import rawprobe

    results = rawprobe.sweep(each_address(first, count), rate=None, workers=workers)
    return results.counts()["answered"]


def with_rawprobe_workers(first: str, count: int) -> int:
    return with_rawprobe(first, count, workers=2)


def with_gufo_ping(first: str, count: int) -> int:
    import asyncio

    from gufo.ping import Ping, SelectionPolicy

    waiting = iter(each_address(first, count))

    async def work(ping: Ping) -> int:
        return sum([await ping.ping(address) is not None for address in waiting])

    async def sweep() -> int:
        ping = Ping(SelectionPolicy.RAW, size=84, recv_buffer_size=RECEIVE_BUFFER)
        return sum(await asyncio.gather(*(work(ping) for _ in range(128))))

    return asyncio.run(sweep())


def with_icmplib(first: str, count: int) -> int:
    from icmplib import multiping

    targets = each_address(first, count)
    hosts = multiping(targets, count=1, interval=0, concurrent_tasks=50, privileged=False)
    return sum(host.is_alive for host in hosts)


def with_scapy(first: str, count: int) -> int:
    from scapy.config import conf
    from scapy.layers.inet import ICMP, IP
    from scapy.sendrecv import sr

    conf.bufsize = RECEIVE_BUFFER
    requests = [IP(dst=address) / ICMP() / bytes(56) for address in each_address(first, count)]
    answered, _ = sr(requests, timeout=2, verbose=False)
    return len(answered)


print(globals()[f"with_{sys.argv[1]}"](sys.argv[2], int(sys.argv[3])))
