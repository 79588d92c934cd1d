"""Dials closed ports with asyncio's lightest call. Usage: asyncio_connects.py ADDRESS PORTS"""

import asyncio
import json
import socket
import sys
import time
from collections.abc import Iterator

TASKS = 64


async def work(address: str, ports: Iterator[int]) -> int:
    loop, refused = asyncio.get_running_loop(), 0
    for port in ports:
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as stream:
            try:
                async with asyncio.timeout(1):
                    await loop.sock_connect(stream, (address, port))
            except OSError as error:
                refused += isinstance(error, ConnectionRefusedError)
    return refused


async def main(address: str, count: int) -> None:
    ports = iter(range(1, count + 1))
    began = time.perf_counter()
    done = sum(await asyncio.gather(*(work(address, ports) for _ in range(TASKS))))
    print(json.dumps({"done": done, "seconds": time.perf_counter() - began}))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
