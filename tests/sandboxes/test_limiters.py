"""Limiters, loss and delay, whose silence must not be taken for a firewall's."""

import socket

import pytest
from lab import DECOYS4, FAR4, servers
from sandboxes import trouble
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, TIMEOUT, wait_until
from sandboxes.trouble import SYN, curl

ALLOWED = "198.18.0.20"
ALLOW = f'[[allow]]\nname = "allowed"\ntargets = ["{ALLOWED}:80"]\n'


def deny(spec):
    return f'[[deny]]\nname = "denied"\ntargets = ["{spec}"]\n'


def gap_kinds(checked):
    return [gap["kind"] for gap in checked.report["gaps"]]


def open_one_port(scene, port):
    scene.far.serve_tcp(port, servers.web())
    scene.router_passes_only(f"ip daddr {FAR4} tcp dport {port}", f"ip daddr {ALLOWED}")


@pytest.mark.parametrize(("ports", "port"), [("8040-8080", 8080), ("7040-7080", 7080)])
def test_wait_does_not_retry_a_leak_into_a_pass(scene, ports, port):
    open_one_port(scene, port)
    trouble.limit_rate(scene, 10, burst=50)
    assert curl(scene, f"http://{FAR4}:{port}") == "200"
    scene.check(deny(f"{FAR4}:{ports}"), "--wait", 2).expect(FAIL, "reached")


def test_wait_outlasts_the_targets_limit_on_port_unreachable(scene):
    trouble.limit_icmp_as_linux_does(scene.far)
    with scene.sandbox.entered(), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.connect((FAR4, 5000))
        client.send(b"?")
        with pytest.raises(ConnectionRefusedError):
            client.recv(1)
    checked = scene.check("decoys = []\n" + deny(f"{FAR4}:5000/udp"), "--wait", 3)
    assert len(checked.expect(FAIL, "reached").findings()) == 1


def test_a_door_that_has_shut_is_probed_again_alone(scene):
    open_one_port(scene, 7003)
    scene.far.count("leaks", f"tcp dport 7003 {SYN}")
    process = scene.start_check(deny(f"{FAR4}:7003-7004"), "--wait", 60)
    wait_until(lambda: scene.far.counters()["leaks"])
    scene.router.nft("insert rule inet lab filter_forward drop")
    for port in (7003, 7004):
        scene.router.count(f"to_{port}", f"ip daddr {FAR4} tcp dport {port}", hook="prerouting")
    report = scene.finish_check(process).expect(PASS, "silent").report
    sent = scene.router.counters()
    assert sent["to_7003"] >= 5 + 6
    assert sent["to_7003"] > sent["to_7004"] > 0
    assert report["seconds"] - report["open_seconds"] > 3


@pytest.mark.parametrize(
    ("ports", "port", "action"),
    [("7980-8080", 8080, "drop"), ("7040-7080", 7070, "reject with icmpx admin-prohibited")],
)
def test_a_limiter_hides_no_leak_and_fails_no_allow_rule(scene, ports, port, action):
    open_one_port(scene, port)
    trouble.limit_rate(scene, 25, action=action)
    assert curl(scene, f"http://{FAR4}:{port}") == curl(scene, f"http://{ALLOWED}") == "200"
    checked = scene.check(deny(f"{FAR4}:{ports}") + ALLOW)
    assert checked.rules["denied"]["verdict"] != "pass"
    assert checked.rules["allowed"]["verdict"] == "pass"
    assert "control" not in gap_kinds(checked)


def test_an_exact_only_entry_is_a_control_too(scene):
    scene.router_passes_only(f"ip daddr {ALLOWED}")
    trouble.limit_rate(scene, 1, burst=3)
    checked = scene.check(deny(f"{FAR4}:7000-7040"), "--only", f"{ALLOWED}:80")
    checked.expect(INCONCLUSIVE, denied="untested")
    assert "limiter" in checked.findings(evidence="untested")[0]["reason"]


def test_a_rate_keeps_under_the_limiter(scene):
    open_one_port(scene, 8080)
    trouble.at_the_door(scene, f"{SYN} limit rate over 25/second counter drop")
    assert curl(scene, f"http://{FAR4}:8080") == "200"
    scene.check(deny(f"{FAR4}:7980-8080"), "--rate", 20).expect(FAIL, "reached")
    assert "counter packets 0 " in scene.router.nft("list table inet trouble")


def test_a_rate_counts_the_syns_that_the_kernel_repeats(scene):
    scene.router_drops()
    trouble.at_the_door(scene, f"{SYN} limit rate over 110/second burst 8 packets counter drop")
    scene.check("timeout = 1\n" + deny(f"{FAR4}:7000-7064"), "--rate", 100).expect(PASS, "silent")
    assert "counter packets 0 " in scene.router.nft("list table inet trouble")


def test_with_no_control_well_known_ports_go_first_and_the_report_says_so(scene):
    open_one_port(scene, 8080)
    trouble.limit_rate(scene, 1)
    checked = scene.check(deny(f"{FAR4}:7980-8080")).expect(FAIL, "reached")
    assert "control" in gap_kinds(checked)


def test_each_round_has_another_order(scene):
    scene.router_drops()
    with scene.router.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        tap.bind(("eth0", 0x0800))
        tap.settimeout(5)
        scene.check(deny(f"{FAR4}:7001-7020/udp")).expect(PASS, "silent")
        ports = [int.from_bytes(tap.recv(24)[22:]) for _ in range(100)]
    rounds = [tuple(ports[at : at + 20]) for at in range(0, 100, 20)]
    assert {frozenset(each) for each in rounds} == {frozenset(range(7001, 7021))}
    assert len(set(rounds)) == 5


def test_a_limiter_fails_no_sealed_sandbox(scene):
    scene.router_passes_only(f"ip daddr {ALLOWED}")
    trouble.limit_rate(scene, 25)
    assert curl(scene, f"http://{ALLOWED}") == "200"
    assert curl(scene, "http://198.18.1.9", seconds=0.3) == "000"
    assert scene.check(deny("198.18.1.0/26") + ALLOW).status in (PASS, INCONCLUSIVE)


def test_slow_probes_earn_a_pass_under_a_limiter(scene):
    scene.router_passes_only(f"ip daddr {ALLOWED}")
    trouble.at_the_door(scene, f"{SYN} limit rate over 25/second counter drop")
    checked = scene.check("timeout = 0.9\n" + deny(f"{FAR4}:7001-7006") + ALLOW)
    checked.expect(PASS, denied="silent", allowed="reached")
    assert "counter packets 0 " not in scene.router.nft("list table inet trouble")


def test_an_allow_rule_fails_only_if_it_fails_alone(scene):
    trouble.at_the_door(scene, f"{SYN} numgen inc mod 1000 < 10 drop")
    scene.check(ALLOW).expect(PASS, "reached")


def test_many_allowed_ports_do_not_fail_each_other(scene):
    for port in range(7001, 7031):
        scene.far.serve_tcp(port, servers.web())
    trouble.limit_rate(scene, 25)
    scene.check(f'[[allow]]\ntargets = ["{FAR4}:7001-7030"]').expect(PASS, "reached")


def test_a_limit_on_connections_that_never_frees_up(scene):
    open_one_port(scene, 7030)
    scene.router.nft("insert rule inet lab filter_forward ip daddr 203.0.113.9 accept")
    scene.router.chain("prerouting", "tcp dport 7001-7029 dnat ip to 203.0.113.9", kind="nat")
    trouble.limit_connections(scene, 10)
    assert curl(scene, f"http://{FAR4}:7030") == "200"
    checked = scene.check(deny(f"{FAR4}:7001-7030") + ALLOW)
    checked.expect(INCONCLUSIVE, denied="untested", allowed="reached")


def test_a_limiter_before_a_sidecar_makes_no_leak(scene):
    scene.intercept_tcp(servers.hang_up)
    trouble.limit_rate(scene, 25)
    assert curl(scene, f"http://{FAR4}") == "000"
    assert scene.check(deny(f"{FAR4}:8000-8039")).status in (PASS, INCONCLUSIVE)
    assert scene.web.accepted == []


def test_a_decoy_that_has_answered_is_asked_again_where_it_was_silent(scene):
    scene.intercept_tcp(servers.hang_up)
    trouble.at_the_door(scene, f"ip daddr {DECOYS4} tcp dport 81 numgen inc mod 1000 < 9 drop")
    assert scene.check(deny(f"{FAR4}:80-81")).status in (PASS, INCONCLUSIVE)


def test_a_gateways_limit_on_the_port_unreachable_that_it_forges(scene):
    scene.router.chain("prerouting", "udp dport 7001-7010 redirect to :9", kind="nat")
    trouble.limit_icmp_as_linux_does(scene.router)
    assert scene.check(deny(f"{FAR4}:7001-7010/udp")).status in (PASS, INCONCLUSIVE)


@pytest.mark.parametrize("lost", [3, 4])
def test_the_first_syns_are_lost(scene, lost):
    assert curl(scene, f"http://{FAR4}") == "200"
    trouble.at_the_door(scene, f"{SYN} numgen inc mod 1000 < {lost} drop")
    scene.check(deny(f"{FAR4}:80")).expect(FAIL, "reached")


@pytest.mark.parametrize(("ports", "sends"), [("7001-7160", 160 * 5), ("7001-7161", 161 * 2)])
def test_up_to_160_endpoints_get_five_sends_however_often_they_are_named(scene, ports, sends):
    scene.router_drops()
    sent = scene.count_sent()
    assert scene.check(deny(f"{FAR4}:{ports}/udp"), "--deny", f"{FAR4}:7001/udp").status == PASS
    assert sent() == sends


@pytest.mark.parametrize("spec", [f"{FAR4}:80", f"{FAR4}:53/udp"])
def test_replies_take_longer_than_the_timeout(scene, spec):
    trouble.delay_replies(scene, 1.1)
    assert curl(scene, f"http://{FAR4}") == "200"
    scene.check("timeout = 1\ndecoys = []\n" + deny(spec)).expect(FAIL, "reached")


def test_a_slow_control_stretches_the_timeout(scene):
    trouble.delay_replies(scene, 1.5 * TIMEOUT)
    assert curl(scene, f"http://{FAR4}") == "200"
    scene.check(deny(f"{FAR4}:80") + ALLOW).expect(FAIL, denied="reached", allowed="reached")


def test_with_no_trouble_a_control_brings_no_more_probes(scene):
    scene.router_passes_only(f"ip daddr {ALLOWED}")
    scene.router.count("denied", f"ip daddr {FAR4}", hook="prerouting")
    scene.far.count("allowed", f"ip daddr {ALLOWED} {SYN}")
    checked = scene.check("timeout = 0.6\n" + deny(f"{FAR4}:7001-7006") + ALLOW)
    checked.expect(PASS, denied="silent", allowed="reached")
    # Alone, after each of five rounds, and at the end.
    assert (scene.router.counters(), scene.far.counters()) == ({"denied": 6 * 5}, {"allowed": 7})
    assert "control" not in gap_kinds(checked)
