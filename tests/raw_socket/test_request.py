"""`request` gives the one packet that answers, and sending fills in a missing source."""

import os
import socket

import pytest
from lab import ROUTER4, ROUTER6, SANDBOX4, SANDBOX6, servers
from raw_socket.support import IPV4

import rawprobe
from rawprobe._packet.matching import answers
from rawprobe.packet import ICMP, TCP, UDP, ICMPv6, IPv4, IPv6

AMPLE = 10


def header(family, **fields):
    return (IPv4 if family is IPV4 else IPv6)(dst=family.far, **fields)


def icmp(family):
    return ICMP if family is IPV4 else ICMPv6


def test_a_syn_with_no_source_is_answered(net, family, open_on):
    """The far kernel drops a segment whose checksum does not cover the true source."""
    net.far.serve_tcp(80, servers.web())
    sock = open_on(net.sandbox, family.number, socket.IPPROTO_TCP, header_included=True)
    sock.send(header(family) / TCP(sport=998, dport=80))
    assert TCP in rawprobe.packet.parse(sock.recv(timeout=AMPLE).payload, TCP)
    for port, flags in ((80, "SA"), (81, "RA")):
        reply = sock.request(header(family) / TCP(sport=999, dport=port, seq=7), timeout=AMPLE)
        assert (reply.src, reply.dst) == (family.far, SANDBOX4 if family is IPV4 else SANDBOX6)
        assert (reply[TCP].flags, reply[TCP].ack) == (flags, 8)


def test_without_a_header_it_takes_an_address(net, family, open_on):
    net.far.serve_udp(7, servers.echo)
    sock = open_on(net.sandbox, family.number, socket.IPPROTO_UDP)
    assert sock.request(UDP(dport=7) / b"hi", family.far, timeout=AMPLE)[UDP].payload == b"hi"
    error = sock.request(UDP(dport=8) / b"hi", family.far, timeout=AMPLE)[icmp(family)]
    assert (error.meaning, error.quote[UDP].dport) == ("port unreachable", 8)
    with pytest.raises(rawprobe.OptionError, match="header_included"):
        sock.request(header(family) / UDP(dport=7))
    with pytest.raises(rawprobe.TargetError, match="needs an address"):
        sock.request(UDP(dport=7))


def test_a_routers_error_answers(net, family, open_on):
    sock = open_on(net.sandbox, family.number, socket.IPPROTO_RAW)
    short = header(family, **{"ttl" if family is IPV4 else "hop_limit": 1})
    for message in (icmp(family)(id=1), TCP(dport=80), UDP(dport=7)):
        reply = sock.request(short / message, timeout=AMPLE)
        assert reply.src == (ROUTER4 if family is IPV4 else ROUTER6)
        assert type(message) in reply[icmp(family)].quote


def test_it_leaves_the_sockets_own_queue_and_no_descriptor(net, family, open_on):
    sock = open_on(net.sandbox, family.number, 1 if family is IPV4 else 58)
    before = len(os.listdir("/proc/self/fd"))
    reply = sock.request(icmp(family)(id=5, seq=6) / b"x", family.far, timeout=AMPLE)
    assert (reply[icmp(family)].id, reply[icmp(family)].seq) == (5, 6)
    assert bytes(reply[icmp(family)]) in [each.payload for each in sock.recv_many(timeout=AMPLE)]
    net.router.chain("forward", "drop")
    assert sock.request(icmp(family)(id=5, seq=7), family.far, timeout=0.1) is None
    assert len(os.listdir("/proc/self/fd")) == before


OUT, BACK = IPv4(src=SANDBOX4, dst=IPV4.far), IPv4(src=IPV4.far, dst=SANDBOX4)
SYN = OUT / TCP(sport=999, dport=80, seq=2**32 - 1)


@pytest.mark.parametrize(
    ("sent", "reply", "is_answer"),
    [
        (SYN, BACK / TCP(sport=80, dport=999, flags="SA", ack=0), True),
        (SYN, BACK / TCP(sport=80, dport=999, flags="SA", ack=1), False),
        (SYN, BACK / TCP(sport=81, dport=999, flags="SA", ack=0), False),
        (SYN, BACK.replace(src=ROUTER4) / TCP(sport=80, dport=999, flags="SA", ack=0), False),
        (SYN, BACK / ICMP(type=3) / SYN, True),
        (SYN, BACK / ICMP(type=3) / SYN.replace(TCP, seq=1), False),
        (SYN, BACK / ICMP(type=5) / SYN, False),
        (
            OUT / TCP(dport=80, flags="A", ack=5),
            BACK / TCP(sport=80, dport=49152, flags="R", seq=5),
            True,
        ),
        (OUT / ICMP(id=1, seq=2), BACK / ICMP(type=0, id=1, seq=3), False),
        (OUT / ICMP(id=1, seq=2), BACK / ICMP(id=1, seq=2), False),
    ],
)
def test_what_counts_as_an_answer(sent, reply, is_answer):
    assert answers(reply, sent) == is_answer
