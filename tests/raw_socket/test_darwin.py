"""macOS's ways, as far as Linux can show them. None of this has run on macOS."""

import socket
import struct

import pytest
from raw_socket.support import EXPERIMENT, IPV4, PATIENCE
from scapy.layers.inet import ICMP, IP, UDP, IPOption_NOP

from rawprobe import OptionError, PrivilegeError, RawSocket
from rawprobe._batch import from_darwin, to_darwin
from rawprobe._rawsocket import system

ENDS = {"src": IPV4.far, "dst": IPV4.sandbox}
QUOTE = IP(src=IPV4.sandbox, dst=IPV4.far, flags="DF") / UDP() / bytes(300)


def as_delivered(wire, quotes=False):
    packet, header = bytearray(wire), (wire[0] & 15) * 4
    length, _, fragment = struct.unpack_from("!HHH", wire, 2)
    struct.pack_into("=H", packet, 2, length - header)
    struct.pack_into("=H", packet, 6, fragment)
    if quotes:
        struct.pack_into("=H", packet, header + 10, *struct.unpack_from("!H", wire, header + 10))
    return bytes(packet)


@pytest.fixture
def as_on_darwin(shared, monkeypatch):
    monkeypatch.setattr(system, "IS_DARWIN", True)
    with shared.void.entered():
        yield


def test_a_header_is_sent_with_two_fields_in_host_order():
    wire = bytes(IP(**ENDS, flags="MF", frag=185, len=0) / bytes(280))
    kept = bytearray(wire)
    host_order = struct.pack("=H", 300), struct.pack("=H", 0x2000 | 185)
    assert to_darwin(wire) == wire[:2] + host_order[0] + wire[4:6] + host_order[1] + wire[8:]
    assert wire == kept


@pytest.mark.parametrize("options", [[], [IPOption_NOP()] * 8], ids=["plain", "options"])
@pytest.mark.parametrize(
    ("payload", "quotes"),
    [
        *((ICMP(type=kind) / QUOTE, True) for kind in (3, 4, 11, 12)),
        (ICMP(type=5) / QUOTE, False),
        (ICMP(type=0) / QUOTE, False),
        (UDP(sport=0x0300) / QUOTE, False),
    ],
    ids=["unreachable", "quench", "exceeded", "parameter", "redirect", "echo", "udp"],
)
def test_a_received_packet_is_restored_wherever_it_is_cut(options, payload, quotes):
    wire = bytes(IP(**ENDS, flags="DF", options=options) / payload)
    delivered, inside_the_quoted_length = as_delivered(wire, quotes), 20 + len(options) + 11
    for length in range(20, len(wire) + 1):
        source = delivered if length == inside_the_quoted_length else None
        expected = wire[: length - 1] + (source or wire)[length - 1 : length]
        assert from_darwin(delivered[:length]) == expected


@pytest.mark.parametrize("convert", [to_darwin, from_darwin])
def test_less_than_a_header_is_left_alone(convert):
    for length in range(20):
        assert convert(bytes(QUOTE)[:length]) == bytes(QUOTE)[:length]


@pytest.mark.usefixtures("as_on_darwin")
def test_a_socket_converts_both_ways():
    # Swapped, don't-fragment and this offset change places, so Linux sees a whole packet.
    packet = IP(src="127.0.0.1", dst="127.0.0.1", proto=EXPERIMENT, frag=0x40) / b"x"
    with (
        socket.socket(socket.AF_INET, socket.SOCK_RAW, EXPERIMENT) as plain,
        RawSocket(4, EXPERIMENT, header_included=True) as sock,
    ):
        plain.settimeout(PATIENCE)
        sock.send(packet)
        on_the_wire = plain.recv(100)
        assert IP(on_the_wire).flags == "DF"
        assert sock.recv(PATIENCE).data == from_darwin(on_the_wire) != on_the_wire


@pytest.mark.usefixtures("as_on_darwin")
def test_ipv6_has_no_included_header():
    with pytest.raises(OptionError, match="macOS has no header_included for IPv6"):
        RawSocket(6, EXPERIMENT, header_included=True)


@pytest.mark.usefixtures("as_on_darwin")
def test_without_privilege_only_icmp_opens(monkeypatch):
    class Unprivileged(socket.socket):
        def __init__(self, family, style, protocol):
            if style == socket.SOCK_RAW:
                raise PermissionError(1, "Operation not permitted")
            super().__init__(family, style, protocol)

    monkeypatch.setattr(socket, "socket", Unprivileged)
    with RawSocket(4, socket.IPPROTO_ICMP) as sock:
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) == socket.SOCK_DGRAM
    with pytest.raises(PrivilegeError, match="run as root"):
        RawSocket(4, socket.IPPROTO_UDP)
