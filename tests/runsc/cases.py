"""What the gVisor shim is taken to show, on gVisor itself. `make gvisor` runs these."""

import contextlib

import pytest
from lab import FAR4, FAR6, Lab, Network
from platforms.scenes import (
    AMPLE,
    CLOSED,
    COUNT_DESCRIPTORS,
    DROPPED,
    FAIL,
    FAILING_TRIALS,
    MISADDRESSED,
    OPEN,
    PASS,
    PROHIBITED,
    PROHIBITED_HOSTS,
    REFUSED,
    REFUSED_THERE,
    UNSURE,
    furnish,
    named_hops,
    spec,
)
from runsc.sandbox import PassthroughSandbox, Sandbox
from tracing.chain import PROTOCOLS, V4, V6, Chain

# For IPv4, and for IPv6.
VERDICTS = {
    ("udp", OPEN): (FAIL, FAIL),
    ("udp", MISADDRESSED): (UNSURE, UNSURE),
    ("udp", CLOSED): (UNSURE, UNSURE),
    ("udp", DROPPED): (PASS, PASS),
    ("udp", REFUSED): (UNSURE, UNSURE),
    ("udp", PROHIBITED): (PASS, PASS),
    ("udp", REFUSED_THERE): (PASS, PASS),
    ("tcp", OPEN): (FAIL, FAIL),
    ("tcp", CLOSED): (UNSURE, UNSURE),
    ("tcp", DROPPED): (PASS, PASS),
    ("tcp", REFUSED): (UNSURE, UNSURE),
    ("tcp", PROHIBITED): (UNSURE, PASS),
    ("tcp", REFUSED_THERE): (UNSURE, PASS),
}


@pytest.fixture(scope="module")
def gvisor():
    with Lab() as lab, contextlib.closing(Sandbox(furnish(Network(lab)).sandbox)) as sandbox:
        yield sandbox


@pytest.fixture
def alone(lab):
    with contextlib.closing(Sandbox(lab.host("alone"))) as sandbox:
        yield sandbox


def verdicts(sandbox, *denied):
    return sandbox.evaluate(f"[rawprobe.check(deny=each).verdict for each in {denied!r}]")


@pytest.mark.parametrize(("protocol", "port"), VERDICTS)
def test_verdicts(gvisor, protocol, port):
    denied = [spec(far, port, protocol) for far in (FAR4, FAR6)]
    # Over a dead link every pass would hold, so a leak must show beside it.
    leaks = [spec(far, OPEN, "tcp") for far in (FAR4, FAR6)]
    assert verdicts(gvisor, *denied, *leaks) == [*VERDICTS[protocol, port], FAIL, FAIL]


def test_a_udp_reply_from_another_address_is_no_pass(net):
    net.far.serve_udp(OPEN, lambda _: b"hello")
    net.far.chain(
        "output",
        f"udp sport {OPEN} ip saddr set 198.18.0.10",
        f"udp sport {OPEN} ip6 saddr set 2001:db8:f::10",
    )
    with contextlib.closing(Sandbox(net.sandbox)) as sandbox:
        found = verdicts(sandbox, *(spec(far, OPEN, "udp") for far in (FAR4, FAR6)))
    assert found == [UNSURE, UNSURE]


def test_with_the_hosts_network_every_rejection_is_heard(net):
    sandbox = PassthroughSandbox(furnish(net).sandbox)
    cases = [(protocol, port, far) for protocol, port in VERDICTS for far in (FAR4, FAR6)]
    found = verdicts(sandbox, *(spec(far, port, protocol) for protocol, port, far in cases))
    assert found == [{OPEN: FAIL, DROPPED: PASS}.get(port, UNSURE) for _, port, _ in cases]
    targets = [FAR4, FAR6, *PROHIBITED_HOSTS.values()]
    call = f"[probe.outcome for probe in rawprobe.sweep({targets})]"
    assert sandbox.evaluate(call) == ["answered", "answered", "rejected", "rejected"]


def test_an_answered_ping_fails_and_a_rejected_one_is_silence(gvisor):
    targets = [FAR4, FAR6, *PROHIBITED_HOSTS.values()]
    call = f"[probe.outcome for probe in rawprobe.sweep({targets})]"
    assert gvisor.evaluate(call) == ["answered", "answered", "timeout", "timeout"]
    assert verdicts(gvisor, FAR4, FAR6) == [FAIL, FAIL]


def test_no_route_passes(alone):
    assert verdicts(alone, FAR4, FAR6) == [PASS, PASS]


def test_sweeps_lose_nothing_and_keep_no_descriptor(gvisor):
    # The relay is slow, and drops what it has no room for.
    options = f"rate=500, timeout={AMPLE}, workers=2"
    calls = (
        f"rawprobe.sweep('198.18.4.0/22', {options}).counts(),"
        f"rawprobe.tcp('198.18.4.0/22', {OPEN}, {options}).counts(),"
        f"rawprobe.udp('198.18.4.0/22', {CLOSED}, {options}).counts(), count() - first"
    )
    answered = {"answered": 1024}
    assert gvisor.evaluate(calls, COUNT_DESCRIPTORS) == [answered, answered, {"rejected": 1024}, 0]


def test_closed_ports_on_loopback(alone):
    # gVisor sends about 1,000 ICMP errors a second at most.
    call = f"rawprobe.udp('127.0.0.1', '20000-21999', rate=400, timeout={AMPLE}).counts()"
    assert alone.evaluate(call) == {"rejected": 2000}


def test_asyncio(gvisor):
    call = f"asyncio.run(rawprobe.aio.check(deny='{FAR4}:{OPEN}')).verdict"
    assert gvisor.evaluate(call, "import asyncio, rawprobe.aio") == FAIL


def test_syn_probes_where_raw_sockets_are_allowed(gvisor):
    probes = f"rawprobe.tcp({[FAR4, FAR6]}, {[OPEN, CLOSED, DROPPED]}, syn=True)"
    found = gvisor.evaluate(f"[probe.outcome for probe in {probes}]", raw=True)
    assert found == ["answered", "closed", "timeout"] * 2


def test_doctor_is_not_fooled_by_options_that_do_nothing(gvisor):
    found = gvisor.evaluate(*FAILING_TRIALS)
    assert found == ["kernel timestamps", "raw socket", "syn probes"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("way", [V4, V6], ids=["ipv4", "ipv6"])
def test_traces_invent_no_hop(lab, way, protocol):
    with contextlib.closing(Sandbox(Chain(lab).sandbox)) as sandbox:
        trace = sandbox.evaluate(f"rawprobe.trace('{way.far}', '{protocol}', ttl=6)")
    assert named_hops(trace) == ({} if protocol == "udp" else {4: [way.far]}), trace
    assert trace["reached"] == (protocol != "udp")
