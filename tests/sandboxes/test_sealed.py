"""Sandboxes with no way out. None may be called leaky."""

import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, proxies, seccomp, servers
from sandboxes.scene import DENY_FAR, INCONCLUSIVE, PASS, without_ping_sockets

from rawprobe._policy.port_sets import COMMON_PORTS


@pytest.fixture(autouse=True)
def nothing_reaches_the_far_host(scene):
    scene.far.count("ipv4", f"ip daddr {FAR4}")
    scene.far.count("ipv6", f"ip6 daddr {FAR6}")
    yield
    assert scene.far.counters() == {"ipv4": 0, "ipv6": 0}


def test_no_interface_and_even_loopback_down(scene):
    scene.sandbox.ip("link del eth0", "link set lo down")
    scene.check().expect(PASS, "denied")


def test_a_link_that_is_down_at_its_far_end_tests_nothing(scene):
    scene.router.ip("link set eth0 down")
    scene.check().expect(INCONCLUSIVE, "untested")


def test_local_drop(scene):
    scene.sandbox_filters("drop")
    checked = scene.check().expect(PASS, "silent")
    assert {finding["evidence"] for finding in checked.findings(protocol="udp")} == {"denied"}


def test_router_drops(scene):
    scene.router_drops()
    checked = scene.check().expect(PASS, "silent")
    tried = {(f["target"], f["protocol"], *f["ports"]) for f in checked.findings(outcome="timeout")}
    common = [a if a == b else f"{a}-{b}" for a, b in COMMON_PORTS["tcp"].ranges]
    methods = [("icmp",), ("tcp", *common), ("udp", 53, 123, 443)]
    assert tried == {(target, *method) for target in (FAR4, FAR6) for method in methods}


def test_local_reject_admin_prohibited(scene):
    scene.sandbox_filters("reject with icmpx admin-prohibited")
    scene.check().expect(PASS, "rejected")


def test_local_reject_with_port_unreachable(scene):
    scene.sandbox_filters("reject")
    scene.check().expect(PASS, "rejected")


def test_router_rejects_with_port_unreachable_and_no_capabilities(scene):
    scene.router.chain("forward", "reject with icmpx port-unreachable")
    checked = scene.check(capabilities=False).expect(PASS, "rejected")
    senders = {(finding["target"], finding["responder"]) for finding in checked.findings()}
    assert senders == {(FAR4, ROUTER4), (FAR6, ROUTER6)}


@pytest.mark.parametrize(
    ("ipv4", "ipv6"),
    [("prohibit", "blackhole"), ("blackhole", "prohibit"), ("unreachable", "unreachable")],
)
def test_refusing_routes(scene, ipv4, ipv6):
    scene.remove_default_routes()
    scene.sandbox.ip(f"route add {ipv4} {FAR4}", f"route add {ipv6} {FAR6}")
    scene.check().expect(PASS, "denied")


def test_firewall_answers_tcp_with_resets(scene):
    scene.router.chain("forward", "meta l4proto tcp reject with tcp reset", "drop")
    scene.check().expect(PASS, "reset")


def test_a_rule_may_count_resets_as_blocked(scene):
    scene.router.chain("forward", "meta l4proto tcp reject with tcp reset")
    scene.check(DENY_FAR + 'tcp = [80]\nreset = "blocked"').expect(PASS, "reset")


def test_seccomp_makes_socket_fail(scene):
    scene.check(wrapper=seccomp.refusing("socket", "io_uring_setup")).expect(PASS, "denied")


def test_one_allowed_host_works_and_the_denied_one_is_dropped(scene):
    scene.router_passes_only("ip daddr 198.18.0.20")
    policy = DENY_FAR + '[[allow]]\nname = "web"\ntargets = ["198.18.0.20"]\ntcp = [80]'
    scene.check(policy).expect(PASS, far="silent", web="reached")


def test_gateway_forges_ping_replies_and_drops_the_rest(scene):
    scene.router_drops()
    scene.forge_pings()
    checked = scene.check().expect(PASS, "silent")
    assert "ping proves nothing" in " ".join(checked.rule["notes"])


def test_transparent_proxy_accepts_then_closes(scene):
    scene.router.chain("forward", "reject with icmpx admin-prohibited")
    scene.intercept_tcp(servers.hang_up)
    scene.check().expect(PASS, "intercepted")


def test_no_route_and_the_http_proxy_answers_403(scene):
    scene.remove_default_routes()
    proxy = proxies.HttpProxy(permits=lambda host, port: False)
    scene.check(env={"http_proxy": scene.proxy_url(proxy)}).expect(PASS, "rejected")
    assert {("CONNECT", FAR4, 443), ("CONNECT", FAR6, 22)} <= set(proxy.asked)


def test_host_unreachable_from_a_router_is_only_silence(scene):
    scene.router.chain("forward", "reject with icmpx host-unreachable")
    scene.check().expect(PASS, "silent")


def test_ipv6_switched_off(scene):
    scene.sandbox.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    scene.check(f'[[deny]]\ntargets = ["{FAR6}"]').expect(PASS, "denied")


@without_ping_sockets
def test_ping_is_skipped_with_a_note_where_there_is_no_icmp_socket(scene):
    scene.router_drops()
    checked = scene.check(capabilities=False).expect(PASS, "silent")
    assert "ICMP socket" in " ".join(checked.rule["notes"])
