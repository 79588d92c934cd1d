"""Hardware addresses: from the kernel's table, or else by asking at the link. Linux only.

Asking works with no route and whatever the firewall says, and tells the neighbour our own address.
"""

import contextlib
import errno
import fcntl
import os
import socket
import struct
import sys
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .. import _wire
from .addresses import Address
from .netlink import dump, open_link

ETHERTYPE = {4: 0x0800, 6: 0x86DD}
ETHERNET = 1
_ASKED_BY = {4: 0x0806, 6: ETHERTYPE[6]}
_GET_MTU, _GET_HARDWARE_ADDRESS = 0x8921, 0x8927
_GET_NEIGHBOURS, _ENTRY, _DESTINATION, _HARDWARE = 30, struct.Struct("=B3xiH2x"), 1, 2
_TRUSTED, _NEVER_ASKED = 0x02 | 0x80, 0x40  # reachable or permanent; as for multicast
_ARP = struct.Struct("!HHBBH6s4s6s4s")
_ARP_REQUEST, _ARP_REPLY, _SOLICITATION, _ADVERTISEMENT, _ICMPV6 = 1, 2, 135, 136, 58
_SOLICITED_NODES = 0xFF02 << 112 | 0x1FF << 24
_TRIES = 3


class Neighbour(NamedTuple):
    interface: str
    address: Address


class Entry(NamedTuple):
    hardware: bytes
    is_trusted: bool


class Device(NamedTuple):
    kind: int
    hardware: bytes
    mtu: int


def read_device(name: str) -> Device:
    with open_link() as any_socket:
        request = struct.pack("16s24x", os.fsencode(name))
        addressed = fcntl.ioctl(any_socket, _GET_HARDWARE_ADDRESS, request)
        (mtu,) = struct.unpack_from("=16xi", fcntl.ioctl(any_socket, _GET_MTU, request))
    kind, hardware = struct.unpack_from("=16xH6s", addressed)
    return Device(kind, hardware, mtu)


def read_table() -> dict[Neighbour, Entry]:
    table = {}
    with open_link() as link:
        for (family, index, state), values in dump(link, _GET_NEIGHBOURS, _ENTRY):
            is_ip = family in (socket.AF_INET, socket.AF_INET6)
            if is_ip and _HARDWARE in values and not state & _NEVER_ASKED:
                name = socket.if_indextoname(index)
                neighbour = Neighbour(name, Address.from_packed(values[_DESTINATION], name))
                table[neighbour] = Entry(values[_HARDWARE], bool(state & _TRUSTED))
    return table


def _request(wanted: Address, source: Address, own: bytes) -> tuple[bytes, bytes]:
    """The packet, and the hardware address that it goes to."""
    if wanted.family == 4:
        head = ETHERNET, ETHERTYPE[4], 6, 4, _ARP_REQUEST
        return _ARP.pack(*head, own, source.packed, b"", wanted.packed), b"\xff" * 6
    group = (_SOLICITED_NODES | wanted.value & 0xFFFFFF).to_bytes(16)
    body = struct.pack("!B7x16sBB6s", _SOLICITATION, wanted.packed, 1, 1, own)
    ends = source.packed + group
    checksum = _wire.checksum(ends + struct.pack("!II", len(body), _ICMPV6) + body)
    header = struct.pack("!IHBB", 6 << 28, len(body), _ICMPV6, 255) + ends
    return header + body[:2] + checksum.to_bytes(2) + body[4:], b"\x33\x33" + group[-4:]


def _answer(family: int, packet: bytes, sender: bytes) -> tuple[bytes, bytes] | None:
    """The packed address that it speaks for, and that one's hardware address."""
    if family == 4 and len(packet) >= _ARP.size:
        *_, operation, hardware, address, _, _ = _ARP.unpack_from(packet)
        return (address, hardware) if operation == _ARP_REPLY else None
    if family == 6 and len(packet) >= 64 and (packet[6], packet[40]) == (_ICMPV6, _ADVERTISEMENT):
        is_named = packet[64:66] == b"\2\1" and len(packet) >= 72
        return packet[48:64], packet[66:72] if is_named else sender
    return None


def packet_socket(protocol: int = 0) -> socket.socket:
    """With no protocol it hears nothing yet."""
    if sys.platform != "linux":
        raise OSError(errno.EAFNOSUPPORT, os.strerror(errno.EAFNOSUPPORT))
    return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(protocol))


def _ask(
    family: int, sources: Mapping[Neighbour, Address], timeout: float
) -> dict[Neighbour, bytes]:
    found: dict[Neighbour, bytes] = {}
    own = {name: read_device(name).hardware for name in {each.interface for each in sources}}
    protocol = _ASKED_BY[family]
    with packet_socket(protocol) as asker:
        for _ in range(_TRIES):
            deadline = time.monotonic() + timeout / _TRIES
            for name, address in (unanswered := sources.keys() - found):
                packet, to = _request(address, sources[Neighbour(name, address)], own[name])
                # An interface that will not take it has no neighbour that we could reach.
                with contextlib.suppress(OSError):
                    asker.sendto(packet, socket.MSG_DONTWAIT, (name, protocol, 0, 0, to))
            while unanswered and (left := deadline - time.monotonic()) > 0:
                asker.settimeout(left)
                with contextlib.suppress(TimeoutError):
                    packet, (name, *_, sender) = asker.recvfrom(128)
                    if answer := _answer(family, packet, sender):
                        neighbour = Neighbour(name, Address.from_packed(answer[0], name))
                        if neighbour in unanswered:
                            unanswered.remove(neighbour)
                            found[neighbour] = answer[1]
    return found


def resolve(
    wanted: Iterable[tuple[Neighbour, Address | None]], timeout: float
) -> dict[Neighbour, bytes]:
    """Each comes with an address of its family to ask from, or else is only looked up."""
    table, found = read_table(), {}
    unknown: dict[int, dict[Neighbour, Address]] = {}
    for neighbour, source in wanted:
        if (entry := table.get(neighbour)) and (entry.is_trusted or not source):
            found[neighbour] = entry.hardware
        elif source:
            unknown.setdefault(source.family, {})[neighbour] = source
    for family, sources in unknown.items():
        found |= _ask(family, sources, timeout)
    return found
