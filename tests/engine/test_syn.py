"""Half-open SYN probes."""

import errno
import socket
import sys

import pytest
from engine.support import AMPLE, BRIEF, IPV4, PORT, icmp_of, open_descriptors, outcomes
from engine.tap import prohibited
from lab import FAR4, servers
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6

import rawprobe
from rawprobe._net import route_edges


def syn(targets, ports=PORT, **options):
    return rawprobe.tcp(targets, ports, syn=True, **{"timeout": AMPLE, **options})


def reply_to(request, flags="SA", **changes):
    fields = {"sport": request.dport, "dport": request.sport, "ack": (request.seq + 1) % 2**32}
    header = (IP if request.version == 4 else IPv6)(
        src=changes.pop("src", request.dst), dst=request.src
    )
    return header / TCP(flags=flags, **fields | changes)


def test_an_open_port_answers_and_no_connection_opens(net, family):
    before = open_descriptors()
    with (
        net.far.entered(),
        socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True) as listener,
    ):
        listener.setblocking(False)
        with net.sandbox.entered():
            results = syn(family.far, [PORT, PORT + 1], count=2, interval=0)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert "SYN-RECV" not in net.far.run(["ss", "-tan"]).stdout
    assert outcomes(results) == ["answered"] * 2 + ["closed"] * 2
    assert {(p.protocol, p.responder, p.reply_ttl) for p in results} == {("tcp", family.far, 63)}
    assert all(probe.rtt > 0 for probe in results)
    assert results[0].reason == "The target answered with a SYN-ACK."
    assert (results.stats.socket_type, results.stats.sent) == ("syn", 4)
    assert open_descriptors() == before


def test_every_other_outcome(net, family):
    net.router.chain("forward", f"tcp dport {PORT + 1} reject with icmpx admin-prohibited")
    net.sandbox.chain("output", f"tcp dport {PORT + 2} drop")
    results = syn(family.dead, [PORT, PORT + 1, PORT + 2], timeout=BRIEF)
    assert outcomes(results) == ["timeout", "rejected", "denied"]
    assert (results[1].responder, icmp_of(results[1])) == (family.router, family.prohibited)
    assert outcomes(syn(family.far, ttl=1)) == ["expired"]


@pytest.mark.parametrize(
    ("kind", "number"),
    [("prohibit", errno.EACCES), ("blackhole", errno.EINVAL), ("unreachable", errno.EHOSTUNREACH)],
)
def test_a_refusing_route_blames_only_its_own_targets(net, family, kind, number):
    net.sandbox.ip(f"route add {kind} {family.dead}")
    results = syn([family.far, family.dead, family.far])
    assert outcomes(results) == ["closed", "denied", "closed"]
    assert results[1].errno == number


def test_multicast_is_refused():
    assert outcomes(syn("ff02::1%eth0")) == ["denied"]


def test_loopback_with_the_reserved_port_among_the_targets(net):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40007")
    assert syn(["127.0.0.1", "::1"], "40000-40007").counts() == {"closed": 16}


@pytest.mark.parametrize("has_netlink", [True, False])
def test_each_route_gets_its_own_source(net, tap, monkeypatch, has_netlink):
    net.sandbox.ip(
        *(f"address add 192.0.2.{last}/24 dev eth0" for last in (3, 4)),
        "route add 198.18.0.32/27 via 192.0.2.1 src 192.0.2.3",
        "route add default via 192.0.2.1 src 192.0.2.4 table 7",
        "rule add to 198.18.0.72/29 table 7",
    )
    if not has_netlink:
        monkeypatch.setattr(route_edges, "dump", lambda *_: open("/nonexistent"))  # noqa: SIM115
    results = syn("198.18.0.0/25")
    assert results.counts() == {"closed": 128}
    expected = [2] * 32 + [3] * 32 + [2] * 8 + [4] * 8 + [2] * 48
    assert [packet.src for packet in tap.packets(128)] == [f"192.0.2.{last}" for last in expected]
    assert (results.stats.system_calls < 400) == has_netlink


def test_a_chosen_source_and_the_packet_itself(net, tap, family):
    other = "192.0.2.3" if family is IPV4 else "2001:db8:a::3"
    net.sandbox.ip(f"address add {other} dev eth0")
    assert outcomes(syn(family.far, source=other)) == ["closed"]
    (sent,) = tap.packets(1)
    assert (sent.src, str(sent[TCP].flags), sent[TCP].options) == (other, "S", [("MSS", 1220)])


def test_the_source_port_is_reserved(tap):
    refusals = []

    def try_to_take_it(batch):
        with socket.socket() as other, pytest.raises(OSError, match="in use") as refusal:
            other.bind(("", tap.packets(1)[0].sport))
        refusals.append(refusal)
        raise StopAsyncIteration

    with pytest.raises(StopAsyncIteration):
        syn([FAR4, IPV4.dead], on_results=try_to_take_it)
    assert len(refusals) == 1


def test_the_kernel_keeps_other_connections_out(net, family):
    net.far.serve_tcp(PORT, servers.hang_up)

    def chat(batch):
        for _ in range(5):
            socket.create_connection((family.far, PORT)).close()

    results = syn([family.far, family.dead], timeout=BRIEF, on_results=chat)
    assert (outcomes(results), results.stats.ignored) == (["answered", "timeout"], 0)


def test_only_a_reply_to_this_very_syn_counts(tap, family):
    def near_misses(request):
        if request[TCP].flags != "S":
            return []
        other = request.copy()
        other.seq ^= 1 << 30
        return [
            reply_to(request, ack=(request.seq + 2) % 2**32),
            reply_to(request, sport=PORT + 1),
            reply_to(request, src=family.other_dead),
            reply_to(request, "A"),
            reply_to(request, "S"),
            reply_to(request, "R"),
            prohibited(request, family.router, quote=other),
            reply_to(request, "RA"),
            reply_to(request, "RA"),
        ]

    tap.respond = near_misses
    results = syn(family.dead)
    assert outcomes(results) == ["closed"]
    assert results.stats.ignored >= 7


def test_an_error_that_quotes_eight_bytes_and_a_retry_with_the_same_number(tap, family):
    tap.respond = lambda request: (
        [prohibited(request, family.router, transport_bytes=8)] * (len(tap.packets(1)) > 1)
    )
    assert outcomes(syn(family.dead, timeout=0.3, retries=20)) == ["rejected"]
    assert len({packet.seq for packet in tap.packets(2)}) == 1


def test_a_full_sweep_is_batched_and_loses_nothing():
    results = syn("198.18.0.0/17", rate=None)
    assert results.counts() == {"closed": 32768}
    assert results.stats.system_calls < 32768 / 10


def test_without_privilege_the_error_points_to_connects(net):
    script = f"import rawprobe; rawprobe.tcp({FAR4!r}, 80, syn=True)"
    net.router.count("sent", "meta l4proto tcp", "prerouting")
    done = net.sandbox.run([sys.executable, "-c", script], capabilities=False)
    assert "PrivilegeError: SYN probes need a raw socket" in done.stderr
    assert "connect probes" in done.stderr
    assert net.router.counters() == {"sent": 0}
