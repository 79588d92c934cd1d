"""Interfaces, addresses and routes of this network namespace, read from Linux's rtnetlink."""

import contextlib
import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator, Mapping

from .addresses import BITS, SOCKET_FAMILY, Address
from .network import FirstHop, Interface, InterfaceAddress, Network, Route

_MESSAGE = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBI")
_ROUTE = struct.Struct("=BBBBBBBBI")
_NEXT_HOP = struct.Struct("=HBBi")
_OBJECT = struct.Struct("=8x")
_MEMBER = struct.Struct("=I4x")
_NEIGHBOUR = struct.Struct("=B3xiH2x")

_GET_LINKS, _GET_ADDRESSES, _GET_ROUTES = 18, 22, 26
_GET_NEIGHBOURS, _GET_RULES, _GET_OBJECTS = 30, 34, 106
_REQUEST, _DUMP_REQUEST, _ERROR, _DONE = 0x1, 0x301, 2, 3
_ROUTING, _NETFILTER = 0, 12
_GET_FILTER_RULES, _FILTER_RULE = 0x0A07, struct.Struct("=4x")
_KIND = 0x3FFF  # of an attribute, without its flags
_LINK_NAME = 3
_UP, _LOOPBACK, _POINT_TO_POINT, _NO_ARP = 0x1, 0x8, 0x10, 0x80
_CARRIER = 0x40 | 0x10000  # running, and the lower layer up
_ADDRESS_PEER, _ADDRESS_LOCAL, _TENTATIVE = 1, 2, 0x40
_DESTINATION, _INTERFACE, _GATEWAY, _MULTIPATH, _VIA = 1, 4, 5, 9, 18
_SOURCE, _METRIC, _PREFERRED_SOURCE, _TABLE, _OBJECT_OF_ROUTE = 2, 6, 7, 15, 30
_OBJECT_ID, _OBJECT_GROUP, _OBJECT_INTERFACE, _OBJECT_GATEWAY = 1, 2, 5, 6
_UNRESOLVED = 0x1 | 0x20  # incomplete, or failed
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EACCES, errno.EINVAL)
_CACHED = 0x200  # no route, but what was learnt about one host, such as its path MTU
_ROUTE_KINDS = {1: "unicast", 2: "local", 6: "blackhole", 7: "unreachable", 8: "prohibit"}
_FAMILIES: dict[int, int] = {socket.AF_INET: 4, socket.AF_INET6: 6}

_Hop = tuple[int, bytes]
"""An interface's index, and a packed gateway or nothing."""
_Reply = tuple[tuple[int, ...], dict[int, bytes]]


def _items(data: bytes, header: struct.Struct) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """Messages, attributes and next hops all open with their length and are padded to four."""
    offset = 0
    while offset + header.size <= len(data):
        fields = header.unpack_from(data, offset)
        if fields[0] < header.size:
            return
        yield fields, data[offset + header.size : offset + fields[0]]
        offset += (fields[0] + 3) & ~3


def attributes(data: bytes) -> dict[int, bytes]:
    return {fields[1] & _KIND: value for fields, value in _items(data, _ATTRIBUTE)}


def packed_attributes(values: Mapping[int, bytes]) -> bytes:
    return b"".join(
        _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), key) + value + bytes(-len(value) % 4)
        for key, value in values.items()
    )


def ask(
    link: socket.socket, request: int, flags: int, question: bytes, header: struct.Struct
) -> Iterator[_Reply]:
    link.send(_MESSAGE.pack(_MESSAGE.size + len(question), request, flags, request, 0) + question)
    while data := link.recv(1 << 16):
        for fields, body in _items(data, _MESSAGE):
            if fields[1] == _DONE:
                return
            if fields[1] == _ERROR:
                if number := -struct.unpack_from("=i", body)[0]:
                    raise OSError(number, os.strerror(number))
                return
            yield header.unpack_from(body), attributes(body[header.size :])


def dump(link: socket.socket, request: int, header: struct.Struct) -> Iterator[_Reply]:
    return ask(link, request, _DUMP_REQUEST, bytes(header.size), header)


def _read_interfaces(link: socket.socket) -> dict[int, Interface]:
    interfaces = {}
    for (_, _, index, flags, _), values in dump(link, _GET_LINKS, _LINK):
        interfaces[index] = Interface(
            name=os.fsdecode(values[_LINK_NAME].rstrip(b"\0")),
            is_up=bool(flags & _UP),
            is_loopback=bool(flags & _LOOPBACK),
            has_neighbours=not flags & (_LOOPBACK | _POINT_TO_POINT | _NO_ARP),
            addresses=[],
            has_carrier=flags & _CARRIER == _CARRIER,
        )
    for (family, prefix, flags, _, index), values in dump(link, _GET_ADDRESSES, _ADDRESS):
        if family in _FAMILIES and index in interfaces and _ADDRESS_PEER in values:
            name = interfaces[index].name
            peer = Address.from_packed(values[_ADDRESS_PEER], name)
            own = Address.from_packed(values.get(_ADDRESS_LOCAL, peer.packed), name)
            is_tentative = bool(flags & _TENTATIVE)
            interfaces[index].addresses.append(InterfaceAddress(own, prefix, peer, is_tentative))
    return interfaces


def number_in(values: dict[int, bytes], attribute: int, otherwise: int = 0) -> int:
    return int.from_bytes(values[attribute], sys.byteorder) if attribute in values else otherwise


def _gateway(values: dict[int, bytes]) -> bytes:
    # A "via" names a gateway of the other family, after two bytes that say which.
    return values.get(_GATEWAY) or values.get(_VIA, b"")[2:]


def _read_next_hop_objects(link: socket.socket) -> dict[int, list[_Hop]]:
    objects = {number_in(v, _OBJECT_ID): v for _, v in dump(link, _GET_OBJECTS, _OBJECT)}

    def hops(values: dict[int, bytes]) -> list[_Hop]:
        group = _MEMBER.iter_unpack(values.get(_OBJECT_GROUP, b""))
        members = [objects[number] for (number,) in group if number in objects] or [values]
        return [(number_in(m, _OBJECT_INTERFACE), m.get(_OBJECT_GATEWAY, b"")) for m in members]

    return {number: hops(values) for number, values in objects.items()}


def _read_rules(link: socket.socket) -> tuple[set[tuple[int, int]], list[tuple[Address, int]]]:
    """The tables that some rule looks in, with their families, and the rules' destinations."""
    tables, prefixes = set(), []
    # A kernel without policy routing has no rules.
    with contextlib.suppress(OSError):
        for (family, prefix, _, _, table, *_), values in dump(link, _GET_RULES, _ROUTE):
            if family in _FAMILIES:
                tables.add((family, number_in(values, _TABLE, table)))
                if _DESTINATION in values:
                    prefixes.append((Address.from_packed(values[_DESTINATION]), prefix))
    return tables, prefixes


def _read_routes(
    link: socket.socket, interfaces: dict[int, Interface], tables: set[tuple[int, int]]
) -> Iterator[Route]:
    dumped = list(dump(link, _GET_ROUTES, _ROUTE))
    uses_objects = any(_OBJECT_OF_ROUTE in values for _, values in dumped)
    objects = _read_next_hop_objects(link) if uses_objects else {}
    ruled = {family for family, _ in tables}
    for (family, prefix, _, _, table, _, _, kind, flags), values in dumped:
        if family not in _FAMILIES or kind not in _ROUTE_KINDS or flags & _CACHED:
            continue
        if family in ruled and (family, number_in(values, _TABLE, table)) not in tables:
            continue
        everywhere = bytes(BITS[_FAMILIES[family]] // 8)
        destination = Address.from_packed(values.get(_DESTINATION, everywhere))
        hops = objects.get(number_in(values, _OBJECT_OF_ROUTE)) or [
            (hop[3], _gateway(attributes(rest)))
            for hop, rest in _items(values.get(_MULTIPATH, b""), _NEXT_HOP)
        ]
        for index, packed in hops or [(number_in(values, _INTERFACE), _gateway(values))]:
            name = interfaces[index].name if index in interfaces else ""
            gateway = Address.from_packed(packed, name) if packed else None
            metric = number_in(values, _METRIC)
            yield Route(destination, prefix, _ROUTE_KINDS[kind], gateway, name, metric)


def open_link(protocol: int = _ROUTING) -> socket.socket:
    """Raises OSError where netlink is refused, or is not there."""
    if sys.platform != "linux":
        raise OSError(errno.EAFNOSUPPORT, os.strerror(errno.EAFNOSUPPORT))
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
    link.settimeout(2)
    return link


def read_network() -> Network:
    with open_link() as link:
        interfaces = _read_interfaces(link)
        tables, prefixes = _read_rules(link)
        routes = list(_read_routes(link, interfaces, tables))
        return Network(list(interfaces.values()), routes, tuple(prefixes))


def has_nftables_rules() -> bool:
    """Raises OSError without CAP_NET_ADMIN, or without nftables."""
    with open_link(_NETFILTER) as link:
        return any(True for _ in dump(link, _GET_FILTER_RULES, _FILTER_RULE))


def first_hop(address: Address, interface: str, source: Address | None) -> FirstHop | None:
    """The kernel's own choice, with every rule applied. None if nothing would leave."""
    given = {_DESTINATION: address.packed}
    if name := interface or address.zone:
        given[_INTERFACE] = address._replace(zone=name).zone_index().to_bytes(4, sys.byteorder)
    if source:
        given[_SOURCE] = source.packed
    bits = BITS[address.family]
    body = _ROUTE.pack(SOCKET_FAMILY[address.family], bits, bits * bool(source), *[0] * 6)
    body += packed_attributes(given)
    with open_link() as link:
        try:
            reply = next(ask(link, _GET_ROUTES, _REQUEST, body, _ROUTE), None)
        except OSError as error:
            if error.errno in _NO_ROUTE:
                return None
            raise
    if reply is None:
        return None
    (*_, kind, _), values = reply
    if _ROUTE_KINDS.get(kind) != "unicast":
        return None
    name = socket.if_indextoname(number_in(values, _INTERFACE))
    gateway, chosen = _gateway(values), values.get(_PREFERRED_SOURCE)
    return FirstHop(
        name,
        Address.from_packed(gateway, name) if gateway else None,
        source or (Address.from_packed(chosen, name) if chosen else None),
    )


def unresolved_neighbours() -> set[tuple[str, Address]]:
    """Those that packets have waited for in vain, or still wait for, with their interfaces."""
    with open_link() as link:
        found = set()
        for (family, index, state), values in dump(link, _GET_NEIGHBOURS, _NEIGHBOUR):
            if family in _FAMILIES and state & _UNRESOLVED:
                name = socket.if_indextoname(index)
                found.add((name, Address.from_packed(values[_DESTINATION], name)))
        return found
