"""Capture files from Python."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal, SupportsBytes, overload

from .._packet.errors import PacketError
from .._packet.ipv4 import IPv4
from .._packet.ipv6 import IPv6
from .._packet.layer import Layer
from .._packet.parsing import parse
from .._text import file_label, plural, quoted
from . import captures, links
from .sources import opened

_Path = str | os.PathLike[str]
_Packet = Layer | bytes | bytearray | memoryview | SupportsBytes
_RAW_IP = 101
_SNAP_LENGTH = 262144


def _timed_packets(path: _Path) -> Iterator[tuple[float | None, Layer]]:
    with opened(os.fspath(path)) as (stream, start):
        if not captures.is_capture(start):
            raise PacketError("it is not a pcap or pcapng file")
        for frame in captures.frames_in(stream.read, start):
            found = links.unframe(frame.data, links.link_name(frame.link_type))
            if found.link not in links.LINKS:
                raise PacketError(found.error)
            if found.packet is not None:
                yield frame.time, found.packet


@overload
def read_pcap(path: _Path, *, times: Literal[False] = False) -> list[Layer]: ...
@overload
def read_pcap(path: _Path, *, times: Literal[True]) -> list[tuple[float | None, Layer]]: ...
def read_pcap(
    path: _Path, *, times: bool = False
) -> list[Layer] | list[tuple[float | None, Layer]]:
    """The IP packets of a pcap or pcapng file, gzipped or not. Other frames, such as ARP, are
    left out. Needs the [pcap] extra.

    times: give (seconds since the epoch, packet) pairs.
    """
    found: list[tuple[float | None, Layer]] = []
    try:
        found.extend(_timed_packets(path))
    except PacketError as error:
        after = f" after {plural(len(found), 'packet')}" if found else ""
        raise PacketError(f"cannot read {file_label(path)}{after}: {error}") from None
    return found if times else [packet for _, packet in found]


def _record(item: _Packet | tuple[float | None, _Packet]) -> tuple[float, bytes]:
    time, packet = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
    if not isinstance(packet, bytes | bytearray | memoryview | SupportsBytes):
        raise TypeError(f"a packet is layers, bytes or (time, packet), not {quoted(item)}")
    if not (time is None or (isinstance(time, int | float) and 0 <= time < 2**32 - 1)):
        raise PacketError(f"{quoted(time)} is not a time that a pcap file can hold")
    if isinstance(packet, Layer) and not isinstance(packet, IPv4 | IPv6):
        raise PacketError(f"a packet begins with IPv4 or IPv6, not {type(packet).__name__}")
    return time or 0.0, bytes(parse(bytes(packet)))


def write_pcap(path: _Path, packets: Iterable[_Packet | tuple[float | None, _Packet]]) -> None:
    """Writes IP packets, or (time, packet) pairs, as a pcap file. Needs the [pcap] extra.

    A bad item raises before the file is touched.
    """
    pcap = captures.dpkt_module("pcap")
    records = [_record(item) for item in ([packets] if isinstance(packets, Layer) else packets)]
    with open(path, "wb") as file:
        writer = pcap.Writer(file, snaplen=_SNAP_LENGTH, linktype=_RAW_IP)
        for time, data in records:
            writer.writepkt(data, round(time, 6))
