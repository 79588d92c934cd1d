"""Frames from pcap and pcapng streams.

dpkt decodes each header and block. Its own readers are not used: they take a cut file for a
whole one, and give every pcapng interface the link type of the first.
"""

import struct
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from .._errors import RawprobeError
from .._packet.errors import PacketError
from .._text import MEBIBYTE

MAGIC_SIZE = 4

_LARGEST_RECORD = 16 * MEBIBYTE
_SECTION = b"\n\r\r\n"
_PCAP_MAGICS = {
    magic.to_bytes(MAGIC_SIZE, order): (order, ticks)
    for magic, ticks in [(0xA1B2C3D4, 10**6), (0xA1B23C4D, 10**9), (0xA1B2CD34, 10**6)]
    for order in ("big", "little")
}
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_INTERFACE, _SIMPLE_PACKET = 1, 3
_BLOCK_CLASSES = {
    _INTERFACE: "InterfaceDescriptionBlock",
    2: "PacketBlock",
    6: "EnhancedPacketBlock",
}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14

Read = Callable[[int], bytes]


class Frame(NamedTuple):
    data: bytes
    link_type: int
    time: float | None


class _Interface(NamedTuple):
    link_type: int
    ticks_a_second: int
    time_offset: int


def is_capture(magic: bytes) -> bool:
    return magic == _SECTION or magic in _PCAP_MAGICS


def dpkt_module(module: str) -> Any:
    try:
        return import_module(f"dpkt.{module}")
    except ImportError:
        raise RawprobeError(
            "a capture file needs the [pcap] extra: pip install dpkt. Hex needs nothing,"
            " so `tcpdump -r FILE -x | rawprobe decode -` also works"
        ) from None


def _exactly(read: Read, size: int, start: bytes = b"") -> bytes:
    if not len(start) <= size <= _LARGEST_RECORD:
        raise PacketError(f"it is damaged: a record states a length of {size:,} bytes")
    data = start + read(size - len(start))
    if len(data) < size:
        raise PacketError("it is cut short")
    return data


def _pcap(read: Read, magic: bytes) -> Iterator[Frame]:
    pcap = dpkt_module("pcap")
    order, ticks_a_second = _PCAP_MAGICS[magic]
    file_header = pcap.FileHdr if order == "big" else pcap.LEFileHdr
    # The high bits tell of a frame check sequence.
    link_type = file_header(_exactly(read, file_header.__hdr_len__, magic)).linktype & 0xFFFF
    record_header = pcap.MAGIC_TO_PKT_HDR[int.from_bytes(magic)]
    while start := read(record_header.__hdr_len__):
        record = record_header(_exactly(read, record_header.__hdr_len__, start))
        time = record.tv_sec + record.tv_usec / ticks_a_second
        yield Frame(_exactly(read, record.caplen), link_type, time)


def _blocks(read: Read, start: bytes) -> Iterator[tuple[str, int, bytes]]:
    """The byte order, type and bytes of each."""
    order = ""
    while start:
        start = _exactly(read, 12, start)
        if start.startswith(_SECTION):
            order = _BYTE_ORDERS.get(start[8:], "")
        if not order:
            raise PacketError("it is damaged: a section states no byte order")
        kind, size = struct.unpack_from(f"{order}II", start)
        block = _exactly(read, size, start)
        if block[-4:] != block[4:8]:
            raise PacketError("it is damaged: the two lengths of a block differ")
        yield order, kind, block
        start = read(MAGIC_SIZE)


def _decoded(pcapng: Any, order: str, kind: int, block: bytes) -> Any:
    cls = getattr(pcapng, _BLOCK_CLASSES[kind] + ("LE" if order == "<" else ""))
    try:
        if kind == _INTERFACE:
            return cls(block)
        # A packet's options are of no use here, and dpkt fails on a comment that is not UTF-8.
        header = cls()
        header.unpack_hdr(block)
        return header
    except (dpkt_module("dpkt").Error, ValueError):
        raise PacketError("it is damaged: a block cannot be decoded") from None


def _interface(description: Any, order: str) -> _Interface:
    options = {option.code: option.data for option in description.opts}
    resolution = (options.get(_TIME_RESOLUTION) or b"\x06")[0]
    (offset,) = struct.unpack_from(f"{order}q", options.get(_TIME_OFFSET, b"") + bytes(8))
    base = 2 if resolution & 0x80 else 10
    return _Interface(description.linktype, base ** (resolution & 0x7F), offset)


def _pcapng(read: Read, magic: bytes) -> Iterator[Frame]:
    pcapng = dpkt_module("pcapng")
    interfaces: list[_Interface] = []

    def interface(index: int) -> _Interface:
        if index >= len(interfaces):
            raise PacketError(f"it is damaged: interface {index} is not described")
        return interfaces[index]

    for order, kind, block in _blocks(read, magic):
        if block.startswith(_SECTION):
            interfaces.clear()
        elif kind == _INTERFACE:
            interfaces.append(_interface(_decoded(pcapng, order, kind, block), order))
        elif kind == _SIMPLE_PACKET:
            (length,) = struct.unpack_from(f"{order}I", block, 8)
            yield Frame(block[12:-4][:length], interface(0).link_type, None)
        elif kind in _BLOCK_CLASSES:
            header = _decoded(pcapng, order, kind, block)
            source, data = interface(header.iface_id), block[header.__hdr_len__ - 4 : -4]
            if header.caplen > len(data):
                raise PacketError("it is damaged: a packet is longer than its block")
            time = (header.ts_high << 32 | header.ts_low) / source.ticks_a_second
            yield Frame(data[: header.caplen], source.link_type, source.time_offset + time)


def frames_in(read: Read, magic: bytes) -> Iterator[Frame]:
    """`magic` has been read already. PacketError comes after the frames that could be read."""
    return _pcapng(read, magic) if magic == _SECTION else _pcap(read, magic)
