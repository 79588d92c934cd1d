"""What each kind of path and firewall looks like, to each protocol, in both families."""

import errno
import socket

import pytest
from engine.support import BRIEF, PORT, PROTOCOLS, evaluate, icmp_of, outcomes, probe
from lab import FAR4, FAR6, Network, servers

import rawprobe

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
PROBES = "meta l4proto { tcp, udp }", "icmp type echo-request", "icmpv6 type echo-request"
ADMIN_PROHIBITED = "reject with icmpx admin-prohibited"


def firewall(host, hook, action):
    host.chain(hook, *(f"{match} {action}" for match in PROBES))


@each_protocol
def test_answered(net, family, protocol):
    net.far.serve_tcp(PORT, servers.hang_up)
    net.far.serve_udp(PORT, servers.echo)
    (result,) = probe(protocol, family.far)
    assert (result.outcome, result.responder, result.errno) == ("answered", family.far, None)
    assert (result.protocol, result.port) == (protocol, None if protocol == "icmp" else PORT)
    assert result.reply_ttl == (None if protocol == "tcp" else 63)
    assert result.rtt > 0


def test_closed(family):
    (tcp,), (udp,) = probe("tcp", family.far), probe("udp", family.far)
    assert (tcp.outcome, tcp.errno, icmp_of(tcp)) == ("closed", errno.ECONNREFUSED, (None, None))
    assert (udp.outcome, udp.responder) == ("closed", family.far)
    assert icmp_of(udp) == family.port_unreachable


@each_protocol
def test_timeout(family, protocol):
    results = probe(protocol, family.dead, timeout=BRIEF)
    assert [(p.outcome, p.rtt, p.responder) for p in results] == [("timeout", None, None)]
    assert results.stats.seconds >= BRIEF


@each_protocol
def test_expired(family, protocol):
    (result,) = probe(protocol, family.far, ttl=1)
    assert (result.outcome, result.responder) == ("expired", family.router)
    assert icmp_of(result) == family.time_exceeded


@each_protocol
def test_a_router_rejects(net, family, protocol):
    firewall(net.router, "forward", "reject")
    (result,) = probe(protocol, family.far)
    assert (result.outcome, result.responder) == ("rejected", family.router)
    assert (icmp_of(result), result.errno) == (family.port_unreachable, errno.ECONNREFUSED)
    assert result.reason.startswith(f"{family.router} sent ICMP port unreachable")


def test_a_firewalls_icmp_is_told_from_a_reset_without_privilege(net, family):
    net.router.chain("forward", "tcp dport 1 reject", "tcp dport 2 reject with tcp reset")
    net.far.chain("input", "tcp dport 3 reject")
    call = f"rawprobe.tcp({family.far!r}, '1-4')"
    probes = evaluate(net.sandbox, call, capabilities=False)["probes"]
    assert {each["errno"] for each in probes} == {errno.ECONNREFUSED}
    assert [(each["outcome"], each["responder"]) for each in probes] == [
        ("rejected", family.router),
        ("closed", family.far),
        ("rejected", family.far),
        ("closed", family.far),
    ]


@each_protocol
@pytest.mark.parametrize("action", ["drop", "reject", ADMIN_PROHIBITED])
def test_a_local_firewall(net, family, protocol, action):
    firewall(net.sandbox, "output", action)
    results = probe(protocol, family.far, timeout=BRIEF, count=3, interval=0)
    if protocol == "udp" or (protocol, family.version) == ("icmp", 4):
        assert [(p.outcome, p.errno) for p in results] == [("denied", errno.EPERM)] * 3
    elif action == "drop":
        assert outcomes(results) == ["timeout"] * 3
    else:
        icmp = family.port_unreachable if action == "reject" else family.prohibited
        assert [(p.outcome, icmp_of(p)) for p in results] == [("rejected", icmp)] * 3
        assert {p.responder for p in results} <= {family.own, family.far}


@each_protocol
def test_routes_that_refuse(net, family, protocol):
    errors = {"prohibit": "EACCES", "blackhole": "EINVAL", "unreachable": "EHOSTUNREACH"}
    for kind, name in errors.items():
        net.sandbox.ip(f"route replace {kind} {family.far}")
        results = probe(protocol, family.far)
        assert (results[0].outcome, results[0].errno) == ("denied", getattr(errno, name))
        assert kind in results[0].reason
        assert results.stats.sent == 0


@each_protocol
def test_no_route_and_no_interface(lab, net, family, protocol):
    net.sandbox.ip(f"route del default via {family.router}")
    assert [(p.outcome, p.errno) for p in probe(protocol, family.far)] == [
        ("denied", errno.ENETUNREACH)
    ]
    bare = lab.host("bare")
    bare.ip("link set lo down")
    with bare.entered():
        assert outcomes(probe(protocol, family.far)) == ["denied"]


def test_a_source_that_cannot_leave_is_not_a_blackhole():
    (result,) = probe("tcp", FAR4, source="127.0.0.1")
    assert (result.outcome, result.errno) == ("error", errno.EINVAL)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_blackhole_rule_for_one_port(net, protocol):
    net.sandbox.ip(f"rule add dport {PORT} blackhole")
    assert [(p.outcome, p.errno) for p in probe(protocol, FAR4)] == [("denied", errno.EINVAL)]


@pytest.mark.parametrize("ping_sockets", [True, False])
def test_a_blackhole_rule_for_ping_alone(lab, ping_sockets):
    sandbox = Network(lab, ping_sockets=ping_sockets).sandbox
    sandbox.ip("rule add ipproto 1 blackhole")
    with sandbox.entered():
        assert [(p.outcome, p.errno) for p in probe("icmp", FAR4)] == [("denied", errno.EINVAL)]


@each_protocol
def test_a_missing_neighbour_is_reported_by_this_host(net, family, protocol):
    net.sandbox.sysctl(f"net.ipv{family.version}.neigh.eth0.retrans_time_ms", 20)
    (result,) = probe(protocol, "192.0.2.77" if family.version == 4 else "2001:db8:a::77")
    assert (result.outcome, result.responder) == ("rejected", family.own)
    assert "unreachable" in result.reason


@each_protocol
def test_unsent(family, protocol):
    def interrupt(batch):
        seen.extend(batch)
        if len(seen) == 1:
            raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        probe(protocol, family.far, count=3, interval=60, on_results=interrupt)
    assert outcomes(seen) == ["answered" if protocol == "icmp" else "closed", "unsent", "unsent"]


def test_a_name_gives_one_result_whether_or_not_it_resolves(net, family):
    addresses = [FAR4, FAR6]
    net.sandbox.serve_udp(53, servers.resolver({"a.example": addresses, "b.example": addresses}))
    results = probe("icmp", ["a.example", "nowhere.example", "B.example"], family=family.version)
    assert [(p.target, p.address, p.outcome) for p in results] == [
        ("a.example", family.far, "answered"),
        ("nowhere.example", "", "error"),
        ("B.example", family.far, "answered"),
    ]
    assert "did not resolve" in results[1].reason


def test_a_silent_resolver_is_not_waited_for(lab, net):
    net.sandbox.serve_udp(53, servers.ignore)
    lab.resolver("127.0.0.1", options="timeout:30 attempts:5")
    call = f"rawprobe.sweep(['a.example', {FAR4!r}])"
    name, address = evaluate(net.sandbox, call, timeout=25)["probes"]
    assert (name["outcome"], address["outcome"]) == ("error", "answered")
    assert "did not answer in time" in name["reason"]


def test_a_connection_that_is_accepted_and_reset_was_answered(net, family):
    def reset(connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0" + bytes(4))

    net.far.serve_tcp(PORT, reset)
    results = rawprobe.tcp(family.far, PORT, count=300, interval=0, rate=None, timeout=10)
    assert results.counts() == {"answered": 300}
