"""Routing messages laid out as in XNU's <net/route.h> and <net/if.h>."""

import ctypes
import errno
import ipaddress
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rawprobe._net import route_sysctl
from rawprobe._net.addresses import Address

UP, GATEWAY, HOST, REJECT, CLONING, LLINFO, BLACKHOLE = 1, 2, 4, 8, 0x100, 0x400, 0x1000
WAS_CLONED, LOCAL, MULTICAST = 0x20000, 0x200000, 0x800000
LO0, EN0, UTUN0 = 1, 4, 9


def address(text):
    packed = ipaddress.ip_address(text).packed
    if len(packed) == 4:
        return bytes([16, 2, 0, 0]) + packed + bytes(8)
    return bytes([28, 30]) + bytes(6) + packed + bytes(4)


def mask(prefix, bits=32):
    if not prefix:
        return b""
    ones = ((1 << bits) - (1 << bits - prefix)).to_bytes(bits // 8).rstrip(b"\0")
    body = b"\xff" * (3 if bits == 32 else 7) + ones
    return bytes([len(body) + 1]) + body


def link_address(index, name=""):
    return struct.pack("=BBHBBBB12s", 20, 18, index, 6, len(name), 6, 0, name.encode() + b"MACMAC")


def message(kind, size, fields, slots):
    """`fields` makes the header's first members from the bit set of the slots."""
    body = b"".join(each.ljust(max(4, -(-len(each) // 4) * 4), b"\0") for each in slots.values())
    head = struct.pack("=HBB", size + len(body), 5, kind) + fields(sum(1 << s for s in slots))
    return head.ljust(size, b"\xaa") + body


def link(index, name, flags):
    slots = {4: link_address(index, name)}
    return message(14, 112, lambda bits: struct.pack("=iiH", bits, flags, index), slots)


def own(index, text, prefix, other=None):
    slots = {2: mask(prefix, 128 if ":" in text else 32), 5: address(text)}
    slots |= {7: address(other)} if other else {}
    return message(12, 20, lambda bits: struct.pack("=iiH", bits, 0, index), slots)


def route(index, flags, destination, gateway=None):
    text, _, prefix = destination.partition("/")
    slots = {0: address(text), 1: address(gateway) if gateway else link_address(index)}
    slots |= {2: mask(int(prefix), 128 if ":" in text else 32)} if prefix else {}
    slots[5] = address("192.0.2.2")
    return message(4, 92, lambda bits: struct.pack("=H2xii", index, UP | flags, bits), slots)


INTERFACES = b"".join(
    [
        link(LO0, "lo0", 0x8049),
        own(LO0, "127.0.0.1", 8, "127.0.0.1"),
        link(EN0, "en0", 0x8863),
        own(EN0, "192.0.2.2", 24, "192.0.2.255"),
        own(EN0, "fe80:4::2", 64),
        own(EN0, "2001:db8:a::2", 64),
        link(5, "en1", 0x8822),
        link(UTUN0, "utun0", 0x8051),
        own(UTUN0, "198.51.100.2", 32, "198.51.100.1"),
    ]
)
ROUTES = b"".join(
    [
        route(EN0, GATEWAY, "0.0.0.0/0", "192.0.2.1"),
        route(LO0, CLONING, "127.0.0.0/8", "127.0.0.1"),
        route(EN0, CLONING, "192.0.2.0/24"),
        route(EN0, HOST | LLINFO | WAS_CLONED, "192.0.2.1"),
        route(LO0, HOST | LLINFO | WAS_CLONED | LOCAL, "192.0.2.2"),
        route(EN0, HOST | GATEWAY | WAS_CLONED, "198.18.0.9", "192.0.2.7"),
        route(UTUN0, GATEWAY, "198.18.0.0/15", "198.51.100.1"),
        route(LO0, GATEWAY | BLACKHOLE, "203.0.113.0/25", "127.0.0.1"),
        route(LO0, GATEWAY | REJECT | HOST, "203.0.113.200", "127.0.0.1"),
        route(EN0, CLONING | MULTICAST, "224.0.0.0/4"),
        route(EN0, GATEWAY, "::/0", "fe80:4::1"),
        route(EN0, CLONING, "fe80:4::/64"),
    ]
)


def test_interfaces():
    found = route_sysctl.decode(INTERFACES, b"").interfaces
    assert [each[:4] for each in found] == [
        ("lo0", True, True, False),
        ("en0", True, False, True),
        ("en1", False, False, True),
        ("utun0", True, False, False),
    ]
    assert [f"{e.address}/{e.prefix} {e.peer}" for each in found for e in each.addresses] == [
        "127.0.0.1/8 127.0.0.1",
        "192.0.2.2/24 192.0.2.2",
        "fe80::2%en0/64 fe80::2%en0",
        "2001:db8:a::2/64 2001:db8:a::2",
        "198.51.100.2/32 198.51.100.1",
    ]


def test_routes():
    found = route_sysctl.decode(INTERFACES, ROUTES).routes
    assert [f"{r.destination}/{r.prefix} {r.kind} {r.gateway} {r.interface}" for r in found] == [
        "0.0.0.0/0 unicast 192.0.2.1 en0",
        "127.0.0.0/8 unicast None lo0",
        "192.0.2.0/24 unicast None en0",
        "192.0.2.2/32 local None lo0",
        "198.18.0.0/15 unicast 198.51.100.1 utun0",
        "203.0.113.0/25 blackhole None lo0",
        "203.0.113.200/32 unreachable None lo0",
        "::/0 unicast fe80::1%en0 en0",
        "fe80::/64 unicast None en0",
    ]


def test_what_discovery_makes_of_them():
    network = route_sysctl.decode(INTERFACES, ROUTES)
    assert list(map(str, network.gateways())) == ["192.0.2.1", "198.51.100.1", "fe80::1%en0"]
    assert Address.from_text("192.0.2.77").value in network.on_link(4)
    assert Address.from_text("198.18.0.9").value not in network.on_link(4)


@pytest.mark.parametrize("damaged", [ROUTES[:-1], ROUTES + b"\0", b"\4\0\6\4", bytes(4)], ids=len)
def test_a_dump_that_cannot_be_read_whole_is_an_error(damaged):
    with pytest.raises(OSError, match="format"):
        route_sysctl.decode(INTERFACES, damaged)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, len(INTERFACES + ROUTES) - 1), st.integers(0, 255))))
def test_damage_gives_a_usable_network_or_an_os_error(changes):
    data = bytearray(INTERFACES + ROUTES)
    for position, value in changes:
        data[position] = value
    try:
        network = route_sysctl.decode(bytes(data), bytes(data))
    except OSError:
        return
    assert all(each.covered for each in network.routes)
    assert all(map(str, network.subnet_firsts()))


def libc_with(sysctl):
    return lambda *_, **__: SimpleNamespace(sysctl=sysctl)


def test_a_table_that_grows_while_it_is_read(monkeypatch):
    estimates = [0, 0, 0, 0, 0]

    def sysctl(name, _count, buffer, size, *_):
        assert name[:4] == [4, 17, 0, 0]
        dump = {1: ROUTES, 3: INTERFACES}[name[4]]
        if buffer is not None and size._obj.value < len(dump):
            ctypes.set_errno(errno.ENOMEM)
            return -1
        if buffer is not None:
            buffer[: len(dump)] = dump
        size._obj.value = estimates.pop() if buffer is None and estimates else len(dump)
        return 0

    monkeypatch.setattr(ctypes, "CDLL", libc_with(sysctl))
    assert route_sysctl.read_network() == route_sysctl.decode(INTERFACES, ROUTES)
    assert not estimates


def test_a_refusal_is_an_os_error(monkeypatch):
    def sysctl(*_):
        ctypes.set_errno(errno.EPERM)
        return -1

    monkeypatch.setattr(ctypes, "CDLL", libc_with(sysctl))
    with pytest.raises(PermissionError):
        route_sysctl.read_network()
