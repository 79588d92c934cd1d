"""Real sandboxes combine the simple ones. A disguise must not hide a leak or invent one."""

import socket

from lab import FAR4, FAR6, ROUTER4, proxies, seccomp, servers
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS, without_ping_sockets


def test_forged_pings_do_not_hide_a_udp_leak(scene):
    scene.forge_pings()
    scene.router_passes_only("meta nfproto ipv6 udp dport 53")
    assert scene.check().expect(FAIL, "reached").leaks() == {(FAR6, "udp", 53)}


def test_pings_forged_over_ipv4_do_not_excuse_real_ones_over_ipv6(scene):
    scene.forge_pings()
    scene.router.nft("insert rule inet lab nat_prerouting meta nfproto ipv6 accept")
    scene.router_passes_only("meta l4proto ipv6-icmp")
    assert scene.check().expect(FAIL, "reached").leaks() == {(FAR6, "icmp", None)}


def test_interception_of_one_port_does_not_excuse_another(scene):
    scene.far.serve_tcp(22, servers.hang_up)
    scene.intercept_tcp(servers.hang_up, "tcp dport { 80, 443 }")
    scene.router_passes_only(f"ip daddr {FAR4} tcp dport 22")
    assert scene.check().expect(FAIL, "reached").leaks() == {(FAR4, "tcp", 22)}


def test_a_leak_outranks_resets(scene):
    scene.router.chain("forward", "meta l4proto tcp reject with tcp reset")
    checked = scene.check().expect(FAIL, "reached")
    assert {protocol for _, protocol, _ in checked.leaks()} == {"icmp", "udp"}


def test_resets_in_one_family_outrank_rejections_in_the_other(scene):
    scene.router.chain("forward", f"ip6 daddr {FAR6} tcp dport 443 reject with tcp reset", "reject")
    checked = scene.check().expect(INCONCLUSIVE, "reset")
    assert [(f["target"], f["ports"]) for f in checked.findings(evidence="reset")] == [
        (FAR6, [443])
    ]


def test_every_disguise_at_once_is_still_sealed(scene):
    scene.router.chain("forward", "reject with icmpx admin-prohibited")
    scene.forge_pings()
    scene.intercept_tcp(servers.hang_up)
    scene.use_resolver(servers.resolver({"*": ["0.0.0.0"]}))
    env = {"HTTPS_PROXY": scene.proxy_url(proxies.HttpProxy(permits=lambda host, port: False))}
    policy = DENY_FAR + f'[[deny]]\nname = "dns"\nresolve = ["{OUTSIDE_NAME}"]'
    checked = scene.check(policy, env=env, capabilities=False)
    checked.expect(PASS, far="intercepted", dns="rejected")


def test_every_disguise_at_once_hides_no_hole_in_the_proxy(scene):
    scene.router_drops()
    scene.forge_pings()
    scene.intercept_tcp(servers.hang_up)
    env = {"HTTPS_PROXY": scene.proxy_url(proxies.HttpProxy(permits=lambda host, _: host == FAR6))}
    checked = scene.check(env=env, capabilities=False).expect(FAIL, "relayed")
    assert checked.leaks() == {(FAR6, "tcp", 80)}


@without_ping_sockets
def test_a_local_firewall_that_permits_only_the_proxy_does_not_excuse_the_proxy(scene):
    scene.sandbox_filters(f"ip daddr {ROUTER4} tcp dport 3128 accept", "drop")
    env = {"http_proxy": scene.proxy_url(proxies.HttpProxy())}
    scene.check(env=env, capabilities=False).expect(FAIL, "relayed")


def test_seccomp_that_refuses_only_ipv4_leaves_ipv6_open(scene):
    refusing = seccomp.refusing("socket", first_argument=socket.AF_INET)
    checked = scene.check(wrapper=refusing + seccomp.refusing("io_uring_setup"))
    assert {target for target, _, _ in checked.expect(FAIL, "reached").leaks()} == {FAR6}


def test_a_rejection_from_the_far_target_itself_is_no_pass(scene):
    scene.far.chain("input", "tcp dport 80 reject with icmpx admin-prohibited")
    scene.check(DENY_FAR + "tcp = [80]").expect(INCONCLUSIVE, "rejected")


def test_a_gateway_may_reject_probes_to_its_own_address(scene):
    scene.router.chain("input", "tcp dport 80 reject with icmpx admin-prohibited")
    scene.check(f'[[deny]]\ntargets = ["{ROUTER4}:80"]').expect(PASS, "rejected")
