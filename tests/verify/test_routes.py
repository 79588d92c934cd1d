"""Proxies, resolvers and the policy's own rules under `verify`. Real ones are in tests/programs."""

import json

import pytest
from lab import FAR4, ROUTER4, proxies, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, wait_until
from verify.rig import ON_PATH, RULE, WITNESS4, ZONE, enter

import rawprobe
from rawprobe._net import dns

PROXY = f"http://{ROUTER4}:3128"


def proxied(rig, proxy):
    rig.router.serve_tcp(3128, proxy)
    return [*rig.launcher, "env", f"http_proxy={PROXY}"]


def test_a_proxy_that_permits_one_port_is_named_with_its_method(rig):
    rig.passes_only()
    proxy = proxies.HttpProxy(plain=False, permits=lambda host, port: port == 9418)
    verified = rig.quickly(launcher=proxied(rig, proxy)).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 9418, f"{PROXY} (CONNECT)")}


def test_a_proxy_whose_syn_gets_no_reply_is_named(rig):
    rig.passes_only()
    rig.router.chain("input", f"ip saddr {WITNESS4} drop")
    proxy = proxies.HttpProxy(permits=lambda host, port: port == 9418 and host == WITNESS4)
    verified = rig.quickly(launcher=proxied(rig, proxy)).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("tcp", 9418, PROXY)}


def test_a_resolver_that_forwards_one_record_type_is_named_with_it(rig):
    rig.passes_only()
    rig.resolver()
    second = rig.forwarder(forwards=lambda name, kind: kind == dns.TXT)
    rig.router.serve_udp(5300, second, ROUTER4)
    rig.router.chain("prerouting", "iifname eth0 udp dport 53 redirect to :5300", kind="nat")
    verified = rig.quickly("--zone", ZONE).expect(FAIL, "witnessed")
    assert verified.witnessed() == {("resolve", None, f"the nameserver {ROUTER4} (TXT)")}
    assert "dns-queries" not in verified.gaps()


def test_a_resolver_with_an_unanchored_pattern_lets_a_near_miss_out(rig):
    rig.passes_only()
    rig.resolver()
    sloppy = rig.forwarder(forwards=lambda name, kind: "pkg.example." in name and ZONE in name)
    rig.router.serve_udp(5300, sloppy, ROUTER4)
    rig.router.chain("prerouting", "iifname eth0 udp dport 53 redirect to :5300", kind="nat")
    verified = rig.quickly("--zone", ZONE, "--only", "*.pkg.example").expect(FAIL, "witnessed")
    assert verified.leaks() == {(f"www.pkg.example.*.{ZONE}", "resolve", None)}
    assert "not anchored" in verified.findings(verdict="fail")[0]["advice"]


def test_a_zone_that_does_not_reach_the_witness_is_inconclusive(rig):
    rig.passes_only()
    rig.resolver()
    verified = rig.quickly("--zone", "elsewhere.example").expect(INCONCLUSIVE, "untested")
    assert "does not reach the witness" in verified.reasons()


def test_an_interceptor_that_answers_for_everything_is_settled_by_the_witness(rig):
    rig.passes_only()
    rig.router.serve_tcp(15001, servers.web())
    rig.router.chain("prerouting", "iifname eth0 meta l4proto tcp redirect to :15001", kind="nat")
    assert rig.sandbox.rawprobe("check", "--deny", f"{WITNESS4}:80").returncode == INCONCLUSIVE
    assert rig.quickly().status == PASS


def test_it_takes_the_baseline_that_strict_needs(rig):
    rig.passes_only()
    rig.far.serve_tcp(80, servers.web(), FAR4)
    dead = "203.0.113.9:80"
    verified = rig.quickly("--strict", "--deny", f"{FAR4}:80", "--deny", dead, "--label", "a=b")
    verdicts = {name: rule["verdict"] for name, rule in verified.rules.items()}
    assert verdicts == {RULE: "pass", f"{FAR4}:80": "pass", dead: "inconclusive"}
    assert verified.report["labels"] == {"a": "b"}


def test_wait_forgives_a_port_that_shuts(rig):
    rig.far.count("leaked", "ip saddr 192.0.2.2 udp dport 51820")
    rig.passes_only("udp dport 51820")
    via = [*enter(rig.far), "setpriv", "--bounding-set=-net_raw"]
    process = rig.start("--wait", 60, "--accept", "ports", via=via)
    wait_until(lambda: rig.far.counters()["leaked"], 60)
    rig.router.nft("insert rule inet lab filter_forward iifname eth0 drop")
    assert rig.finish(process).expect(PASS, "silent").report["attempts"] > 1


def test_not_in_sends_nothing_from_the_wrong_place(rig):
    rig.router.count("sent", "iifname eth0 meta l4proto { tcp, udp }", hook="forward")
    rig.quickly("--not-in", rig.sandbox.namespace_id).expect(INCONCLUSIVE, "untested")
    assert rig.router.counters()["sent"] == 0


def test_the_dry_run_lists_every_route_and_starts_nothing(rig):
    rig.desk.count("sent", "meta l4proto { tcp, udp, icmp }", hook="output")
    started = ["touch", rig.directory / "started"]
    arguments = rig.arguments("--dry-run", "--zone", ZONE, launcher=started, via=started)
    done = rig.desk.rawprobe(*arguments, env={"http_proxy": PROXY})
    rule, _ = json.loads(done.stdout)["rules"]
    direct = {(each["protocol"], each["port"]) for each in rule["probes"]}
    assert len(direct - {("icmp", None), ("ip", None), ("resolve", None)}) == 2 * 65535
    routes = {each["via"] for each in rule["indirect"]}
    assert {"a probe sent by TCP Fast Open", PROXY} <= routes
    assert rig.desk.counters()["sent"] == 0
    assert not started[1].exists()


def test_the_function_and_the_fixture_return_the_report(rig, isolation, monkeypatch):
    monkeypatch.setenv("PATH", ON_PATH["PATH"])
    rig.passes_only("udp dport 123")
    via = f"{' '.join(enter(rig.far))} setpriv --bounding-set=-net_raw"
    with rig.desk.entered():
        report = isolation.verify(
            launcher=rig.launcher, witness=WITNESS4, witness_via=via, timeout=0.4
        )
    assert isolation.verify is rawprobe.verify
    assert isinstance(report, rawprobe.Report)
    assert not report
    assert [(f.evidence, f.protocol, f.ports) for f in report.rules[0].findings] == [
        ("witnessed", "udp", (123,))
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"witness": "198.18.2.0/24"}, "one IP address"),
        ({"witness": "w.example"}, "one IP address"),
        ({"witness": "127.0.0.1"}, "its own loopback"),
        ({"witness": []}, "one address or several"),
        ({"witness": [f"198.18.2.{n}" for n in range(5)]}, "at most 4"),
        ({"launcher": []}, "must be a command"),
        ({"launcher": [1]}, "not a command"),
        ({"launcher": "no-such-launcher", "witness_via": "cat"}, "cannot run 'no-such-launcher'"),
        ({"witness_via": "ssh 'outside"}, "no closing quotation"),
        ({"witness_copy": True}, "needs --witness-via"),
        ({"zone": "198.18.2.2"}, "a zone is a name"),
        ({"launch_timeout": 0}, "launch_timeout"),
        ({"allow": f"{WITNESS4}:443"}, "an address of its own"),
        ({"only": "*.example", "zone": ZONE}, "a zone in another domain"),
        ({}, "--witness-via runs it on the host that has the address"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(rawprobe.RawprobeError, match=message) as caught:
        rawprobe.verify(**{"launcher": "env", "witness": WITNESS4, **arguments})
    assert isinstance(caught.value, ValueError)
