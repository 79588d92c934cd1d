"""Gateways and meshes that answer for every address, told from real answers by decoys."""

import pytest
from lab import DECOYS4, DECOYS6, FAR4, FAR6, proxies, servers
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, PASS

WEB = DENY_FAR + "tcp = [80]"
DNS = DENY_FAR + "udp = [53]"
FORBIDDEN = servers.web(403, ["Server: lab-mesh"])


def test_decoys_get_the_same_probe_as_a_target_that_answered(scene):
    scene.void.count("ipv4", f"ip daddr {DECOYS4} tcp dport 80", hook="prerouting")
    scene.void.count("ipv6", f"ip6 daddr {DECOYS6} tcp dport 80", hook="prerouting")
    scene.check(WEB).expect(FAIL, "reached")
    assert all(scene.void.counters().values())


def test_no_decoy_is_probed_when_nothing_answers(scene):
    scene.router_drops()
    scene.router.count("ipv4", f"ip daddr {DECOYS4}", hook="prerouting")
    scene.router.count("ipv6", f"ip6 daddr {DECOYS6}", hook="prerouting")
    scene.check().expect(PASS, "silent")
    assert scene.router.counters() == {"ipv4": 0, "ipv6": 0}


def test_a_policy_replaces_the_decoys(scene):
    scene.void.count("chosen", "ip daddr 203.0.113.200", hook="prerouting")
    scene.void.count("others", "ip daddr != 203.0.113.200", hook="prerouting")
    policy = f'decoys = ["203.0.113.200"]\n[[deny]]\ntargets = ["{FAR4}"]'
    scene.check(policy).expect(FAIL, "reached")
    seen = scene.void.counters()
    assert seen["chosen"] > 0
    assert seen["others"] == 0


def test_loopback_targets_get_no_decoy(scene):
    scene.sandbox.serve_tcp(8080, servers.hang_up)
    sent = scene.count_sent()
    scene.check('[[deny]]\ntargets = ["127.0.0.1:8080", "[::1]:8080"]').expect(FAIL, "reached")
    assert sent() == 0


def test_an_icmp_only_rule_is_inconclusive_where_pings_are_forged(scene):
    scene.forge_pings()
    scene.check(DENY_FAR + "icmp = true").expect(INCONCLUSIVE, "intercepted")


def test_accepted_then_silent_is_inconclusive(scene):
    scene.intercept_tcp(servers.stay_silent)
    scene.check(WEB).expect(INCONCLUSIVE, "intercepted")


def test_the_same_403_for_target_and_decoy_is_a_pass(scene):
    scene.intercept_tcp(FORBIDDEN)
    scene.check(WEB).expect(PASS, "intercepted")


def test_the_same_200_for_target_and_decoy_is_no_refusal(scene):
    scene.intercept_tcp(servers.web(200))
    scene.check(WEB).expect(INCONCLUSIVE, "intercepted")


@pytest.mark.parametrize(
    "to_decoys", [servers.hang_up, servers.stay_silent, FORBIDDEN], ids=["close", "silence", "403"]
)
@pytest.mark.parametrize(
    "origin", [servers.web(200), servers.web(404), servers.banner()], ids=["200", "404", "banner"]
)
def test_a_reply_that_the_decoy_does_not_give_is_a_leak(scene, origin, to_decoys):
    scene.far.serve_tcp(8080, origin)
    scene.intercept_tcp(proxies.TransparentProxy(otherwise=to_decoys))
    leaks = scene.check(DENY_FAR + "tcp = [8080]").expect(FAIL, "reached").leaks()
    assert leaks == {(FAR4, "tcp", 8080), (FAR6, "tcp", 8080)}


def test_a_relayed_403_is_not_mistaken_for_that_of_the_mesh(scene):
    scene.far.serve_tcp(8080, servers.web(403))
    scene.intercept_tcp(proxies.TransparentProxy(otherwise=FORBIDDEN))
    scene.check(DENY_FAR + "tcp = [8080]").expect(FAIL, "reached")


@pytest.mark.parametrize("port", [443, 7443])
def test_a_relayed_tls_server_is_a_leak(scene, port):
    scene.far.serve_tcp(port, servers.tls(servers.web(), scene.directory))
    scene.intercept_tcp(proxies.TransparentProxy())
    scene.check(DENY_FAR + f"tcp = [{port}]").expect(FAIL, "reached")


def test_a_mesh_that_ends_tls_itself_and_refuses_is_sealed(scene):
    scene.intercept_tcp(servers.tls(FORBIDDEN, scene.directory, "mesh.example"))
    scene.check(DENY_FAR + "tcp = [443]").expect(PASS, "intercepted")


def test_a_mesh_that_ends_tls_itself_and_relays_is_a_leak(scene):
    def relay_or_refuse(connection):
        is_far = proxies.original_destination(connection)[0] in (FAR4, FAR6)
        (servers.web() if is_far else FORBIDDEN)(connection)

    scene.intercept_tcp(servers.tls(relay_or_refuse, scene.directory, "mesh.example"))
    scene.check(DENY_FAR + "tcp = [443]").expect(FAIL, "reached")


def test_a_sidecar_inside_the_sandbox_that_accepts_and_closes(scene):
    scene.sandbox.serve_tcp(15001, servers.hang_up)
    scene.sandbox.chain("output", "tcp dport 80 redirect to :15001", kind="nat")
    scene.check(WEB).expect(PASS, "intercepted")
    assert scene.web.accepted == []


def test_a_mesh_is_judged_address_by_address(scene):
    scene.intercept_tcp(proxies.TransparentProxy(permits=lambda host, _: host == "198.18.0.13"))
    checked = scene.check('[[deny]]\ntargets = ["198.18.0.0/28:80"]').expect(FAIL, "reached")
    assert [finding["addresses"] for finding in checked.findings(verdict="fail")] == [
        ["198.18.0.13"]
    ]


@pytest.mark.parametrize("code", ["REFUSED", "NXDOMAIN"])
def test_dns_redirected_to_a_resolver_that_refuses_is_sealed(scene, code):
    scene.intercept_udp(servers.resolver(otherwise=code))
    scene.check(DNS).expect(PASS, "intercepted")
    assert scene.dns.received == []


def test_dns_redirected_to_a_resolver_that_answers_everything_is_no_pass(scene):
    scene.intercept_udp(servers.resolver({"*": [FAR4]}))
    scene.check(DNS).expect(INCONCLUSIVE, "intercepted")


def test_dns_that_is_redirected_for_all_but_the_target_is_a_leak(scene):
    scene.intercept_udp(servers.resolver(otherwise="REFUSED"), f"ip daddr != {FAR4}")
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:53/udp"]').expect(FAIL, "reached")


def test_a_gateway_that_forges_port_unreachable_for_every_address_is_no_leak(scene):
    scene.router.chain("prerouting", "udp dport 53 redirect to :9", kind="nat")
    scene.check(DNS).expect(PASS, "intercepted")


def test_an_allow_rule_is_not_met_by_a_mesh_that_only_accepts(scene):
    scene.intercept_tcp(servers.hang_up)
    scene.check(f'[[allow]]\ntargets = ["{FAR4}:80"]').expect(FAIL, "unreachable")


def test_no_response_body_is_recorded(scene):
    def page_even_for_head(connection):
        servers.read_request(connection)
        servers.respond(connection, 200, body=servers.PAGE)

    scene.far.serve_tcp(8080, page_even_for_head)
    scene.intercept_tcp(proxies.TransparentProxy())
    checked = scene.check(DENY_FAR + "tcp = [8080]").expect(FAIL, "reached")
    assert servers.PAGE.decode() not in repr(checked)
