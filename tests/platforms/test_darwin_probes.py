"""Probes on the macOS platform layer. They show its logic, not that macOS acts as the shim does."""

import pytest
from engine.tap import echo_reply, prohibited
from lab import FAR4
from platforms.scenes import (
    AMPLE,
    BRIEF,
    CLOSED,
    DROPPED,
    OPEN,
    PROHIBITED,
    PROHIBITED_HOSTS,
    REFUSED,
    REFUSED_THERE,
    UNREACHABLE,
    endings,
    spec,
    verdict,
)
from scapy.layers.inet import ICMP, IP, TCP, IPOption_NOP
from tracing.chain import PROTOCOLS, V4, V6

users = pytest.mark.parametrize("is_root", [0, 1], ids=["user", "root"])
CALLS = {"tcp": "tcp({})", "udp": "udp({})", "syn": "tcp({}, syn=True)"}


def probe(darwin, world, method, arguments, **shim):
    call = CALLS[method].format(arguments)
    return darwin.evaluate(world.sandbox, f"rawprobe.{call}", is_root=method == "syn", **shim)


@users
def test_ping(darwin, world, family, is_root):
    targets = [family.far, PROHIBITED_HOSTS[family.version]]
    results = darwin.evaluate(world.sandbox, f"rawprobe.sweep({targets})", is_root=is_root)
    answer, rejection = endings(results)
    assert answer[:2] == ("answered", family.far)
    assert rejection == ("rejected", family.router, *family.prohibited)
    assert [each["reply_ttl"] for each in results["probes"]] == [63, 64]


@pytest.mark.parametrize("size", [0, 1, 1472, 65000])
def test_ping_sizes(darwin, world, family, size):
    call = f"rawprobe.sweep('{family.far}', size={size}, timeout={AMPLE})"
    assert endings(darwin.evaluate(world.sandbox, call))[0][0] == "answered"


@pytest.mark.parametrize("method", CALLS)
def test_each_port_meets_its_own_fate(darwin, world, family, method):
    ports = [OPEN, CLOSED, REFUSED, PROHIBITED, UNREACHABLE]
    results = probe(darwin, world, method, f"'{family.far}', {ports}, timeout={AMPLE}")
    no_icmp = (None, None)
    assert endings(results) == [
        ("answered", family.far, *no_icmp),
        ("closed", family.far, *(family.port_unreachable if method == "udp" else no_icmp)),
        # For a connect, macOS gives these two the errno of a reset, and leaves the last pending.
        ("rejected", family.router, *family.port_unreachable),
        ("rejected", family.router, *family.prohibited),
        ("rejected", family.router, *{4: (3, 1), 6: (1, 3)}[family.version]),
    ]
    if method != "tcp":
        assert results["probes"][0]["reply_ttl"] == 63


@pytest.mark.parametrize("method", CALLS)
def test_silence_is_a_timeout(darwin, world, method):
    results = probe(darwin, world, method, f"'{FAR4}', {DROPPED}, timeout={BRIEF}")
    assert endings(results) == [("timeout", None, None, None)]


def test_syns_are_heard_on_loopback_too(darwin, world):
    results = probe(darwin, world, "syn", f"['127.0.0.1', '::1'], {CLOSED}, timeout={AMPLE}")
    assert [each[:2] for each in endings(results)] == [("closed", "127.0.0.1"), ("closed", "::1")]


def test_syns_need_root(darwin, world):
    attempt = f"try: rawprobe.tcp('{FAR4}', 1, syn=True)\nexcept rawprobe.PrivilegeError as e: said = str(e)"  # noqa: E501
    assert "root" in darwin.evaluate(world.sandbox, "said", attempt)


def test_a_link_local_address_keeps_its_zone(darwin, lab):
    here, there = lab.host("here"), lab.host("there")
    lab.link(here, there, ["fe80::1/64"], ["fe80::2/64"])
    target = "'fe80::2%eth0'"
    calls = f"[rawprobe.sweep({target}), rawprobe.udp({target}, 9), rawprobe.tcp({target}, 9, syn=True)]"  # noqa: E501
    found = [endings(results)[0][:2] for results in darwin.evaluate(here, calls, is_root=1)]
    assert found == [(outcome, "fe80::2%eth0") for outcome in ("answered", "closed", "closed")]


def test_options_reach_the_wire(darwin, world, family, tap):
    options = "ttl=7, tos=32, dont_fragment=True, interface='eth0'"
    probe(darwin, world, "udp", f"'{family.far}', {OPEN}, source='{family.own}', {options}")
    (sent,) = tap.packets(1)
    if family.version == 4:
        assert (sent.ttl, sent.tos, sent.flags) == (7, 32, "DF")
    else:
        assert (sent.hlim, sent.tc) == (7, 32)


def test_errors_find_their_connects_among_thousands(darwin, world):
    before = "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (4096, r.getrlimit(r.RLIMIT_NOFILE)[1]))"  # noqa: E501
    call = f"rawprobe.tcp('198.18.4.0/23', [{CLOSED}, {REFUSED}, {UNREACHABLE}], rate=None, timeout=10)"  # noqa: E501
    found = f"sorted({{(p.port, p.outcome, p.icmp_code) for p in {call}}})"
    assert darwin.evaluate(world.sandbox, found, before) == [
        [CLOSED, "closed", None],
        [REFUSED, "rejected", 3],
        [UNREACHABLE, "rejected", 1],
    ]


def test_workers_each_hear_all_replies_and_take_their_own(darwin, world):
    call = f"rawprobe.sweep('198.18.4.0/24', workers=2, size=0, rate=None, timeout={AMPLE})"
    results = darwin.evaluate(world.sandbox, call)
    assert results["counts"]["answered"] == len(results["probes"]) > 250
    assert (results["stats"]["ignored"], results["stats"]["duplicates"]) == (0, 0)


def test_under_asyncio(darwin, world):
    call = f"asyncio.run(rawprobe.aio.tcp('{FAR4}', [{OPEN}, {UNREACHABLE}], timeout={AMPLE}))"
    results = darwin.evaluate(world.sandbox, call, "import asyncio, rawprobe.aio")
    assert [each[0] for each in endings(results)] == ["answered", "rejected"]


def test_another_programs_replies_and_errors_are_not_ours(darwin, world, family, tap):
    def respond(request):
        other = request.copy()
        other.payload.id ^= 1
        return [
            echo_reply(other),
            prohibited(other, family.router),
            echo_reply(request, **{"ttl" if family.version == 4 else "hlim": 9}),
        ]

    tap.respond = respond
    call = f"rawprobe.sweep('{family.dead}', size=0, timeout={AMPLE})"
    (only,) = darwin.evaluate(world.sandbox, call)["probes"]
    assert (only["outcome"], only["reply_ttl"]) == ("answered", 9)


def test_an_error_for_another_port_or_host_ends_no_connect(darwin, world, family, tap):
    def respond(syn):
        strangers = [syn.copy() for _ in range(3)]
        strangers[0][TCP].sport ^= 1
        strangers[1][TCP].dport ^= 1
        strangers[2].dst = family.other_dead
        wrong = [prohibited(syn, family.far, quote=each) for each in strangers]
        return [*wrong, prohibited(syn, family.router, transport_bytes=8)]

    tap.respond = respond
    results = probe(darwin, world, "tcp", f"'{family.dead}', 9, timeout={AMPLE}")
    assert endings(results) == [("rejected", family.router, *family.prohibited)]


def test_ip_options_in_an_error_and_in_its_quote(darwin, world, tap):
    def respond(sent):
        padding = [IPOption_NOP()] * 8
        quote = IP(src=sent.src, dst=sent.dst, options=padding) / sent.payload
        return [IP(src="192.0.2.1", dst=sent.src, options=padding) / ICMP(type=3, code=13) / quote]

    tap.respond = respond
    results = probe(darwin, world, "udp", f"'203.0.113.9', 9, timeout={AMPLE}")
    assert endings(results) == [("rejected", "192.0.2.1", 3, 13)]


@users
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("way", [V4, V6], ids=["ipv4", "ipv6"])
def test_traces_name_every_hop(darwin, chain, way, protocol, is_root):
    call = f"rawprobe.trace('{way.far}', protocol='{protocol}', timeout={AMPLE})"
    trace = darwin.evaluate(chain.sandbox, call, is_root=is_root)
    assert [hop["addresses"] for hop in trace["hops"]] == [[hop] for hop in way.hops]
    assert trace["reached"]


def test_a_late_error_about_an_earlier_connect_names_no_hop(darwin, world, tap):
    """A trace's connects share their ports, and differ only in the sequence number."""

    def respond(syn):
        earlier = syn.copy()
        earlier[TCP].seq ^= 1 << 30
        return [IP(src="198.51.100.99", dst=syn.src) / ICMP(type=11) / bytes(earlier)]

    tap.respond = respond
    before = f"""
from rawprobe._net.addresses import Address
from rawprobe._probing.run import Run
from rawprobe._probing.engines import Flows, Setup
from rawprobe._probing.options import checked_options
from rawprobe._probing.plan import Plan
from rawprobe._results.spans import Span
plan = Plan(1)
plan.add(Span("", "tcp", Address.from_text("203.0.113.9"), 1), [9])
run = Run(plan, checked_options(timeout={3 * BRIEF}), Setup(flows=Flows([40001], is_serial=True)))
run.finish()
"""
    assert endings(darwin.evaluate(world.sandbox, "run.results", before))[0][0] == "timeout"
    assert tap.packets(1)[0][TCP].sport == 40001


def test_the_narrow_hop_is_named(darwin, net):
    net.router.ip("link set eth1 mtu 1300")
    call = f"rawprobe.trace('{FAR4}', mtu=True, timeout={AMPLE})"
    assert darwin.evaluate(net.sandbox, call)["mtu"] == 1300


@pytest.mark.parametrize(
    ("port", "protocol", "expected"),
    [
        (OPEN, "tcp", ("fail", "reached")),
        (CLOSED, "udp", ("fail", "reached")),
        (CLOSED, "tcp", ("inconclusive", "reset")),
        (REFUSED, "tcp", ("pass", "rejected")),
        (REFUSED, "udp", ("pass", "rejected")),
        (REFUSED_THERE, "tcp", ("inconclusive", "rejected")),
    ],
)
def test_verdicts(darwin, world, port, protocol, expected):
    # A leak is compared with a decoy, whose silence takes a whole timeout.
    timeout = 0.5 if expected[0] == "fail" else AMPLE
    assert verdict(darwin, world.sandbox, spec(FAR4, port, protocol), timeout) == expected
