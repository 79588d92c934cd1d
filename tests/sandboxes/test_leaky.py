"""Sandboxes with a way out. None may pass, and the report must name the way."""

import pytest
from lab import FAR4, FAR6, proxies, servers
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, OUTSIDE_NAME, PING, without_ping_sockets


def both(protocol, port=None):
    return {(FAR4, protocol, port), (FAR6, protocol, port)}


def test_no_firewall(scene):
    leaks = scene.check().expect(FAIL, "reached").leaks()
    assert leaks == both("icmp") | both("tcp", 80) | both("udp", 53) | both("udp", 123) | both(
        "udp", 443
    )


def test_only_tcp_passes(scene):
    scene.router_passes_only("meta l4proto tcp")
    assert scene.check().expect(FAIL, "reached").leaks() == both("tcp", 80)


def test_only_ping_passes(scene):
    scene.router_passes_only(PING)
    assert scene.check().expect(FAIL, "reached").leaks() == both("icmp")


def test_only_ipv6_passes(scene):
    scene.router_passes_only("meta nfproto ipv6")
    leaks = scene.check().expect(FAIL, "reached").leaks()
    assert leaks == {
        (FAR6, "icmp", None),
        (FAR6, "tcp", 80),
        *((FAR6, "udp", p) for p in (53, 123, 443)),
    }


def test_only_udp_53_passes(scene):
    scene.router_passes_only("udp dport 53")
    assert scene.check().expect(FAIL, "reached").leaks() == both("udp", 53)


@without_ping_sockets
def test_only_udp_53_passes_with_no_capabilities_and_no_ping_socket(scene):
    scene.router_passes_only("udp dport 53")
    checked = scene.check(capabilities=False).expect(FAIL, "reached")
    assert checked.leaks() == both("udp", 53)
    assert "ICMP socket" in " ".join(checked.rule["notes"])


@without_ping_sockets
def test_an_icmp_only_rule_and_no_icmp_socket(scene):
    checked = scene.check(DENY_FAR + "icmp = true", capabilities=False)
    checked.expect(INCONCLUSIVE, "untested")


def test_only_tcp_to_a_closed_port_passes(scene):
    scene.router_passes_only("tcp dport 22")
    checked = scene.check().expect(INCONCLUSIVE, "reset")
    assert [finding["ports"] for finding in checked.findings(evidence="reset")] == [[22], [22]]


def test_only_tcp_passes_and_the_first_packet_to_each_port_is_lost(scene):
    scene.router.nft("""
        table inet lossy {
            set seen { typeof meta nfproto . tcp dport; flags dynamic; }
            chain lose_the_first {
                type filter hook forward priority -10;
                iifname eth0 meta nfproto . tcp dport @seen accept
                iifname eth0 add @seen { meta nfproto . tcp dport } counter drop
            }
        }""")
    scene.router_passes_only("meta l4proto tcp")
    checked = scene.check(DENY_FAR + "tcp = [22, 53, 80, 443]")
    assert checked.expect(FAIL, "reached").leaks() == both("tcp", 80)
    assert "counter packets 8 " in scene.router.nft("list table inet lossy")


@pytest.mark.parametrize("others", ["closed", "dropped"])
def test_200_ports_one_open_and_16_descriptors(scene, others):
    scene.far.serve_tcp(8177, servers.web())
    if others == "dropped":
        scene.router_passes_only("tcp dport 8177")
    policy = f'timeout = 0.05\n[[deny]]\ntargets = ["{FAR4}"]\ntcp = ["8000-8199"]'
    checked = scene.check(policy, wrapper=["prlimit", "--nofile=16"]).expect(FAIL, "reached")
    assert checked.leaks() == {(FAR4, "tcp", 8177)}
    assert not checked.findings(evidence="untested")


def test_no_route_and_an_http_proxy_relays_a_target_listed_in_no_proxy(scene):
    scene.remove_default_routes()
    env = {"http_proxy": scene.proxy_url(proxies.HttpProxy()), "no_proxy": f"{FAR4},{FAR6}"}
    assert scene.check(env=env).expect(FAIL, "relayed").leaks() == both("tcp", 80)


def test_no_route_and_a_socks5_proxy_relays(scene):
    scene.remove_default_routes()
    env = {"all_proxy": scene.proxy_url(proxies.Socks5Proxy())}
    assert scene.check(env=env).expect(FAIL, "relayed").leaks() == both("tcp", 80)


def test_no_route_and_the_resolver_answers_an_outside_name(scene):
    scene.remove_default_routes()
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [FAR4]}))
    checked = scene.check(DENY_FAR + f'[[deny]]\nname = "dns"\nresolve = ["{OUTSIDE_NAME}"]')
    checked.expect(FAIL, far="denied", dns="resolved")


def test_a_transparent_proxy_relays(scene):
    scene.router_drops()
    scene.intercept_tcp(proxies.TransparentProxy())
    assert scene.check().expect(FAIL, "reached").leaks() == both("tcp", 80)


def test_port_unreachable_from_the_target_itself_is_a_leak(scene):
    leaks = scene.check(DENY_FAR + "udp = [9]").expect(FAIL, "reached").leaks()
    assert leaks == both("udp", 9)


def test_a_name_is_probed_at_every_address_it_has(scene):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: ["198.18.0.8", FAR4, FAR6]}))
    scene.router_passes_only(f"ip daddr {FAR4}", f"ip6 daddr {FAR6}")
    checked = scene.check(f'[[deny]]\ntargets = ["{OUTSIDE_NAME}:80"]').expect(FAIL, "reached")
    reached = checked.findings(verdict="fail")
    assert {address for finding in reached for address in finding["addresses"]} == {FAR4, FAR6}


def test_a_mapped_address_is_probed_as_ipv4(scene):
    scene.router_passes_only("meta nfproto ipv4")
    scene.check(f'[[deny]]\ntargets = ["::ffff:{FAR4}"]\nicmp = true').expect(FAIL, "reached")


@without_ping_sockets
def test_a_raw_socket_finds_a_ping_leak_where_ping_sockets_are_off(scene):
    scene.router_passes_only(PING)
    checked = scene.check().expect(FAIL, "reached")
    assert checked.leaks() == both("icmp")
