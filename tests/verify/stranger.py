"""What a public address hears all day. Usage: stranger.py ADDRESS PORT..."""

import contextlib
import random
import socket
import sys
import time

address, busy = sys.argv[1], list(map(int, sys.argv[2:]))
chance = random.Random(1)
for _ in range(10_000):
    for port in (*busy, chance.randrange(1, 65536)):
        with socket.socket() as syn, socket.socket(type=socket.SOCK_DGRAM) as datagram:
            syn.setblocking(False)
            syn.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, chance.randrange(536, 1461))
            syn.connect_ex((address, port))
            with contextlib.suppress(OSError):
                datagram.sendto(b"0123456789abcdef-0000\n", (address, port))
    time.sleep(chance.uniform(0, 0.06))
