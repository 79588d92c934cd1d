"""When packets reach a host, by its kernel's clock.

They go into a ring that is read afterwards, so no reader competes with the sender.
"""

import contextlib
import mmap
import socket
import struct
from collections.abc import Iterator

from lab import Host

_SOL_PACKET, _RX_RING, _VERSION, _TPACKET_V2, _ETH_P_IP = 263, 5, 10, 1, 0x0800
_BLOCK, _FRAME = 1 << 16, 128
# Of struct tpacket2_hdr: the status, seconds and nanoseconds.
_HEADER = struct.Struct("I12xII")


@contextlib.contextmanager
def arrivals(host: Host, most: int) -> Iterator[list[float]]:
    """On leaving, the list holds each IPv4 packet's arrival in seconds after the first's."""
    blocks = most * _FRAME // _BLOCK + 1
    with host.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    with tap:
        layout = struct.pack("4I", _BLOCK, blocks, _FRAME, blocks * _BLOCK // _FRAME)
        tap.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V2)
        tap.setsockopt(_SOL_PACKET, _RX_RING, layout)
        with mmap.mmap(tap.fileno(), blocks * _BLOCK) as ring:
            tap.bind((host.interfaces[0], _ETH_P_IP))
            times: list[float] = []
            yield times
            frames = [_HEADER.unpack_from(ring, at) for at in range(0, len(ring), _FRAME)]
    stamps = sorted(seconds * 10**9 + part for status, seconds, part in frames if status)
    times += [(stamp - stamps[0]) / 1e9 for stamp in stamps]
