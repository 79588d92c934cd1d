"""On a kernel like gVisor's, evidence may be weaker than on Linux, but no verdict is falser."""

import pytest
from lab import FAR4, FAR6, ROUTER4
from platforms.scenes import (
    AMPLE,
    BRIEF,
    CLOSED,
    COUNT_DESCRIPTORS,
    DROPPED,
    FAIL,
    FAILING_TRIALS,
    MISADDRESSED,
    OPEN,
    PASS,
    PROHIBITED,
    REFUSED,
    REFUSED_HERE,
    REFUSED_THERE,
    UNSURE,
    endings,
    named_hops,
    spec,
    verdict,
)
from tracing.chain import V4, V6

import rawprobe

# Each one's column of verdicts, and its settings of the shim.
KERNELS = {
    "linux": (0, None),
    "old linux": (0, {"is_old_linux": 1}),
    "gvisor": (1, {}),
    "no error queue": (1, {"lacks_error_queue": 1}),
    "deaf": (2, {"is_deaf": 1}),
    "misnaming": (3, {"only_misnames": 1}),
}
VERDICTS = {
    ("udp", OPEN): (FAIL, FAIL, FAIL, FAIL),
    ("udp", CLOSED): (FAIL, UNSURE, UNSURE, UNSURE),
    ("udp", DROPPED): (PASS, PASS, UNSURE, PASS),
    ("udp", REFUSED): (PASS, UNSURE, UNSURE, UNSURE),
    ("udp", REFUSED_HERE): (PASS, PASS, PASS, PASS),
    ("tcp", OPEN): (FAIL, FAIL, FAIL, FAIL),
    ("tcp", CLOSED): (UNSURE, UNSURE, UNSURE, UNSURE),
    ("tcp", DROPPED): (PASS, PASS, PASS, PASS),
}


def rule_for(protocol, port):
    return f'[[deny]]\ntargets = ["{FAR4}", "{FAR6}"]\n{protocol} = {port}\n'


@pytest.mark.parametrize(("column", "shim"), KERNELS.values(), ids=KERNELS)
def test_verdicts(gvisor, world, tmp_path, column, shim):
    policy = tmp_path / "policy.toml"
    policy.write_text("timeout = 0.4\n" + "".join(rule_for(*case) for case in VERDICTS))
    if shim is None:
        with world.sandbox.entered():
            report = rawprobe.check(policy).to_dict()
    else:
        report = gvisor.evaluate(world.sandbox, f"rawprobe.check('{policy}')", **shim)
    found = dict(zip(VERDICTS, (rule["verdict"] for rule in report["rules"]), strict=True))
    assert found == {case: verdicts[column] for case, verdicts in VERDICTS.items()}


def test_a_udp_reply_from_another_port_is_no_pass(gvisor, world, family):
    denied = spec(family.far, MISADDRESSED, "udp")
    assert verdict(gvisor, world.sandbox, denied, 0.4) == (UNSURE, "untested")


def test_a_rejection_from_nobody_may_be_the_targets(gvisor, world):
    denied = spec(FAR4, REFUSED_THERE, "tcp")
    report = gvisor.evaluate(world.sandbox, f"rawprobe.check(deny='{denied}', timeout={AMPLE})")
    (finding,) = report["rules"][0]["findings"]
    assert (report["verdict"], finding["responder"]) == (UNSURE, None)
    assert "may have been the target" in finding["reason"]


def test_a_closed_udp_port_next_door_is_no_pass_either(gvisor, world):
    assert verdict(gvisor, world.sandbox, spec(ROUTER4, CLOSED, "udp")) == (UNSURE, "untested")


def test_udp_silence_counts_only_once_an_error_has_been_heard_on_loopback(gvisor, net):
    net.sandbox.ip("link set lo down")
    denied = spec("203.0.113.9", 53, "udp")
    assert verdict(gvisor, net.sandbox, denied, BRIEF) == (UNSURE, "untested")


def test_no_route_still_passes(gvisor, lab):
    assert verdict(gvisor, lab.host("alone"), [FAR4, FAR6]) == (PASS, "denied")


def test_doctor_is_not_fooled_by_options_that_do_nothing(gvisor, world):
    found = gvisor.evaluate(world.sandbox, *FAILING_TRIALS)
    assert found == ["kernel timestamps", "raw socket", "syn probes"]


def test_probes_without_control_messages(gvisor, world, family):
    calls = f"[rawprobe.sweep('{family.far}'), rawprobe.udp('{family.far}', {OPEN})]"
    for results in gvisor.evaluate(world.sandbox, calls):
        (probe,) = results["probes"]
        assert (probe["outcome"], probe["reply_ttl"]) == ("answered", None)
        assert probe["rtt"] > 0


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_an_error_names_no_sender_rather_than_a_wrong_one(gvisor, world, family, protocol):
    call = f"rawprobe.{protocol}('{family.far}', [{REFUSED}, {PROHIBITED}], timeout={AMPLE})"
    assert endings(gvisor.evaluate(world.sandbox, call)) == [
        ("rejected", None, *family.port_unreachable),
        ("rejected", None, *family.prohibited),
    ]


def test_sweeps_lose_nothing_and_keep_no_descriptor(gvisor, world):
    options = f"rate=None, timeout={AMPLE}"
    calls = (
        f"rawprobe.sweep('198.18.4.0/22', {options}).counts(),"
        f"rawprobe.udp('198.18.4.0/22', {CLOSED}, {options}).counts(), count() - first"
    )
    pings, datagrams, leaked = gvisor.evaluate(world.sandbox, calls, COUNT_DESCRIPTORS)
    assert pings["answered"] == datagrams["rejected"] == sum(pings.values()) > 1000
    assert leaked == 0


def test_a_sweep_of_loopback_does_not_meet_its_own_sockets(gvisor, lab):
    host = lab.host("alone")
    host.sysctl("net.ipv4.ip_local_port_range", "40000 40399")
    call = f"rawprobe.udp('127.0.0.1', '40000-40399', rate=None, timeout={AMPLE}).counts()"
    assert gvisor.evaluate(host, call) == {"rejected": 400}


@pytest.mark.parametrize("protocol", ["icmp", "udp", "tcp"])
@pytest.mark.parametrize("way", [V4, V6], ids=["ipv4", "ipv6"])
def test_traces_invent_no_hop(gvisor, chain, way, protocol):
    call = f"rawprobe.trace('{way.far}', protocol='{protocol}', ttl=6, count=1, timeout=0.2)"
    trace = gvisor.evaluate(chain.sandbox, call)
    assert named_hops(trace) == ({} if protocol == "udp" else {4: [way.far]})
    assert trace["reached"] == (protocol != "udp")
