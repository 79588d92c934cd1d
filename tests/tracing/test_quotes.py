"""Routers that Linux cannot be made to be: their errors are forged in place of the first hop's."""

import contextlib
import struct

import pytest
from engine.tap import Tap
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6TimeExceeded, IPv6
from scapy.utils import checksum
from tracing.chain import BRIEF, V4, addresses

from rawprobe import Label

STACK = (Label(16014, 5, False, 1), Label(299776, 0, True, 255))


@pytest.fixture
def forge(chain, way):
    """`forge(body, words)` has the first hop send `body(packet)`, with that length field."""
    chain.routers[0].chain(
        "prerouting", "ip ttl 1 drop", "ip6 hoplimit 1 ip6 daddr != ff00::/8 drop"
    )
    with chain.routers[0].entered():
        tap = Tap("eth0")

    def start(body, quote_bytes=0):
        def respond(packet):
            if (packet.ttl if way is V4 else packet.hlim) != 1:
                return []
            if way is V4:
                header = IP(src=way.routers[0], dst=packet.src) / ICMP(
                    type=11, length=quote_bytes // 4
                )
            else:
                header = IPv6(src=way.routers[0], dst=packet.src) / ICMPv6TimeExceeded(
                    length=quote_bytes // 8
                )
            return [header / body(bytes(packet))]

        tap.respond = respond

    with contextlib.closing(tap):
        yield start


def extension(claimed=12, is_summed=True):
    entries = [label << 12 | tc << 9 | bottom << 8 | ttl for label, tc, bottom, ttl in STACK]
    objects = struct.pack("!HBB2I", claimed, 1, 1, *entries)
    total = checksum(b"\x20\0\0\0" + objects) if is_summed else 0
    return struct.pack("!BBH", 0x20, 0, total) + objects


@pytest.mark.parametrize(
    ("quote", "stated"), [(128, 128), (128, 0), (160, 160), (128, 64), (128, 1016)]
)
def test_mpls_labels_whatever_the_length_field_says(forge, way, traces, quote, stated):
    forge(lambda packet: packet.ljust(quote, b"\0")[:quote] + extension(), stated)
    for method, found in traces(way.far, count=1, ttl=4):
        assert addresses(found) == way.hops, method
        assert [hop.mpls for hop in found.hops] == [STACK, (), (), ()], method
    assert found.to_dict()["hops"][0]["mpls"][1] == {
        "label": 299776,
        "traffic_class": 0,
        "bottom": True,
        "ttl": 255,
    }


def test_a_broken_extension_costs_the_labels_and_keeps_the_hop(forge, way, traces):
    for broken in (
        extension(claimed=4000),
        extension(claimed=0),
        extension()[:-1],
        extension()[:5],
    ):
        forge(lambda packet, broken=broken: packet.ljust(128, b"\0")[:128] + broken, 128)
        for method, found in traces(way.far, count=1, ttl=4):
            assert (addresses(found), found.hops[0].mpls) == (way.hops, ()), method


def test_a_router_that_quotes_only_eight_bytes(forge, way, traces):
    forge(lambda packet: packet[: 28 if way is V4 else 48])
    # The walk's wait follows the slowest reply, and the forger is slow to start.
    for method, found in traces(way.far, count=1, ttl=6, rate=100, timeout=10 * BRIEF):
        assert addresses(found) == way.hops, method
