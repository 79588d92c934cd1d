"""Each reply goes to its own probe, and nothing else is taken for a reply."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from engine.support import AMPLE, BRIEF, IPV4, PORT, icmp_of, outcomes, probe
from engine.tap import echo_reply, flipped, prohibited
from lab import FAR4, FAR_RANGE, servers
from scapy.layers.inet import ICMP, IP, UDP, IPOption_NOP

import rawprobe

FORGING = 0.5  # a timeout that leaves scapy time to answer


def test_threads_do_not_take_each_others_replies(icmp_socket, family):
    targets = [family.far, family.dead] * 4
    with ThreadPoolExecutor(len(targets)) as pool:
        hosts = list(
            pool.map(lambda t: rawprobe.ping(t, count=20, interval=0.005, timeout=0.3), targets)
        )
    assert [host.received for host in hosts] == [20, 0] * 4
    assert {host.probes.stats.duplicates for host in hosts} == {0}
    assert {host.probes.stats.socket_type for host in hosts} == {icmp_socket}


FORKS = """
import os, sys, rawprobe
far = sys.argv[1]
rawprobe.ping(far, count=1)
os.fork()
ttl = 64 if os.fork() else 63
host = rawprobe.ping(far, count=20, interval=0.005, timeout=0.3, ttl=ttl)
os.write(1, f"{ttl}:{host.received}:{host.probes.stats.duplicates} ".encode())
"""


def test_processes_and_forks_probing_one_address_stay_apart(net, icmp_socket, family):
    net.router.chain("prerouting", "ip ttl 63 drop", "ip6 hoplimit 63 drop")
    processes = [net.sandbox.popen([sys.executable, "-c", FORKS, family.far]) for _ in range(2)]
    reports = [word for process in processes for word in process.communicate()[0].split()]
    assert sorted(reports) == ["63:0:0"] * 4 + ["64:20:0"] * 4


def test_a_reply_needs_the_token_and_the_address(icmp_socket, family, tap):
    tap.respond = lambda request: [
        echo_reply(request, lambda payload: flipped(payload, 0)),
        echo_reply(request, source=family.other_dead),
    ]
    results = rawprobe.sweep(family.dead, timeout=FORGING)
    assert outcomes(results) == ["timeout"]
    assert "from another address" in results[0].reason
    assert results.stats.ignored == 2


def test_a_udp_reply_needs_the_address_and_the_port(family, tap):
    def from_elsewhere(request):
        for source, port in [(family.other_dead, PORT), (family.dead, PORT + 1)]:
            yield type(request)(src=source, dst=request.src) / UDP(sport=port, dport=request.sport)

    tap.respond = from_elsewhere
    results = probe("udp", family.dead, timeout=FORGING)
    assert (outcomes(results), results.stats.ignored) == (["timeout"], 2)
    assert "from another address or port" in results[0].reason


def test_an_error_about_another_programs_ping_is_ignored(icmp_socket, family, tap):
    def errors_for_others(request):
        echo_at = len(request) - len(request.payload)
        other_id, other_sequence, other_key = (flipped(request, echo_at + n) for n in (4, 6, 8))
        other_target = request.copy()
        other_target.dst = family.other_dead
        return [
            prohibited(request, family.router, other_id, transport_bytes=8),
            prohibited(request, family.router, other_sequence, transport_bytes=8),
            prohibited(request, family.router, other_key),
            prohibited(request, family.router, other_target),
            echo_reply(request),
        ]

    tap.respond = errors_for_others
    results = probe("icmp", family.dead)
    assert outcomes(results) == ["answered"]
    assert results.stats.ignored >= 3  # the kernel keeps the first from a ping socket


def test_an_error_about_another_udp_flow_is_ignored(family, tap):
    def about_another_port(request):
        other = request.copy()
        other.dport += 1
        return [prohibited(request, family.router, other)]

    tap.respond = about_another_port
    results = probe("udp", family.dead, timeout=FORGING)
    assert (outcomes(results), results.stats.ignored) == (["timeout"], 1)


@pytest.mark.parametrize("transport_bytes", [8, 12, 20, None])
def test_a_short_quote_still_finds_its_probe(icmp_socket, family, tap, transport_bytes):
    def reject_the_second(request):
        if request.dst == family.dead:
            return [echo_reply(request)]
        return [prohibited(request, family.router, transport_bytes=transport_bytes)]

    tap.respond = reject_the_second
    first, second = probe("icmp", [family.dead, family.other_dead])
    assert (first.outcome, second.outcome) == ("answered", "rejected")
    assert (second.responder, icmp_of(second)) == (family.router, family.prohibited)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_quote_of_eight_bytes_is_enough_for_ports(protocol, family, tap):
    tap.respond = lambda request: [prohibited(request, family.router, transport_bytes=8)]
    (result,) = probe(protocol, family.dead)
    assert (result.outcome, icmp_of(result)) == ("rejected", family.prohibited)


def test_icmp_errors_are_never_a_sign_of_life(net, icmp_socket, family):
    expired = rawprobe.ping(family.far, count=1, ttl=1)
    net.far.chain("input", "icmp type echo-request reject", "icmpv6 type echo-request reject")
    rejected = rawprobe.ping(family.far, count=1)
    assert not expired
    assert not rejected
    assert [(p.outcome, p.responder, icmp_of(p)) for p in (*expired.probes, *rejected.probes)] == [
        ("expired", family.router, family.time_exceeded),
        ("rejected", family.far, family.port_unreachable),
    ]


def test_a_redirect_leaves_the_probe_waiting(icmp_socket, tap):
    def redirect_then_answer(request):
        redirect = ICMP(type=5, code=1, gw=IPV4.router)
        return [IP(src=IPV4.router, dst=request.src) / redirect / request, echo_reply(request)]

    tap.respond = redirect_then_answer
    assert outcomes(probe("icmp", IPV4.dead)) == ["answered"]


@pytest.mark.parametrize("size", [0, 56])
def test_more_probes_in_flight_than_sequence_numbers(net, icmp_socket, size):
    # The first 66,000 are still waiting when probes with the same sequence numbers are answered.
    silent = "198.18.0.0-198.19.1.207"
    net.router.chain("prerouting", f"ip daddr {silent} drop")
    results = rawprobe.sweep([silent, "198.19.2.0/23"], rate=None, timeout=1.5, size=size)
    assert results[:66000].counts() == {"timeout": 66000}
    assert results[66000:].counts() == {"answered": 512}


@pytest.mark.parametrize("size", [0, 56])
def test_more_probes_to_one_host_than_sequence_numbers(net, icmp_socket, size):
    net.router.chain("prerouting", "icmp type echo-request numgen inc mod 1000 == 999 drop")
    host = rawprobe.ping(FAR4, count=67000, interval=0, rate=None, timeout=1, size=size)
    assert host.probes[999::1000].counts() == {"timeout": 67}
    assert host.received == 67000 - 67


def test_duplicates_are_counted_apart(icmp_socket, family, tap):
    tap.respond = lambda request: [echo_reply(request)] * 3 * (request.dst == family.dead)
    results = rawprobe.sweep([family.dead, family.other_dead], timeout=FORGING)
    assert outcomes(results) == ["answered", "timeout"]
    assert (results.stats.duplicates, results.stats.late) == (2, 0)


def test_a_late_reply_is_not_taken_for_the_next_round(icmp_socket, family, tap):
    def answer_the_first_after_the_second(request):
        first, *later = tap.packets(1)
        return [echo_reply(first)] * len(later)

    tap.respond = answer_the_first_after_the_second
    host = rawprobe.ping(family.dead, count=2, timeout=0.3, interval=0.5)
    assert [(p.outcome, p.rtt) for p in host.probes] == [("timeout", None)] * 2
    assert "only after the timeout" in host.probes[0].reason
    assert (host.probes[1].reason, host.probes.stats.late) == ("Nothing came back.", 1)


def test_corrupted_replies_are_counted_apart(icmp_socket, family, tap):
    tap.respond = lambda request: [
        echo_reply(request, lambda payload: flipped(payload, -1)),
        echo_reply(request, lambda payload: payload + b"more"),
        echo_reply(request, lambda payload: payload[:10]),
    ]
    results = rawprobe.sweep(family.dead, timeout=FORGING)
    assert (outcomes(results), results.stats.corrupted) == (["timeout"], 3)
    assert "damaged" in results[0].reason


def test_a_wrong_checksum_is_no_answer(icmp_socket, family, tap):
    def wrong_then_right(request):
        reply = echo_reply(request, **{"ttl" if family.version == 4 else "hlim": 11})
        return [flipped(reply, len(reply) - len(reply.payload) + 2), echo_reply(request)]

    tap.respond = wrong_then_right
    (result,) = probe("icmp", family.dead)
    assert (result.outcome, result.reply_ttl) == ("answered", 64)


@pytest.mark.parametrize("option_bytes", [4, 40])
def test_ip_options_in_a_reply_and_in_a_quote(icmp_socket, tap, option_bytes):
    options = [IPOption_NOP()] * option_bytes

    def with_options(request):
        if request.dst == IPV4.dead:
            return [echo_reply(request, options=options)]
        header = IP(src=request.src, dst=request.dst, proto=1, options=options)
        return [prohibited(request, IPV4.router, header / bytes(request.payload))]

    tap.respond = with_options
    assert outcomes(probe("icmp", [IPV4.dead, IPV4.other_dead])) == ["answered", "rejected"]


@pytest.mark.parametrize("size", [0, 1, 1472, 65000])
def test_payload_sizes(net, icmp_socket, family, size):
    length = size + 8 + (20 if family.version == 4 else 40)
    # Connection tracking has fragments put together before the counter sees them.
    net.far.chain("input", "ct state new accept")
    net.far.count("whole", f"meta l4proto {{ icmp, icmpv6 }} meta length {length}")
    host = rawprobe.ping(family.far, count=1, size=size, timeout=AMPLE)
    assert (host.received, net.far.counters()) == (1, {"whole": 1})


@pytest.fixture
def twins(lab, net):
    """Two neighbours that both call themselves fe80::9, on eth1 and eth2."""
    hosts = [lab.host("first"), lab.host("second")]
    for host in hosts:
        lab.link(net.sandbox, host, [], ["fe80::9/64"])
    return hosts


TWINS = ["fe80::9%eth1", "fe80::9%eth2"]


@pytest.mark.parametrize("size", [0, 56])
def test_a_link_local_ping_keeps_its_zone(twins, icmp_socket, size):
    twins[0].chain("input", "icmpv6 type echo-request drop")
    results = rawprobe.sweep(TWINS, timeout=0.3, size=size)
    assert [(p.address, p.outcome, p.responder) for p in results] == [
        (TWINS[0], "timeout", None),
        (TWINS[1], "answered", TWINS[1]),
    ]


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_link_local_port_keeps_its_zone(twins, protocol):
    twins[0].serve_tcp(PORT, servers.hang_up)
    twins[0].serve_udp(PORT, servers.echo)
    results = probe(protocol, TWINS)
    assert [(p.outcome, p.responder) for p in results] == [
        ("answered", TWINS[0]),
        ("closed", TWINS[1]),
    ]


@pytest.mark.parametrize("order", [TWINS, TWINS[::-1]], ids=["silent first", "silent last"])
def test_a_udp_error_from_one_link_is_not_credited_to_the_other(twins, order):
    twins[0].chain("input", "meta l4proto udp drop")
    results = probe("udp", order, timeout=0.3, rate=None)
    assert {p.address: p.outcome for p in results} == {TWINS[0]: "timeout", TWINS[1]: "closed"}


def test_a_broadcast_target_is_refused_at_once(icmp_socket):
    for protocol in ("icmp", "udp", "tcp"):
        (result,) = probe(protocol, "192.0.2.255")
        assert result.outcome == "denied"
        assert protocol == "tcp" or "broadcast" in result.reason


def test_a_multicast_ping_names_who_answered(icmp_socket):
    (result,) = probe("icmp", "ff02::2%eth0")  # all routers on the link
    assert result.outcome == "answered"
    assert result.responder.startswith("fe80::")
    assert result.responder.endswith("%eth0")


def test_a_multicast_target_that_cannot_answer():
    assert outcomes(probe("udp", "ff02::2%eth0", timeout=BRIEF)) == ["timeout"]
    (result,) = probe("tcp", "ff02::2%eth0")
    assert result.outcome == "denied"
    assert "multicast" in result.reason


@pytest.mark.parametrize("loopback", ["127.0.0.1", "::1"])
def test_a_socket_that_connects_to_itself_is_not_an_open_port(net, loopback):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40000")
    with socket.socket(socket.AF_INET6 if ":" in loopback else socket.AF_INET) as control:
        control.connect((loopback, 40000))
        assert control.getsockname() == control.getpeername()
        control.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0" + bytes(4))
    (result,) = rawprobe.tcp(loopback, 40000)
    assert result.outcome == "error"
    assert "probing socket itself" in result.reason


def test_tcp_across_the_ephemeral_ports_finds_none_open(net):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40199")
    results = rawprobe.tcp("127.0.0.1", "40000-40199", count=20, interval=0, rate=None)
    assert results.counts() == {"closed": 4000}
    assert results.stats.sent > 4000  # some did meet themselves


def test_udp_does_not_probe_its_own_sockets(net):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40009")
    results = rawprobe.udp(["127.0.0.1", "::1"], "40000-40009", timeout=AMPLE)
    assert results.counts() == {"closed": 17, "error": 3}
    assert all("probing socket itself" in each.reason for each in results.where("error"))


def test_each_udp_error_of_a_large_sweep_finds_its_probe(net):
    net.router.chain("forward", "ip daddr & 0.0.0.1 == 0.0.0.1 reject")
    results = probe("udp", FAR_RANGE, rate=None)
    assert results[::2].counts() == {"closed": 65536}
    assert results[1::2].counts() == {"rejected": 65536}
