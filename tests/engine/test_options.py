"""Each option, as the next hop sees it."""

import errno
import itertools
import socket

import dns.flags
import dns.message
import pytest
from engine.support import (
    AMPLE,
    BRIEF,
    DATAGRAM_SOCKETS,
    IPV4,
    IPV6,
    PORT,
    PROTOCOLS,
    icmp_of,
    outcomes,
    probe,
)
from lab import servers
from scapy.layers.ntp import NTPHeader

import rawprobe

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
each_datagram = pytest.mark.parametrize("protocol", ["icmp", "udp"])
each_datagram_socket = pytest.mark.parametrize(
    ("protocol", "icmp_socket"), DATAGRAM_SOCKETS, indirect=["icmp_socket"]
)
REACHED = {"icmp": "answered", "tcp": "closed", "udp": "closed"}


@each_protocol
def test_ttl_tos_and_source(net, family, tap, protocol):
    source = "192.0.2.3" if family is IPV4 else "2001:db8:a::3"
    net.sandbox.ip(f"address add {source} dev eth0 preferred_lft 0{' nodad' * (':' in source)}")
    assert outcomes(probe(protocol, family.far)) == [REACHED[protocol]]
    chosen = probe(protocol, family.far, ttl=17, tos=0xB8, source=source)
    assert outcomes(chosen) == [REACHED[protocol]]
    fields = ("ttl", "tos", "src") if family is IPV4 else ("hlim", "tc", "src")
    assert [tuple(getattr(packet, field) for field in fields) for packet in tap.packets(2)] == [
        (64, 0, family.own),
        (17, 0xB8, source),
    ]


@pytest.mark.parametrize("icmp_socket", ["raw"], indirect=True)
def test_a_raw_socket_takes_the_same_options(icmp_socket, family, tap):
    assert outcomes(probe("icmp", family.far, ttl=17, tos=0xB8, source=family.own)) == ["answered"]
    (packet,) = tap.packets(1)
    assert ((packet.ttl, packet.tos) if family is IPV4 else (packet.hlim, packet.tc)) == (17, 0xB8)


@each_datagram
def test_size(family, tap, protocol):
    for size in (0, 333):
        assert outcomes(probe(protocol, family.far, size=size)) == [REACHED[protocol]]
    assert [len(packet.payload) - 8 for packet in tap.packets(2)] == [0, 333]


@each_datagram
def test_dont_fragment_is_set_only_on_request(tap, protocol):
    probe(protocol, IPV4.far)
    probe(protocol, IPV4.far, dont_fragment=True)
    assert [packet.flags.DF for packet in tap.packets(2)] == [False, True]


@each_datagram_socket
def test_dont_fragment_reports_the_narrow_hop_every_time(net, icmp_socket, family, protocol):
    net.router.ip("link set eth1 mtu 1300")
    net.far.ip("link set eth0 mtu 1300")
    for _ in range(2):
        (result,) = probe(protocol, family.far, size=1400, dont_fragment=True)
        assert (result.outcome, result.responder) == ("rejected", family.router)
        assert icmp_of(result) == family.too_big
        assert "MTU 1300" in result.reason
    assert outcomes(probe(protocol, family.far, size=1400)) == [REACHED[protocol]]


@each_datagram_socket
def test_too_big_for_our_own_link_is_a_local_error(icmp_socket, family, protocol):
    (result,) = probe(protocol, family.far, size=2000, dont_fragment=True)
    assert (result.outcome, result.errno) == ("error", errno.EMSGSIZE)


@each_protocol
def test_interface(lab, net, family, protocol):
    side = lab.host("side")
    ours = ["198.51.100.9/30", "2001:db8:e::2/64"]
    lab.link(net.sandbox, side, ours, ["198.51.100.10/30", "2001:db8:e::1/64"])
    side.ip(f"address add {family.dead} dev lo")
    gateway = "198.51.100.10" if family is IPV4 else "2001:db8:e::1"
    net.sandbox.ip(f"route add default via {gateway} metric 2000")
    assert outcomes(probe(protocol, family.dead, timeout=BRIEF)) == ["timeout"]
    assert outcomes(probe(protocol, family.dead, interface="eth1")) == [REACHED[protocol]]


def test_family_and_source_choose_among_a_names_addresses(net):
    records = {"both.example": [IPV4.far, IPV6.far], "old.example": [IPV4.far]}
    net.sandbox.serve_udp(53, servers.resolver(records))
    for options in ({"family": 6}, {"family": socket.AF_INET6}, {"source": IPV6.own}):
        both, old = probe("icmp", list(records), **options)
        assert (both.address, both.outcome, old.outcome) == (IPV6.far, "answered", "error")
        assert "no IPv6 address" in old.reason
    assert probe("icmp", "both.example", family="ipv4")[0].address == IPV4.far


@each_protocol
@pytest.mark.parametrize(("retries", "sent"), [(1, 2), (5, 3)])
def test_retries_go_on_until_something_comes_back(net, family, protocol, retries, sent):
    net.router.count("probes", "iifname eth0", hook="forward")
    net.router.chain("forward", "iifname eth0 numgen inc mod 100 < 2 drop")
    results = probe(protocol, family.far, retries=retries, timeout=BRIEF)
    assert outcomes(results) == ["timeout" if retries == 1 else REACHED[protocol]]
    assert (results.stats.sent, net.router.counters()) == (sent, {"probes": sent})


@each_protocol
def test_count_and_interval(tap, protocol):
    results = probe(protocol, ["198.18.0.1", "198.18.0.2"], count=3, interval=0.1)
    assert [p.address for p in results] == ["198.18.0.1"] * 3 + ["198.18.0.2"] * 3
    assert [packet.dst for packet in tap.packets(6)] == ["198.18.0.1", "198.18.0.2"] * 3
    assert results.stats.seconds >= 0.2


def test_a_low_rate_sends_no_bursts(tap):
    assert probe("icmp", "198.18.0.0/29", rate=10).counts() == {"answered": 8}
    times = [packet.time for packet in tap.packets(8)]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) > 0.03
    assert times[-1] - times[0] > 0.6


@each_protocol
def test_on_results_gets_each_probe_once_as_it_settles(protocol):
    batches = []
    targets = [IPV4.dead, "198.18.0.0/26"]
    results = probe(protocol, targets, timeout=0.5, on_results=batches.append)
    streamed = [each for batch in batches for each in batch]
    assert sorted(streamed, key=repr) == sorted(results, key=repr)
    assert outcomes(batches[-1]) == ["timeout"]


def test_port_53_gets_a_dns_query(net, family):
    server = net.far.serve_udp(53, servers.resolver())
    assert outcomes(rawprobe.udp(family.far, 53, timeout=AMPLE)) == ["answered"]
    query = dns.message.from_wire(server.received[0])
    assert (query.flags, query.question[0].to_text()) == (dns.flags.RD, "example.com. IN A")


def test_port_123_gets_an_ntp_request(net, family):
    server = net.far.serve_udp(123, servers.echo)
    assert outcomes(rawprobe.udp(family.far, 123, timeout=AMPLE)) == ["answered"]
    request = NTPHeader(server.received[0])
    assert (len(server.received[0]), request.version, request.mode) == (48, 4, 3)


@pytest.mark.parametrize("payload", [b"", b"hello", bytes(range(256)) * 200], ids=len)
def test_a_given_payload_goes_to_every_port(net, family, payload):
    listeners = [net.far.serve_udp(port, servers.echo) for port in (53, PORT)]
    results = rawprobe.udp(family.far, [53, PORT], payload, timeout=AMPLE, rate=20)
    assert outcomes(results) == ["answered"] * 2
    assert [listener.received for listener in listeners] == [[payload]] * 2
