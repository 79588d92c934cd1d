"""A load-balanced path: sandbox -- fork -- (a1 -- a2 | b1 -- b2) -- far."""

import pytest
from engine.tap import Tap
from tracing.chain import HOMEWARD, OUTWARD, V4, addresses, ends, join, route, settle_far

import rawprobe

# Source and destination addresses, protocol, ports and, for IPv6, the flow label.
HASHED = {"ipv4": 0x37, "ipv6": 0xFF}


@pytest.fixture
def _forked(lab):
    sandbox, fork, far = map(lab.host, ["sandbox", "fork", "far"])
    fork.forward()
    join(lab, sandbox, fork, 0)
    route(sandbox, OUTWARD, 0, end=1)
    for first in (1, 4):
        hosts = [fork, lab.host("upper"), lab.host("lower"), far]
        for step in range(3):
            join(lab, hosts[step], hosts[step + 1], first + step)
        for step in (1, 2):
            hosts[step].forward()
            route(hosts[step], OUTWARD, first + step, end=1)
            route(hosts[step], HOMEWARD, first + step - 1, end=0)
    route(far, HOMEWARD, 3, end=0)
    settle_far(far)
    # The plain ports policy would reuse the sending socket's own hash, which veth hands on.
    for family, fields in HASHED.items():
        fork.sysctl(f"net.{family}.fib_multipath_hash_policy", 3)
        fork.sysctl(f"net.{family}.fib_multipath_hash_fields", fields)
    route(fork, OUTWARD, 1, 4, end=1)
    with sandbox.entered():
        yield


def branches(way):
    far_ends = [ends(number)[1][way is not V4] for number in range(6)]
    return {(far_ends[0], *far_ends[first : first + 2], way.far) for first in (1, 4)}


@pytest.mark.usefixtures("_forked")
def test_one_flow_never_mixes_the_branches(way, traces):
    for _ in range(3):
        for method, found in traces(way.far, count=4, interval=0.001):
            assert tuple(addresses(found)) in branches(way), method
            assert [len(hop.addresses) for hop in found.hops] == [1] * 4, method


@pytest.mark.usefixtures("_forked")
def test_many_flows_find_both_branches(way, traces):
    # Linux hashes nothing of an IPv4 echo request but its addresses.
    methods = ["udp", "syn", "connect", *(["icmp"] if way is not V4 else [])]
    # All 32 take one branch once in two thousand million traces.
    for method, found in traces(way.far, methods, flows=32, count=1, ttl=6):
        assert set(found.paths) == branches(way), method
        assert [len(hop.addresses) for hop in found.hops] == [1, 2, 2, 1]
        assert (tuple(addresses(found)), found.loss) == (found.paths[0], 0)


def test_what_a_load_balancer_may_hash_is_constant_within_a_flow(chain, way, request):
    with chain.routers[0].entered():
        tap = Tap("eth0")
    request.addfinalizer(tap.close)
    rawprobe.trace(way.far, flows=3, count=2, interval=0.001, ttl=4, timeout=10)
    seen = tap.packets(3 * 2 * 4)
    # Type, code, checksum and id.
    assert len({(bytes(packet.payload)[:6], getattr(packet, "fl", 0)) for packet in seen}) == 3
