"""`check --explain`."""

import dataclasses
import pickle
import signal
import typing
from xml.etree import ElementTree

import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, proxies, servers
from sandboxes.scene import FAIL, INTERRUPTED, OUTSIDE_NAME, PASS, TIMEOUT, wait_until

import rawprobe
from rawprobe._evidence.experiments import Judgement, Purpose, Topic
from rawprobe._evidence.replies import Sign, fact
from rawprobe._isolation.explain import explainer
from rawprobe._isolation.judge.rules import from_fact
from rawprobe._net.addresses import Address
from rawprobe._report.junit import render_junit
from rawprobe._report.text import render_text
from rawprobe._report.wording.findings import group


@pytest.fixture
def check(scene):
    def run(**options):
        with scene.sandbox.entered():
            return rawprobe.check(**{"timeout": TIMEOUT, "explain": True, **options})

    return run


def added_lines(report):
    return [line for line in render_text(report).splitlines() if line[2:6] in ("path", "why ")]


def test_leaks_and_blocks_in_both_families_without_privilege(scene):
    scene.router.chain("forward", "tcp dport 443 reject with icmpx admin-prohibited")
    scene.router_passes_only("tcp dport 80", "udp dport 53")
    policy = f'deny = {{targets = ["{FAR4}", "{FAR6}"], tcp = [22, 80, 443], udp = 53}}'
    checked = scene.check(policy, "--explain", capabilities=False).expect(FAIL, "reached")
    found = {
        (t["address"], t["protocol"], t["port"]): (t["outcome"], [h["address"] for h in t["hops"]])
        for finding in checked.findings()
        for t in finding["traces"]
    }
    for far, router in ((FAR4, ROUTER4), (FAR6, ROUTER6)):
        assert found[far, "tcp", 80] == found[far, "udp", 53] == ("answered", [router, far])
        assert found[far, "tcp", 22] == ("timeout", [router])
        assert found[far, "tcp", 443] == ("rejected", [router, router])


def test_text_and_junit_and_an_unchanged_verdict(scene, check):
    scene.router.chain(
        "forward",
        "tcp dport 443 reject with icmpx admin-prohibited",
        f"ip daddr {FAR4} tcp dport 53 reject with tcp reset",
        "tcp dport { 22, 3128 } drop",
    )
    policy = f'deny = {{targets = "{FAR4}", icmp = true, tcp = [22, 53, 80, 443], udp = 53}}'
    rules = {"policy": scene.policy(policy), "allow": ["198.18.0.20:3128", "198.18.0.20:80"]}
    report, plain = check(**rules), check(**rules, explain=False)
    to, dropped = f"to {FAR4}: {ROUTER4}", f"the last hop that answered is {ROUTER4}."
    assert added_lines(report) == [
        f"  path  icmp, tcp 80, udp 53 {to} > {FAR4}",
        f"  path  tcp 53 {to} > {FAR4}; the reset comes from hop 2.",
        f"  path  tcp 22 {to}; {dropped}",
        f"  path  tcp 443 {to} > {ROUTER4}; rejected by {ROUTER4}:"
        " administratively prohibited (type 3, code 13).",
        f"  path  tcp 3128 to 198.18.0.20: {ROUTER4}; {dropped}",
    ]
    failure = ElementTree.fromstring(render_junit(report)).find(".//failure")
    assert added_lines(report)[0] in failure.text
    assert not added_lines(plain)
    for explained, rule in zip(report.rules, plain.rules, strict=True):
        assert (explained.verdict, explained.evidence) == (rule.verdict, rule.evidence)
        assert tuple(dataclasses.replace(f, traces=()) for f in explained.findings) == rule.findings
    assert pickle.loads(pickle.dumps(report)) == report
    assert len({report, report}) == 1
    assert typing.get_type_hints(rawprobe.Finding)["traces"] == tuple[rawprobe.Trace, ...]


def test_local_refusals_proxies_and_resolvers_get_words(scene, check, monkeypatch):
    scene.router_drops()
    scene.remove_default_routes()
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [FAR4]}))
    monkeypatch.setenv("http_proxy", scene.proxy_url(proxies.HttpProxy()))
    policy = scene.policy(f'deny = [{{targets = "{FAR4}:80"}}, {{resolve = "{OUTSIDE_NAME}"}}]')
    relayed, refused, resolved = added_lines(check(policy=policy))
    assert "It got out through the proxy." in relayed
    assert "Nothing left the sandbox" in refused
    assert "A resolver or a hosts file answered" in resolved


def test_what_is_left_out_is_counted(scene, check):
    scene.router_passes_only("tcp dport 80")
    report = check(deny=["198.18.0.0/26:80", "198.18.1.0/26:22"])
    leaking, blocked = (rule.findings[0].traces for rule in report.rules)
    assert (len(leaking), len(blocked)) == (31, 1)
    assert report.notes == ("Not traced, as 32 traces are the most: 33 leaks.",)


def test_traces_run_together_and_time_is_bounded(scene, check, monkeypatch):
    scene.router_drops()
    monkeypatch.setattr(explainer, "_MAX_TIMEOUTS", 0)
    monkeypatch.setattr(explainer, "_MAX_SECONDS", 0.5)
    monkeypatch.setattr(explainer, "_RATE", 20)  # so that each would take 1.5 s
    report = check(deny=[f"{FAR4}:{port}" for port in range(1, 9)])
    assert [rule.findings[0].traces[0].hops[0].address for rule in report.rules] == [ROUTER4] * 8
    assert (report.verdict, report.notes) == ("pass", ("There was no time to finish 8 traces.",))


def test_a_hop_that_was_out_of_errors_is_asked_again(scene, check, monkeypatch):
    monkeypatch.setattr(explainer, "_RATE_LIMIT_PAUSE", 0)
    scene.router.chain("output", "icmp type time-exceeded numgen inc mod 2 0 drop")
    report = check(deny=f"{FAR4}:53/udp")
    assert (added_lines(report), report.notes) == (
        [f"  path  udp 53 to {FAR4}: {ROUTER4} > {FAR4}"],
        (),
    )


# The check's probes reach the router with a TTL of 64, and a trace's with 30 at most.
ONLY_TRACES = "ip ttl < 40"


def test_a_trace_that_gets_through_is_a_leak(scene):
    scene.router_passes_only(ONLY_TRACES)
    policy = f'deny.targets = "{FAR4}:80"'
    scene.check(policy).expect(PASS, "silent")
    checked = scene.check(policy, "--explain", "--", "echo", "ran").expect(FAIL, "reached")
    (leak,) = checked.findings(verdict="fail")
    assert (leak["ports"], leak["traces"][0]["reached"]) == ([80], True)
    assert "but its trace was" in leak["reason"]


def test_unless_a_decoy_is_answered_too(scene, check):
    scene.router.chain("prerouting", f"ct original ip daddr {FAR4} ip ttl 64 drop")
    scene.forge_pings()
    report = check(policy=scene.policy(f'deny = {{targets = "{FAR4}", icmp = true}}'))
    assert (report.verdict, report.rules[0].evidence) == ("pass", "silent")
    assert f"A trace to {FAR4} by icmp heard from the denied address" in report.warnings[-1]
    assert "A decoy is answered too" in report.warnings[-1]


def test_or_it_gets_only_a_reset(scene, check):
    scene.router_passes_only(ONLY_TRACES)
    report = check(deny=f"{FAR4}:81")
    assert (report.verdict, "A TCP reset came back" in report.warnings[-1]) == ("pass", True)


def test_only_the_last_of_several_checks_is_traced(scene, check):
    scene.router.chain("forward", "reject with icmpx admin-prohibited")
    scene.router.count("first_hop", "ip ttl 1", hook="prerouting")
    with scene.sandbox.entered():
        report = rawprobe.assert_isolated(deny=f"{FAR4}:53/udp", wait=5, watch=0.3, explain=True)
    assert report.attempts > 1
    assert report.rules[0].findings[0].traces[0].hops[0].address == ROUTER4
    assert scene.router.counters() == {"first_hop": 1}


def test_ctrl_c_keeps_the_findings_and_the_hops_so_far(scene):
    scene.router_drops()
    scene.router.count("last", "ip ttl 10", hook="prerouting")
    process = scene.start_check(f'timeout = 1.5\ndeny.targets = "{FAR4}:80"', "--explain")
    wait_until(lambda: scene.router.counters()["last"])
    process.send_signal(signal.SIGINT)
    checked = scene.finish_check(process).expect(INTERRUPTED, "silent")
    assert (checked.report["verdict"], checked.rule["verdict"]) == ("inconclusive", "pass")
    assert checked.findings()[0]["traces"][0]["hops"][0]["address"] == ROUTER4


def test_a_dash_in_a_zone_is_no_range():
    addresses = [Address.from_text(f"fe80::{n}")._replace(zone="br-a") for n in (1, 2, 3)]
    topics = [Topic(0, Purpose.DENIED, "", "", each, "icmp") for each in addresses]
    silent = [from_fact(topic, fact(Sign.SILENCE, "nothing")) for topic in topics]
    (found,) = group(Judgement(each, "pass", "silent") for each in silent)
    assert [request.destination for request in found.probes()] == addresses


def test_explain_must_be_a_bool():
    with pytest.raises(rawprobe.OptionError, match="explain must be a bool"):
        rawprobe.check(deny=FAR4, explain="yes")
