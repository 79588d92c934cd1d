"""Interfaces, addresses and routes on macOS, read from the routing messages that sysctl dumps.

Every number here is macOS's own, so that the messages can be decoded on any system.
"""

import errno
import os
import struct
from collections.abc import Iterator

from .addresses import BITS, Address
from .network import Interface, InterfaceAddress, Network, Route

_PRELUDE = struct.Struct("=HBB")
# What follows the prelude, up to the socket addresses.
_LINK = struct.Struct("=4xiiH98x")
_ADDRESS = struct.Struct("=4xi4xH6x")
_ROUTE = struct.Struct("=4xH2xii76x")

_NETWORK, _ROUTING, _ROUTE_DUMP, _INTERFACE_LIST = 4, 17, 1, 3
_VERSION, _ROUTE_MESSAGE, _ADDRESS_MESSAGE, _LINK_MESSAGE = 5, 4, 12, 14
_DESTINATION, _GATEWAY, _MASK, _LINK_NAME, _OWN, _PEER = 0, 1, 2, 4, 5, 7
_UP, _LOOPBACK, _POINT_TO_POINT, _NO_ARP = 0x1, 0x8, 0x10, 0x80
_HAS_GATEWAY, _TO_HOST = 0x2, 0x4
_ROUTE_KINDS = {0x200000: "local", 0x8: "unreachable", 0x1000: "blackhole"}
# Neighbour entries, the kernel's cached copies of other routes, broadcast and multicast.
_NOT_A_ROUTE = 0x400 | 0x20000 | 0x400000 | 0x800000
_FAMILIES = {2: 4, 30: 6}
_ADDRESS_AT = {4: 4, 6: 8}
_MAX_TRIES = 8

_Message = tuple[tuple[int, ...], bytes]


def _sysctl(what: int) -> bytes:
    try:
        import ctypes

        call = ctypes.CDLL(None, use_errno=True).sysctl
    except (ImportError, AttributeError):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS)) from None
    name = (ctypes.c_int * 6)(_NETWORK, _ROUTING, 0, 0, what, 0)
    size, nothing = ctypes.c_size_t(), ctypes.c_size_t(0)
    for _ in range(_MAX_TRIES):
        if call(name, len(name), None, ctypes.byref(size), None, nothing):
            break
        # The table may grow between the two calls.
        size.value += size.value // 4 + 1024
        buffer = ctypes.create_string_buffer(size.value)
        if not call(name, len(name), buffer, ctypes.byref(size), None, nothing):
            return buffer.raw[: size.value]
        if ctypes.get_errno() != errno.ENOMEM:
            break
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _messages(dump: bytes, wanted: int, header: struct.Struct) -> Iterator[_Message]:
    """A dump that cannot be read whole is an error: part of one would hide a gateway."""
    offset = 0
    while offset < len(dump):
        length, version, kind = _PRELUDE.unpack_from(dump[offset : offset + 4].ljust(4, b"\0"))
        least = header.size if kind == wanted else _PRELUDE.size
        if version != _VERSION or not least <= length <= len(dump) - offset:
            raise OSError(errno.EBADMSG, "a routing message is not in the known format")
        if kind == wanted:
            yield header.unpack_from(dump, offset), dump[offset + header.size : offset + length]
        offset += length


def _socket_addresses(present: int, data: bytes) -> dict[int, bytes]:
    """Each opens with its length, which may be 0, and is padded to a multiple of four."""
    found, offset = {}, 0
    for slot in range(8):
        if present >> slot & 1 and offset < len(data):
            found[slot] = data[offset : offset + data[offset]]
            offset += max(4, (data[offset] + 3) & ~3)
    return found


def _packed(socket_address: bytes, family: int) -> bytes:
    """A mask has no family of its own, and stops after its last byte that is not zero."""
    size = BITS[family] // 8
    return socket_address[_ADDRESS_AT[family] :][:size].ljust(size, b"\0")


def _address(socket_address: bytes, zone: str = "") -> Address | None:
    family = _FAMILIES.get(int.from_bytes(socket_address[1:2]))
    if family is None:
        return None
    packed = _packed(socket_address, family)
    # The kernel keeps such an address's interface in its second word.
    if Address.from_packed(packed).needs_zone:
        packed = packed[:2] + bytes(2) + packed[4:]
    return Address.from_packed(packed, zone)


def _prefix(found: dict[int, bytes], family: int) -> int:
    return int.from_bytes(_packed(found.get(_MASK, b""), family)).bit_count()


def _read_interfaces(dump: bytes) -> dict[int, Interface]:
    interfaces, point_to_point = {}, set()
    for (present, flags, index), rest in _messages(dump, _LINK_MESSAGE, _LINK):
        link = _socket_addresses(present, rest).get(_LINK_NAME, b"")
        interfaces[index] = Interface(
            name=os.fsdecode(link[8:][: int.from_bytes(link[5:6])]),
            is_up=bool(flags & _UP),
            is_loopback=bool(flags & _LOOPBACK),
            has_neighbours=not flags & (_LOOPBACK | _POINT_TO_POINT | _NO_ARP),
            addresses=[],
        )
        if flags & _POINT_TO_POINT:
            point_to_point.add(index)
    for (present, index), rest in _messages(dump, _ADDRESS_MESSAGE, _ADDRESS):
        found = _socket_addresses(present, rest)
        link_name = interfaces[index].name if index in interfaces else ""
        if link_name and (own := _address(found.get(_OWN, b""), link_name)):
            # On other links this slot holds the broadcast address.
            peer = _address(found.get(_PEER, b""), link_name) if index in point_to_point else None
            if not (peer and peer.value and peer.family == own.family):
                peer = own
            entry = InterfaceAddress(own, _prefix(found, own.family), peer, is_tentative=False)
            interfaces[index].addresses.append(entry)
    return interfaces


def _read_routes(dump: bytes, interfaces: dict[int, Interface]) -> Iterator[Route]:
    for (index, flags, present), rest in _messages(dump, _ROUTE_MESSAGE, _ROUTE):
        found = _socket_addresses(present, rest)
        destination = _address(found.get(_DESTINATION, b""))
        kind = next((kind for flag, kind in _ROUTE_KINDS.items() if flags & flag), "unicast")
        if destination is None or (flags & _NOT_A_ROUTE and kind != "local"):
            continue
        name = interfaces[index].name if index in interfaces else ""
        family = destination.family
        prefix = BITS[family] if flags & _TO_HOST else _prefix(found, family)
        # A route that discards must still name a gateway, and nothing is sent to it.
        has_gateway = flags & _HAS_GATEWAY and kind == "unicast"
        gateway = _address(found.get(_GATEWAY, b""), name) if has_gateway else None
        yield Route(destination, prefix, kind, gateway, name)


def decode(interface_list: bytes, route_dump: bytes) -> Network:
    interfaces = _read_interfaces(interface_list)
    return Network(list(interfaces.values()), list(_read_routes(route_dump, interfaces)))


def read_network() -> Network:
    return decode(_sysctl(_INTERFACE_LIST), _sysctl(_ROUTE_DUMP))
