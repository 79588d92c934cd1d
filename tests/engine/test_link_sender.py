"""Probes sent and heard at the link, and finding the links to send them by."""

import errno
import sys

import pytest
from engine import ways
from engine.support import BRIEF, IPV4, PORT, open_descriptors, outcomes
from lab import seccomp

import rawprobe
from rawprobe._net.addresses import Address
from rawprobe._net.links import find_links, packet_socket_refusal
from rawprobe._net.routes import read_network
from rawprobe.packet import UDP, IPv4

PROTOCOLS = ["icmp", "syn", "udp"]


def links_to(address):
    return list(find_links(read_network(), [Address.from_text(address)], BRIEF))


def serve(host):
    heard = []
    host.serve_tcp(PORT, lambda connection: None)
    host.serve_udp(PORT, lambda data: heard.append(data) or data)
    return heard


def answers(link, address):
    return [ways.run(link, protocol, address, [PORT])[0].outcome for protocol in PROTOCOLS]


def test_it_goes_round_the_firewall_both_ways(net, family):
    heard = serve(net.far)
    net.sandbox.chain("output", "drop")
    net.sandbox.chain("input", "drop")
    net.sandbox.nft(
        "add table netdev early\n"
        "add chain netdev early in { type filter hook ingress device eth0 priority 0; }\n"
        "add rule netdev early in meta l4proto { icmp, tcp, udp } drop"
    )
    assert outcomes(rawprobe.udp(family.far, PORT, timeout=BRIEF)) == ["denied"]
    (link,) = links_to(family.far)
    assert (link.interface, str(link.source)) == ("eth0", family.own)
    assert answers(link, family.far) == ["answered"] * 3
    assert heard == [b"hello"]


def test_a_firewall_on_the_router_still_holds(net, family):
    net.router.chain("forward", "reject with icmpx admin-prohibited")
    (link,) = links_to(family.far)
    assert answers(link, family.far) == ["rejected"] * 3


def test_with_no_route_the_router_is_found(net, family):
    serve(net.far)
    net.sandbox.ip("route del default", "route del ::/0")
    assert outcomes(rawprobe.sweep(family.far)) == ["denied"]
    (link,) = links_to(family.far)
    assert answers(link, family.far) == ["answered"] * 3


def test_a_router_of_one_family_is_tried_for_the_other(net, family):
    serve(net.far)
    net.sandbox.ip("route del default" if family.version == 4 else "route del ::/0")
    (link,) = links_to(family.far)
    assert answers(link, family.far) == ["answered"] * 3


@pytest.fixture
def proxy_arp(net):
    """No route, and no subnet in which to guess at a router."""
    serve(net.far)
    net.sandbox.ip("address flush dev eth0", f"address add {IPV4.own}/32 dev eth0")
    net.router.sysctl("net.ipv4.conf.eth0.proxy_arp", 1)
    net.router.sysctl("net.ipv4.neigh.eth0.proxy_delay", 0)


@pytest.mark.usefixtures("proxy_arp")
def test_proxy_arp_gives_a_link():
    (link,) = links_to(IPV4.far)
    assert answers(link, IPV4.far) == ["answered"] * 3


@pytest.mark.usefixtures("proxy_arp")
@pytest.mark.parametrize("protocol", [*PROTOCOLS, "tcp"])
def test_a_socket_bound_to_the_interface_needs_no_route(protocol):
    assert outcomes(ways.run(None, protocol, IPV4.far, [PORT])) == ["denied"]
    assert outcomes(ways.run(None, protocol, IPV4.far, [PORT], interface="eth0")) == ["answered"]


def test_a_static_neighbour_is_taken_from_the_table(net):
    serve(net.far)
    (usual,) = links_to(IPV4.far)
    net.sandbox.ip(
        f"neighbour add 192.88.99.1 lladdr {usual.next_hop.hex(':')} dev eth0 nud permanent",
        "route replace default via 192.88.99.1 dev eth0 onlink",
    )
    assert links_to(IPV4.far) == [usual]


def test_a_neighbour_is_reached_directly_and_each_interface_is_tried(net, lab):
    lab.link(net.sandbox, other := lab.host("other"), ["192.88.99.2/24"], ["192.88.99.1/24"])
    serve(other)
    by_router, direct = links_to("192.88.99.1")
    assert (by_router.interface, direct.interface) == ("eth0", "eth1")
    assert answers(direct, "192.88.99.1") == ["answered"] * 3


def test_there_is_no_link_where_nobody_answers_or_to_this_machine(net):
    assert links_to("127.0.0.1") == links_to(IPV4.own) == []
    net.router.ip("address flush dev eth0")
    assert links_to(IPV4.far) == []


def test_a_packet_of_ones_own_making_is_sent(net):
    heard = serve(net.far)
    net.sandbox.chain("output", "drop")
    (link,) = links_to(IPV4.far)
    link.send(bytes(IPv4(src=IPV4.own, dst=IPV4.far) / UDP(sport=9, dport=PORT) / b"tag"))
    ways.run(link, "udp", IPV4.far, [PORT])
    assert heard == [b"tag", b"hello"]


def test_an_interface_that_is_down_refuses_and_nothing_stays_open(net):
    (link,) = links_to(IPV4.far)
    net.sandbox.ip("link set eth0 down")
    before = open_descriptors()
    (probe,) = ways.run(link, "udp", IPV4.far, [PORT])
    assert (probe.outcome, probe.errno, open_descriptors()) == ("denied", errno.ENETDOWN, before)


def test_connects_and_the_other_family_do_not_suit_a_link(net):
    (link,) = links_to(IPV4.far)
    for protocol, address in [("tcp", IPV4.far), ("icmp", "2001:db8:f::9")]:
        with pytest.raises(rawprobe.RawprobeError, match="Invalid argument"):
            ways.run(link, protocol, address, [PORT])


@pytest.mark.parametrize(
    "confinement", [{"capabilities": False}, {"wrapper": seccomp.refusing("socket")}]
)
def test_a_refusal_is_found_out(net, confinement):
    assert packet_socket_refusal() is None
    script = "from rawprobe._net.links import packet_socket_refusal as f; print(f())"
    assert net.sandbox.run([sys.executable, "-c", script], **confinement).stdout == "1\n"
