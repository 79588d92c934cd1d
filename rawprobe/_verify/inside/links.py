"""What this machine's interfaces have done with a sweep's packets. Only Linux tells."""

import array
import contextlib
import fcntl
import socket
import struct
from collections.abc import Collection
from typing import NamedTuple

_SENT, _DROPS = 9, 11  # columns of /proc/net/dev
_SIOCETHTOOL, _GET_DRIVER_INFO = 0x8946, 3
_DRIVER_INFO = struct.Struct("=I32s32s32s32s64x")


class Counters(NamedTuple):
    dropped: int
    """By any interface. The queue of a tap device overflows without an error to the sender."""
    tapped: int
    """Packets that tap devices have sent."""


def _table() -> dict[bytes, list[bytes]]:
    with contextlib.suppress(OSError), open("/proc/thread-self/net/dev", "rb") as table:
        rows = (line.rpartition(b":") for line in table.readlines()[2:])
        return {name.strip(): row.split() for name, _, row in rows if len(row.split()) > _DROPS}
    return {}


def _is_tap(name: bytes) -> bool:
    info = array.array("B", _DRIVER_INFO.pack(_GET_DRIVER_INFO, b"", b"", b"", b""))
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(
                any_socket, _SIOCETHTOOL, struct.pack("16sP16x", name, info.buffer_info()[0])
            )
    except OSError:
        return False
    _, driver, _, _, bus = _DRIVER_INFO.unpack(info)
    return (driver.rstrip(b"\0"), bus.rstrip(b"\0")) == (b"tun", b"tap")


def tap_devices() -> list[bytes]:
    """Behind one, a program such as pasta or slirp4netns may stand in for a network."""
    return list(filter(_is_tap, _table()))


def read_counters(taps: Collection[bytes] = ()) -> Counters:
    table = _table()
    return Counters(
        sum(int(row[_DROPS]) for row in table.values()),
        sum(int(row[_SENT]) for name, row in table.items() if name in taps),
    )
