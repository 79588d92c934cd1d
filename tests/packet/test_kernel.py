"""A real kernel, two hops away, answers what is built here."""

import socket
import time
from typing import NamedTuple

import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, SANDBOX4, SANDBOX6, Lab, Network, servers
from packet.samples import SYN_OPTIONS

from rawprobe.packet import (
    ICMP,
    TCP,
    UDP,
    ICMPv6,
    IPv4,
    IPv6,
    IPv6DestinationOptions,
    IPv6HopByHop,
    fragment,
    parse,
    reassemble,
)


class Family(NamedTuple):
    number: int
    ethertype: int
    ip: IPv4 | IPv6
    icmp: type
    router: str


FAMILIES = {
    "ipv4": Family(socket.AF_INET, 0x0800, IPv4(src=SANDBOX4, dst=FAR4), ICMP, ROUTER4),
    "ipv6": Family(socket.AF_INET6, 0x86DD, IPv6(src=SANDBOX6, dst=FAR6), ICMPv6, ROUTER6),
}


@pytest.fixture(scope="module")
def network():
    with Lab() as lab:
        network = Network(lab)
        network.far.serve_tcp(80, servers.web())
        yield network


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture
def exchange(network, family):
    """Sends packets as they are, and returns the next `count` that come from beyond the link."""
    with network.sandbox.entered():
        sender = socket.socket(family.number, socket.SOCK_RAW, socket.IPPROTO_RAW)
        listener = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        listener.bind(("eth0", family.ethertype))

    def exchange(*packets, count=1):
        for packet in packets:
            sender.sendto(packet, (packet.dst, 0))
        replies, deadline = [], time.monotonic() + 20
        while len(replies) < count:
            listener.settimeout(max(deadline - time.monotonic(), 0.001))
            reply = parse(listener.recv(65535))
            if ICMPv6 not in reply or reply[ICMPv6].type < 130:
                replies.append(reply)
        return replies

    with sender, listener:
        yield exchange


def test_an_echo_request_is_answered(family, exchange):
    (reply,) = exchange(family.ip / family.icmp(id=77, seq=3) / b"odd")
    echo = reply[family.icmp]
    assert (reply.src, echo.meaning, echo.checksum_status) == (family.ip.dst, "echo reply", "right")
    assert (echo.id, echo.seq, echo.payload) == (77, 3, b"odd")


@pytest.mark.parametrize(("port", "flags"), [(80, "SA"), (81, "RA")])
def test_a_syn_is_answered(family, exchange, port, flags):
    (reply,) = exchange(family.ip / TCP(sport=40000, dport=port, seq=1000, options=SYN_OPTIONS))
    segment = reply[TCP]
    assert (segment.sport, segment.dport, segment.flags, segment.ack) == (port, 40000, flags, 1001)
    if flags == "SA":
        assert dict(segment.options).keys() >= {"mss", "sack_permitted", "window_scale"}
        assert dict(segment.options)["timestamps"][1] == 1


def test_the_kernel_does_check_the_checksums(family, exchange):
    wrong = [TCP(dport=81, checksum=1), UDP(dport=9, checksum=1), family.icmp(seq=1, checksum=1)]
    (reply,) = exchange(*(family.ip / layer for layer in [*wrong, family.icmp(seq=2)]))
    assert reply[family.icmp].seq == 2


def test_options_and_extension_headers_are_accepted(family, exchange):
    if family.icmp is ICMP:
        headers = family.ip.replace(options=[("record_route", (4, ["0.0.0.0"] * 9))])
    else:
        headers = family.ip / IPv6HopByHop() / IPv6DestinationOptions(options=[(30, b"skip me")])
    (reply,) = exchange(headers / family.icmp(seq=5))
    assert reply[family.icmp].seq == 5
    if family.icmp is ICMP:
        assert FAR4 in dict(reply.options)["record_route"][1]


def test_errors_quote_the_probe(family, exchange):
    probe = family.ip / UDP(dport=9) / b"probe"
    (closed,) = exchange(probe)
    (expired,) = exchange(probe.replace(**{"ttl" if family.icmp is ICMP else "hop_limit": 1}))
    for reply, sender, meaning in (
        (closed, family.ip.dst, "port unreachable"),
        (expired, family.router, "time exceeded"),
    ):
        assert (reply.src, reply[family.icmp].meaning) == (sender, meaning)
        assert reply[family.icmp].quote[UDP] == probe[UDP]


def test_the_kernel_and_we_reassemble_each_others_fragments(family, exchange):
    data = bytes(range(250)) * 14
    reply = reassemble(exchange(*fragment(family.ip / family.icmp() / data, 1280), count=3))
    assert (reply[family.icmp].payload, reply[family.icmp].checksum_status) == (data, "right")
