"""Addresses, and a packet of each kind that the tests share."""

import random

from rawprobe.packet import (
    ICMP,
    TCP,
    UDP,
    ICMPv6,
    IPv4,
    IPv6,
    IPv6Authentication,
    IPv6DestinationOptions,
    IPv6Fragment,
    IPv6HopByHop,
    IPv6Routing,
    MPLSLabel,
)

A4, B4, C4 = "192.0.2.1", "198.18.0.9", "203.0.113.7"
A6, B6, C6 = "2001:db8::1", "2001:db8::9", "2001:db8:c::7"
V4, V6 = IPv4(src=A4, dst=B4), IPv6(src=A6, dst=B6)

SYN = V4 / TCP(sport=40000, dport=80, seq=7, flags="S") / b"data"
PROBE4, PROBE6 = (ip / UDP(sport=40000, dport=33434) / b"probe" for ip in (V4, V6))
LABELS = (MPLSLabel(16, 5, False, 1), MPLSLabel(1048575, 0, True, 255))
SYN_OPTIONS = [("mss", 1460), "sack_permitted", ("timestamps", (1, 0)), "nop", ("window_scale", 7)]

SAMPLES = {
    "syn": SYN,
    "options": V4.replace(options=[("loose_source_route", (4, [C4])), ("router_alert", 0)])
    / TCP(options=SYN_OPTIONS),
    "sack": V6 / TCP(flags="A", options=["nop", "nop", ("sack", [(1, 2), (3, 4)]), (254, b"ab")]),
    "echo": V4.replace(padding=bytes(9)) / ICMP(id=1, seq=2) / b"odd",
    "echo6": V6 / ICMPv6(id=1, seq=2) / b"odd",
    "udp": V4 / UDP(dport=53, padding=b"surplus") / b"query",
    "fragment": V4.replace(more_fragments=True) / UDP(length=100, checksum=9) / bytes(16),
    "later fragment": V4.replace(fragment_offset=24, protocol=17) / bytes(16),
    "chain": V6
    / IPv6HopByHop(options=[("router_alert", 0)])
    / IPv6Routing(addresses=[C6])
    / IPv6Fragment(id=5)
    / IPv6Authentication(spi=256, data=bytes(16))
    / IPv6DestinationOptions(options=[("home_address", C6)])
    / UDP(dport=53)
    / b"query",
    "segments": V6 / IPv6Routing(type=4, addresses=[C6, B6]) / TCP(),
    "compressed route": V6
    / IPv6Routing(type=3, segments_left=1, type_data=0x08 << 24, data=b"12345678")
    / UDP(),
    "unreachable": V4 / ICMP(type=3, code=4, mtu=1300) / SYN,
    "redirect": V4 / ICMP(type=5, gateway=C4) / SYN,
    "mpls": V4 / ICMP(type=11, extensions=[("mpls", LABELS), ((2, 8), b"abcd")]) / PROBE4,
    "mpls6": V6 / ICMPv6(type=3, extensions=[("mpls", LABELS)]) / PROBE6,
    "tunnel": V4 / V6 / V4 / ICMP(type=200, rest=5),
}


def mutations(original, count):
    """Copies with a few bytes changed, often to a protocol number. The bytes are the seed."""
    maker = random.Random(original)
    for _ in range(count):
        data = bytearray(original)
        for _ in range(maker.randint(1, 6)):
            telling = maker.choice([0, 1, 4, 6, 17, 41, 43, 44, 58, 60, 255])
            data[maker.randrange(len(data))] = maker.choice([telling, maker.randrange(256)])
        yield bytes(data)
