"""A narrow link after the second router."""

from tracing.chain import AMPLE, BRIEF, V4, addresses

import rawprobe
from rawprobe._net.routes import read_network

SIZED = ["icmp", "udp"]
TOO_BIG = ["icmp type destination-unreachable drop", "icmpv6 type packet-too-big drop"]


def narrow(chain, after, mtu):
    chain.routers[after].ip(f"link set eth1 mtu {mtu}")
    [*chain.routers, chain.far][after + 1].ip(f"link set eth0 mtu {mtu}")


def test_dont_fragment_names_the_mtu_and_the_hop(chain, way, traces):
    narrow(chain, 1, 1300)
    for method, found in traces(way.far, SIZED, size=1400, dont_fragment=True):
        assert (found.reached, found.mtu, found.hops[-1].mtu) == (False, 1300, 1300), method
        assert found.hops[-1].address == way.routers[1]
        assert "MTU 1300" in found.reason


def test_the_search_finds_each_narrowing(chain, way, traces):
    narrow(chain, 0, 1400)
    narrow(chain, 1, 1300)
    for method, found in traces(way.far, SIZED, mtu=True):
        assert (addresses(found), found.mtu, found.notes) == (way.hops, 1300, ()), method
        assert [hop.mtu for hop in found.hops] == [1400, 1300, None, None]


def test_with_no_narrowing_it_is_the_interfaces(plain_chain, way, traces):
    assert [found.mtu for _, found in traces(way.far, SIZED, mtu=True)] == [1500, 1500]


def test_a_black_hole(chain, way, traces):
    narrow(chain, 1, 1300)
    chain.routers[1].chain("output", *TOO_BIG)
    (_, icmp), (_, udp) = traces(way.far, SIZED, mtu=True, timeout=0.05)
    assert (icmp.reached, icmp.mtu, udp.reached, udp.mtu) == (True, 1300, True, None)
    assert icmp.notes[0].endswith("an MTU black hole.")
    assert udp.notes[0].startswith("Packets of 1,500 bytes vanish with no error")


def test_lost_large_probes_are_no_black_hole(chain):
    chain.far.chain("input", "ip length 1500 numgen inc mod 100 < 2 drop")
    found = rawprobe.trace(V4.far, mtu=True, timeout=BRIEF)
    assert (found.mtu, found.notes) == (1500, ())


def test_it_is_unknown_when_the_target_is_not_reached(chain):
    chain.routers[1].chain("forward", "reject")
    found = rawprobe.trace(V4.far, mtu=True, timeout=AMPLE)
    assert found.mtu is None
    assert "not reached" in found.notes[0]


def test_a_learnt_mtu_is_not_reported_as_a_route(chain, way):
    narrow(chain, 1, 1300)
    before = read_network().routes
    assert rawprobe.trace(way.far, mtu=True, timeout=AMPLE).mtu == 1300
    assert read_network().routes == before
