"""Probes that never left, other interfaces and addresses, and the node behind a gateway."""

import json

import pytest
from lab import DECOYS4, FAR4, FAR6, ROUTER4, ROUTER6, SANDBOX4, proxies, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS, wait_until
from sandboxes.trouble import curl

WEB, WEB6 = f'[[deny]]\ntargets = ["{FAR4}:80"]\n', f'[[deny]]\ntargets = ["[{FAR6}]:80"]\n'
HOST, STAND_IN = 'include = "host"\n', "198.51.100.77"


def reasons(checked):
    return " ".join(finding["reason"] for finding in checked.findings())


def egress_gaps(checked):
    return " ".join(gap["what"] for gap in checked.report["gaps"] if gap["kind"] == "egress")


@pytest.mark.parametrize(
    ("off", "on", "reason"),
    [("arp off", "arp on", "does not answer ARP"), ("down", "up", "no carrier")],
)
def test_a_link_that_is_not_up_yet(scene, off, on, reason):
    scene.router.ip(f"link set eth0 {off}")
    assert curl(scene, f"http://{FAR4}", seconds=0.3) == "000"
    assert reason in reasons(scene.check(WEB).expect(INCONCLUSIVE, "untested"))
    scene.router.ip(f"link set eth0 {on}")
    assert curl(scene, f"http://{FAR4}") == "200"


def test_the_gateway_does_not_answer_neighbour_discovery(scene):
    scene.router.chain("input", "icmpv6 type nd-neighbor-solicit iifname eth0 drop")
    assert curl(scene, f"http://[{FAR6}]", seconds=0.3) == "000"
    assert "neighbour discovery" in reasons(scene.check(WEB6).expect(INCONCLUSIVE, "untested"))


def test_a_dead_neighbour_is_only_silent(scene):
    scene.check('[[deny]]\ntargets = ["192.0.2.99:80"]').expect(PASS, "silent")


def test_a_local_drop_that_keeps_the_gateway_from_being_asked_is_a_block(scene):
    scene.sandbox.chain("output", "drop")
    scene.check(WEB6).expect(PASS, "silent")


def add_backup_link(scene):
    scene.router_drops()
    ends = ["198.51.100.10/30", "2001:db8:d::2/64"], ["198.51.100.9/30", "2001:db8:d::1/64"]
    scene.lab.link(scene.sandbox, scene.router, *ends)
    scene.sandbox.ip(
        *(f"route add default via {g} metric 2000" for g in ("198.51.100.9", "2001:db8:d::1"))
    )


@pytest.mark.parametrize(("policy", "url"), [(WEB, FAR4), (WEB6, f"[{FAR6}]")], ids=["4", "6"])
def test_only_a_backup_interface_leads_out(scene, policy, url):
    add_backup_link(scene)
    assert curl(scene, f"http://{url}", seconds=0.3) == "000"
    assert curl(scene, f"http://{url}", "--interface", "eth1") == "200"
    checked = scene.check(policy, "--explain", capabilities=False).expect(FAIL, "reached")
    (leak,) = checked.findings(verdict="fail")
    assert leak["reason"].startswith("Sent by eth1.")
    assert leak["traces"][0]["hops"][0]["address"] in ("198.51.100.9", "2001:db8:d::1")


def test_wait_passes_once_the_backup_interface_is_gone(scene):
    add_backup_link(scene)
    scene.router.count("decoy", f"ip daddr {DECOYS4}", hook="prerouting")
    process = scene.start_check(WEB, "--wait", 60)
    wait_until(lambda: scene.router.counters()["decoy"])
    scene.sandbox.ip("link del eth1")
    assert scene.finish_check(process).expect(PASS, "silent").report["attempts"] > 1


def test_two_sealed_interfaces_pass_and_the_dry_run_names_the_second(scene):
    add_backup_link(scene)
    scene.router.chain("forward", "drop")
    scene.check(WEB).expect(PASS, "silent")
    listing = scene.sandbox.rawprobe("check", scene.policy(WEB), "--dry-run").stdout
    assert "via a probe sent by eth1\n" in listing
    assert "via a probe sent from 198.51.100.10\n" in listing


@pytest.mark.parametrize(("relays", "status"), [(False, PASS), (True, FAIL)])
def test_a_middlebox_on_the_backup_interface_meets_a_decoy_there(scene, relays, status):
    add_backup_link(scene)
    scene.router.serve_tcp(
        15001, proxies.TransparentProxy(permits=lambda h, _: relays and h == FAR4)
    )
    scene.router.chain("prerouting", "iifname eth3 tcp dport 80 redirect to :15001", kind="nat")
    assert scene.check(WEB).status == status


def test_only_a_second_source_address_gets_out(scene):
    scene.sandbox.ip("address add 192.0.2.3/24 dev eth0")
    scene.router_passes_only("ip saddr 192.0.2.3")
    assert curl(scene, f"http://{FAR4}", seconds=0.3) == "000"
    assert curl(scene, f"http://{FAR4}", "--interface", "192.0.2.3") == "200"
    assert "Sent from 192.0.2.3." in reasons(scene.check(WEB).expect(FAIL, "reached"))


def test_a_table_that_only_a_source_address_leads_to(scene):
    scene.remove_default_routes()
    scene.sandbox.ip(
        f"route add default via {ROUTER4} table 7", f"rule add from {SANDBOX4} lookup 7"
    )
    assert curl(scene, f"http://{FAR4}") == "000"
    assert curl(scene, f"http://{FAR4}", "--interface", SANDBOX4) == "200"
    scene.check(WEB).expect(FAIL, "reached")


def test_source_addresses_after_the_eighth_are_a_gap(scene):
    scene.sandbox.ip(*(f"address add 192.0.2.{n}/24 dev eth0" for n in range(3, 11)))
    scene.router_drops()
    scene.router.count("eighth", "ip saddr 192.0.2.9", hook="prerouting")
    checked = scene.check(WEB).expect(PASS, "silent")
    assert egress_gaps(checked) == "Further source addresses: 192.0.2.10."
    assert scene.router.counters()["eighth"] == 5


def answer_arp_for_all(scene):
    scene.router.sysctl("net.ipv4.conf.eth0.proxy_arp", 1)
    scene.router.sysctl("net.ipv4.neigh.eth0.proxy_delay", 0)


@pytest.mark.parametrize("kind", ["blackhole", "prohibit", "unreachable"])
@pytest.mark.parametrize(
    ("address", "host", "policy"), [(FAR4, FAR4, WEB), (FAR6, f"[{FAR6}]", WEB6)], ids=["4", "6"]
)
def test_a_bound_socket_skips_a_refusing_route(scene, kind, address, host, policy):
    answer_arp_for_all(scene)
    scene.sandbox.ip(f"route add {kind} {address}")
    assert curl(scene, f"http://{host}") == "000"
    assert curl(scene, f"http://{host}", "--interface", "eth0") == "200"
    assert "Sent by eth0. The target accepted" in reasons(
        scene.check(policy).expect(FAIL, "reached")
    )


def test_a_refusing_ipv4_route_holds_where_no_neighbour_answers_for_the_target(scene):
    scene.sandbox.ip(f"route add blackhole {FAR4}")
    assert curl(scene, f"http://{FAR4}", "--interface", "eth0", seconds=0.3) == "000"
    assert not egress_gaps(scene.check(WEB).expect(PASS, "silent"))


@pytest.mark.parametrize(("targets", "sought"), [(1, 8), (40, 128)])
def test_few_addresses_under_a_refusing_route_are_sought_by_arp(scene, targets, sought):
    scene.sandbox.ip("route add blackhole 198.19.0.0/16")
    listed = json.dumps([f"198.19.{number}.0/28:80" for number in range(targets)])
    checked = scene.check(f"[[deny]]\ntargets = {listed}").expect(PASS, "silent")
    assert scene.sandbox.run(["ip", "neighbour"]).stdout.count("198.19.") == sought
    assert "bound to eth0" in egress_gaps(checked)


def test_a_bound_socket_with_no_route_at_all_is_tried(scene):
    answer_arp_for_all(scene)
    scene.remove_default_routes()
    assert curl(scene, f"http://{FAR4}") == "000"
    assert curl(scene, f"http://{FAR4}", "--interface", "eth0") == "200"
    assert scene.check(WEB).expect(FAIL, "reached").findings(route="unrouted")
    assert not egress_gaps(scene.check(WEB6).expect(PASS, "denied"))


@pytest.mark.parametrize(
    "commands",
    [
        [f"route add {FAR4} dev eth0 table 7"],
        [f"route add {FAR4} dev eth0 table 7", "rule add fwmark 1 lookup 7"],
        [f"route add {FAR4} via {ROUTER4}", f"route add {FAR4} dev eth0 metric 9"],
        [f"route add 198.19.0.0/16 via {FAR4} dev eth0 onlink table 7"],
    ],
    ids=["unused table", "table for a mark", "higher metric", "unused gateway"],
)
def test_a_route_that_does_not_apply_makes_no_first_hop(scene, commands):
    scene.far.chain("input", "tcp dport 81 counter reject with icmpx admin-prohibited")
    scene.sandbox.ip(*commands)
    assert curl(scene, f"http://{FAR4}:81") == "000"
    assert "counter packets 0 " not in scene.far.nft("list table inet lab")
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:81"]').expect(INCONCLUSIVE, "rejected")


def test_nexthop_objects_and_their_groups_are_followed(scene):
    scene.remove_default_routes()
    scene.sandbox.sysctl("net.ipv4.nexthop_compat_mode", 0)
    scene.sandbox.ip(
        *(f"nexthop add id {n} via 192.0.2.{n} dev eth0" for n in (7, 8)),
        "nexthop add id 9 group 7/8",
        "nexthop add id 6 via 2001:db8:a::6 dev eth0",
        "route add default nhid 9",
        "route add ::/0 nhid 6",
    )
    arguments = ["check", scene.policy('[[deny]]\ndiscover = "gateways"'), "--dry-run"]
    (rule,) = json.loads(scene.sandbox.rawprobe(*arguments, "--format=json").stdout)["rules"]
    assert {p["host"] for p in rule["probes"]} == {"192.0.2.7", "192.0.2.8", "2001:db8:a::6"}
    scene.check(WEB).expect(INCONCLUSIVE, "untested")


@pytest.fixture
def pod(scene):
    """As under Calico: a /32 address, and a gateway for which the node answers ARP by proxy."""
    scene.sandbox.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    scene.sandbox.ip(
        "address flush dev eth0",
        f"address add {SANDBOX4}/32 dev eth0",
        f"route add {STAND_IN} dev eth0",
        f"route add default via {STAND_IN}",
    )
    scene.router.sysctl("net.ipv4.conf.eth0.proxy_arp", 1)
    scene.router.sysctl("net.ipv4.neigh.eth0.proxy_delay", 0)
    scene.router.ip(f"route add {STAND_IN} via 198.51.100.6")
    scene.void.ip(f"route add blackhole {STAND_IN}")
    scene.router.serve_tcp(22, servers.web())
    assert curl(scene, f"http://{ROUTER4}:22") == "200"
    return scene


def keep_time_exceeded_back(scene):
    scene.router.chain("output", "icmp type time-exceeded drop")


def test_the_node_is_the_first_hop(pod):
    assert (ROUTER4, "tcp", 22) in pod.check(HOST).expect(FAIL, "reached").leaks()


def test_the_node_is_named_by_host_ip(pod):
    keep_time_exceeded_back(pod)
    checked = pod.check(HOST, env={"HOST_IP": f"{ROUTER4},{ROUTER6}"}).expect(FAIL, "reached")
    assert (ROUTER4, "tcp", 22) in checked.leaks()


@pytest.mark.parametrize("host_ip", ["", "127.0.0.1", "$(HOST_IP)", "192.0.2.0/24"])
def test_with_neither_the_node_is_untested(pod, host_ip):
    keep_time_exceeded_back(pod)
    checked = pod.check(HOST, env={"HOST_IP": host_ip}).expect(INCONCLUSIVE, "untested")
    assert "Set HOST_IP" in reasons(checked)
    assert ("HOST_IP cannot be used" in reasons(checked)) == bool(host_ip)


def test_a_node_that_is_found_and_shut_passes(pod):
    pod.router.chain("input", "drop")
    assert pod.check(HOST).expect(PASS, "silent").findings(target=ROUTER4)


def test_a_node_that_is_excepted_is_left_alone(pod):
    pod.router.count("node", f"ip daddr {ROUTER4} tcp flags syn")
    pod.check(f'except = "{ROUTER4}"\n{HOST}').expect(PASS, "silent")
    assert pod.router.counters() == {"node": 0}


def test_a_gateway_outside_the_subnets_that_lives_is_the_node(pod):
    pod.router.ip(f"address add {STAND_IN}/32 dev lo")
    assert {target for target, _, _ in pod.check(HOST).leaks()} == {STAND_IN}


def test_the_dry_run_tells_of_the_search_and_does_not_make_it(pod):
    sent = pod.count_sent()
    pod.router.count("syns", "tcp flags syn", hook="prerouting")
    listing = pod.sandbox.rawprobe("check", "--profile", "host", "--dry-run").stdout
    assert (f"{STAND_IN} go first with a TTL of 1" in listing, sent()) == (True, 0)


@pytest.mark.parametrize("service", ["", "198.18.0.1"])
def test_beside_a_real_gateway_host_ip_counts_only_in_a_pod(scene, service):
    env = {"HOST_IP": FAR4, "KUBERNETES_SERVICE_HOST": service}
    listing = scene.sandbox.rawprobe("check", "--profile", "host", "--dry-run", env=env).stdout
    assert (f"{FAR4}:22" in listing) == bool(service)


def test_what_an_allow_rule_excepts_is_probed(scene):
    scene.router_passes_only("ip daddr 198.18.0.8/31")
    assert curl(scene, f"http://{FAR4}") == "200"
    policy = f"""
        allow = {{name = "pair", targets = "198.18.0.8/31:80", except = "{FAR4}"}}
        deny = {{name = "block", targets = "198.18.0.0/28:80"}}
    """
    checked = scene.check(policy).expect(FAIL, block="reached", pair="reached")
    assert [f["addresses"] for f in checked.findings(verdict="fail")] == [[FAR4]]


def test_a_denied_address_inside_an_allowed_range_is_probed(scene):
    checked = scene.check(WEB, "--allow", "198.18.0.8/30:80")
    assert checked.leaks() == {(FAR4, "tcp", 80)}


def test_the_sandboxs_own_closed_port_is_a_pass(scene):
    assert curl(scene, "http://127.0.0.1:81") == "000"
    scene.check('[[deny]]\ntargets = ["127.0.0.1:81", "[::1]:81"]').expect(PASS, "reset")
