"""Every hop, by every method, and what is said when the way ends early."""

import json
import pickle
import re
import time

import dns.message
import dns.reversename
import dns.rrset
import pytest
from engine.support import evaluate, open_descriptors
from tracing.chain import AMPLE, BRIEF, PROTOCOLS, V4, Chain, addresses

import rawprobe

TRACEROUTE = {"icmp": "-I", "udp": "-U", "tcp": "-T"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_without_privilege_every_hop_is_named_as_traceroute_names_it(plain_chain, way, protocol):
    port = None if protocol == "icmp" else 7000
    call = f"rawprobe.trace({way.far!r}, {protocol!r}, {port}, timeout={AMPLE})"
    no_raw = "import socket\ntry: socket.socket(2, 3, 6)\nexcept PermissionError: pass\nelse: 1 / 0"
    found = evaluate(plain_chain.sandbox, call, before=no_raw, capabilities=False)
    peer = plain_chain.sandbox.run(
        ["traceroute", "-n", "-q1", "-N1", TRACEROUTE[protocol], "-p7000", way.far]
    )
    theirs = re.findall(r"^ *\d+ +(\S+)", peer.stdout, re.MULTILINE)
    assert [hop["address"] for hop in found["hops"]] == theirs == way.hops
    assert found["reached"]
    assert {(hop["sent"], len(hop["rtts"]), hop["loss"]) for hop in found["hops"]} == {(3, 3, 0)}


def test_what_a_trace_holds(plain_chain, way, traces):
    before = open_descriptors()
    for method, found in traces(way.far):
        assert found, method
        assert (addresses(found), found.paths) == (way.hops, (tuple(way.hops),))
        assert [hop.ttl for hop in found.hops] == [1, 2, 3, 4]
        assert [hop.outcome for hop in found.hops] == ["expired"] * 3 + [found.outcome]
        assert found.outcome == ("answered" if method == "icmp" else "closed")
        assert all(len(hop.rtts) == 3 and min(hop.rtts) > 0 for hop in found.hops)
        assert (found.loss, found.mtu, found.notes) == (0, None, ())
        assert found.reason.startswith("Reached in 4 hops.")
        assert " > ".join(way.hops) in repr(found)
        assert way.routers[0] in repr(found.hops[0])
        assert json.loads(json.dumps(found.to_dict())) == found.to_dict()
        assert pickle.loads(pickle.dumps(found)) == found
    assert open_descriptors() == before


def test_on_a_raw_icmp_socket(lab, way):
    with Chain(lab, ping_sockets=False).sandbox.entered():
        assert addresses(rawprobe.trace(way.far, timeout=AMPLE, flows=2)) == way.hops


def test_open_ports_end_the_path_with_no_loss(chain, way, traces):
    chain.far.serve_tcp(7000, lambda connection: None)
    chain.far.serve_udp(7000, lambda data: b"no token here", way.far)
    for method, found in traces(way.far, ["udp", "syn", "connect"], port=7000):
        assert (addresses(found), found.outcome) == (way.hops, "answered"), method
        assert [len(hop.rtts) for hop in found.hops] == [3] * 4, method


def test_the_dns_query_of_a_trace_is_valid(chain):

    sizes = []

    def answer(data):
        sizes.append(len(data))
        return dns.message.make_response(dns.message.from_wire(data)).to_wire()

    chain.far.serve_udp(53, answer, V4.far)
    found = rawprobe.trace(V4.far, "udp", 53, size=200, timeout=AMPLE)
    assert (addresses(found), found.outcome, set(sizes)) == (V4.hops, "answered", {200})


def test_all_ttls_go_out_together(chain, way):
    for router in chain.routers:
        router.chain("output", "icmp type time-exceeded drop", "icmpv6 type time-exceeded drop")
    for protocol in PROTOCOLS:
        batches = []
        rawprobe.trace(way.far, protocol, timeout=BRIEF, on_results=batches.append)
        first = next(batch for batch in batches if batch.counts()["timeout"])
        # When the first probe ran out of time, the nine for the silent hops had all been sent.
        assert first.stats.sent >= 12, protocol


def test_a_silent_hop_is_not_loss_at_the_end(chain, way, traces):
    silence = ["icmp type time-exceeded drop", "icmpv6 type time-exceeded drop"]
    chain.routers[1].chain("output", *silence)
    for method, found in traces(way.far, timeout=BRIEF):
        assert addresses(found) == [way.routers[0], None, way.routers[2], way.far], method
        assert [hop.loss for hop in found.hops] == [0, 1, 0, 0]
        assert (found.reached, found.loss, found.hops[1].rtts) == (True, 0, ())
        assert repr(found.hops[1]) == "<Hop 2: Nothing came back.>"


def test_a_hop_that_rations_its_errors_is_not_loss_at_the_end(chain, traces):
    chain.routers[1].chain("output", "icmp type time-exceeded numgen inc mod 2 0 drop")
    for method, found in traces(V4.far, count=4, timeout=BRIEF):
        assert addresses(found) == V4.hops, method
        assert ([hop.loss for hop in found.hops], found.loss) == ([0, 0.5, 0, 0], 0), method


def test_under_the_kernels_own_rate_limits(lab, way, traces):
    for method in ("icmp", "udp", "syn", "connect"):
        chain = Chain(lab)
        for host in (*chain.routers, chain.far):
            host.sysctl("net.ipv4.icmp_ratemask", 6168)
            host.sysctl("net.ipv6.icmp.ratemask", "0-1,3-127")
        if method == "connect":
            chain.routers[1].chain("forward", "meta l4proto tcp reject with icmpx admin-prohibited")
        with chain.sandbox.entered():
            ((_, found),) = traces(way.far, [method], timeout=BRIEF)
        rejected = [*way.routers[:2], way.routers[1]]
        assert addresses(found) == (rejected if method == "connect" else way.hops)


def test_loss_at_the_end_over_rounds(chain):
    chain.far.chain("input", "icmp type echo-request ip ttl 1 numgen inc mod 4 0 drop")
    rawprobe.ping(V4.far, count=1, timeout=AMPLE)
    chain.far.count("probes", "icmp type echo-request")
    began = time.monotonic()
    found = rawprobe.trace(V4.far, count=8, interval=0.02, timeout=BRIEF, ttl=6)
    assert time.monotonic() - began >= 7 * 0.02
    assert (addresses(found), found.loss, found.hops[-1].sent) == (V4.hops, 0.25, 8)
    # Once the distance is known, nothing is sent further.
    assert chain.far.counters()["probes"] < 8 * 3


def test_a_router_that_rejects_is_named_with_its_code(chain, way, traces):
    chain.routers[1].chain("forward", "reject with icmpx admin-prohibited")
    for method, found in traces(way.far):
        last = found.hops[-1]
        assert not found, method
        assert addresses(found) == [*way.routers[:2], way.routers[1]]
        assert (last.icmp_type, last.icmp_code) == ((3, 13) if way is V4 else (1, 1))
        assert (found.outcome, found.loss) == ("rejected", 1)
        assert found.reason.startswith(f"{way.routers[1]} sent ICMP administratively prohibited")


def test_a_router_that_drops_is_the_last_hop(chain, way, traces):
    chain.routers[1].chain("forward", "drop")
    for method, found in traces(way.far, timeout=BRIEF):
        assert (addresses(found), found.reached) == (way.routers[:2], False), method
        assert found.outcome == "timeout"
        assert found.reason == f"Nothing answered beyond hop 2 ({way.routers[1]})."


def test_when_not_even_the_first_hop_answers(chain, traces):
    chain.routers[0].chain("prerouting", "meta nfproto ipv4 drop")
    for _, found in traces(V4.far, timeout=0.05):
        assert (found.hops, found.outcome, found.paths) == ((), "timeout", ())


def test_through_nat(chain, way, traces):
    chain.routers[0].chain("postrouting", "oifname eth1 masquerade random", kind="nat")
    for method, found in traces(way.far):
        assert addresses(found) == way.hops, method


def test_a_target_beyond_the_highest_ttl(plain_chain, way, traces):
    for method, found in traces(way.far, ttl=2):
        assert (addresses(found), found.outcome) == (way.routers[:2], "expired"), method
        assert found.reason == "The target is more than 2 hops away."


def test_a_local_refusal_is_not_shown_as_silence(plain_chain, traces):
    for method, found in traces("203.0.113.9"):
        assert (found.hops, found.outcome) == ((), "denied"), method
        assert "no route" in found.reason


def test_a_local_refusal_of_one_ttl_is_not_loss(chain):
    chain.sandbox.chain("output", "ip ttl 2 drop")
    hop = rawprobe.trace(V4.far, timeout=AMPLE).hops[1]
    assert (hop.address, hop.outcome, hop.sent) == (None, "denied", 0)


def test_loopback_is_one_hop(plain_chain, traces):
    for target in ("127.0.0.1", "::1"):
        for method, found in traces(target):
            assert addresses(found) == [target], method


def test_a_link_local_or_multicast_target_keeps_its_zone(chain):
    chain.routers[0].ip("address add fe80::77/64 dev eth0")
    assert addresses(rawprobe.trace("fe80::77%eth0", "udp", timeout=AMPLE)) == ["fe80::77%eth0"]
    found = rawprobe.trace("ff02::2%eth0", timeout=AMPLE, ttl=2)
    assert (found.reached, found.loss, found.hops[0].address[-5:]) == (True, 0, "%eth0")


def test_a_name_that_does_not_resolve(plain_chain):
    found = rawprobe.trace("nowhere.example")
    assert (found.reached, found.outcome, found.address, found.hops) == (False, "error", "", ())
    assert found.reason.startswith("The name did not resolve")


def test_names_are_looked_up_only_when_asked_for_and_after_the_probes(lab, chain):

    events = []

    def answer(data):
        events.append("lookup")
        response = dns.message.make_response(dns.message.from_wire(data))
        name = response.question[0].name
        if dns.reversename.to_address(name) == V4.routers[1]:
            response.answer.append(dns.rrset.from_text(name, 60, "IN", "PTR", "two.example."))
        return response.to_wire()

    chain.sandbox.serve_udp(53, answer, "127.0.0.1")
    assert not any(hop.names for hop in rawprobe.trace(V4.far, timeout=AMPLE).hops)
    assert events == []
    found = rawprobe.trace(
        V4.far, timeout=AMPLE, reverse_dns=True, on_results=lambda _: events.append("a probe")
    )
    assert [hop.names for hop in found.hops] == [{}, {V4.routers[1]: "two.example"}, {}, {}]
    assert events == sorted(events)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["sctp"], {}, "protocol must be"),
        (["icmp", 80], {}, "ICMP has no ports"),
        (["tcp", 70000], {}, "port must be"),
        (["tcp"], {"mtu": True}, "a SYN has one size"),
        ([], {"flows": 33}, "flows must be"),
        ([], {"count": 1001}, "count must be"),
        ([], {"size": 15}, "size of 16 or more"),
        ([], {"mtu": 1500}, "mtu must be a bool"),
        ([], {"workers": 2}, "trace has no option 'workers'"),
    ],
)
def test_bad_options(plain_chain, arguments, options, words):
    with pytest.raises(rawprobe.OptionError, match=words):
        rawprobe.trace(V4.far, *arguments, **options)


def test_several_targets_are_refused(plain_chain):
    with pytest.raises(rawprobe.TargetError, match="trace takes one host"):
        rawprobe.trace("198.18.0.0/30")
