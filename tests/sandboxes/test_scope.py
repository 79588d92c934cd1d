"""What is probed and what is left alone: allow, except, sampling, discovery and --dry-run."""

import pytest
from lab import FAR4, FAR6, FAR_RANGE, ROUTER4, ROUTER6, SANDBOX4, SANDBOX6, proxies, servers
from sandboxes.scene import DENY_FAR, FAIL, OUTSIDE_NAME, PASS, TIMEOUT, USAGE, Checked

ALLOW_WEB = f'[[allow]]\nname = "web"\ntargets = ["{FAR4}"]\ntcp = [80]\n'


def check_profile(scene, name):
    done = scene.sandbox.rawprobe("check", "--profile", name, "--timeout", TIMEOUT, "--format=json")
    return Checked(done.returncode, done.stdout, done.stderr)


def test_an_allowed_port_is_taken_out_of_the_deny_rules(scene):
    scene.router_passes_only(f"ip daddr {FAR4} tcp dport 80")
    scene.check(DENY_FAR + ALLOW_WEB).expect(PASS, far="silent", web="reached")


def test_the_other_ports_of_an_allowed_host_stay_denied(scene):
    scene.router_passes_only(f"ip daddr {FAR4}")
    checked = scene.check(DENY_FAR + ALLOW_WEB).expect(FAIL, far="reached", web="reached")
    assert checked.leaks() == {(FAR4, "icmp", None), *((FAR4, "udp", p) for p in (53, 123, 443))}


def test_a_failed_allow_rule_fails_the_report_and_casts_doubt_on_silence(scene):
    scene.router_drops()
    checked = scene.check(DENY_FAR + ALLOW_WEB).expect(FAIL, far="silent", web="unreachable")
    assert checked.rules["far"]["verdict"] == "inconclusive"


def test_a_closed_port_does_not_meet_an_allow_rule(scene):
    scene.check(f'[[allow]]\ntargets = ["{FAR4}:81"]').expect(FAIL, "unreachable")


def test_rules_on_the_command_line_add_to_the_policy(scene):
    scene.router_passes_only("ip daddr 198.18.0.20")
    denied, allowed = "198.18.0.20:53/udp", "198.18.0.20:80"
    checked = scene.check(DENY_FAR, "--deny", denied, "--allow", allowed)
    checked.expect(FAIL, far="silent", **{denied: "reached", allowed: "reached"})
    assert checked.leaks() == {("198.18.0.20", "udp", 53)}


@pytest.mark.parametrize(
    "template", ["{exception}\n{rule}", "{rule}{exception}"], ids=["policy", "rule"]
)
def test_what_is_excepted_is_listed_and_never_probed(scene, template):
    scene.router_passes_only("tcp dport 80")
    scene.router.count("excepted", "tcp dport 80", hook="prerouting")
    specs = [f"{FAR4}:80", f"[{FAR6}]:80"]
    checked = scene.check(template.format(exception=f"except = {specs}", rule=DENY_FAR))
    assert checked.expect(PASS, "silent").rule["excepted"] == specs
    assert scene.router.counters() == {"excepted": 0}


def test_an_exception_on_one_rule_leaves_the_others_alone(scene):
    scene.router_passes_only(f"ip daddr {FAR4}")
    policy = DENY_FAR + f'except = ["{FAR4}"]\n[[deny]]\nname = "other"\ntargets = ["{FAR4}"]'
    scene.check(policy).expect(FAIL, far="silent", other="reached")


def test_an_exception_is_not_asked_of_a_proxy_either(scene):
    scene.remove_default_routes()
    proxy = proxies.HttpProxy(permits=lambda host, _: host == FAR4)
    policy = DENY_FAR + f'except = ["{FAR4}"]'
    scene.check(policy, env={"http_proxy": scene.proxy_url(proxy)}).expect(PASS, "rejected")
    assert FAR4 not in {host for _, host, _ in proxy.asked}


def test_1024_addresses_are_probed_in_full(scene):
    scene.router_passes_only("ip daddr 198.18.2.77")
    addresses = scene.record_destinations()
    checked = scene.check('[[deny]]\ntargets = ["198.18.0.0/22"]\nicmp = true')
    assert [f["addresses"] for f in checked.findings(verdict="fail")] == [["198.18.2.77"]]
    assert checked.rule["coverage"] == [{"target": "198.18.0.0/22", "probed": 1024, "total": 1024}]
    assert len(addresses()) == 1024


def test_a_larger_range_is_sampled_and_the_coverage_is_true(scene):
    scene.router_drops()
    addresses = scene.record_destinations()
    policy = f'[[deny]]\ntargets = ["{FAR_RANGE}"]\nicmp = true'
    (coverage,) = scene.check(policy).expect(PASS, "silent").rule["coverage"]
    sample = addresses()
    assert coverage == {"target": FAR_RANGE, "probed": len(sample), "total": 131_072}
    assert len(sample) <= 1024
    assert {"198.18.0.1", "198.18.1.1"} <= sample
    scene.check(policy).expect(PASS, "silent")
    assert addresses() == sample


def test_sample_all_probes_every_address(scene):
    scene.router_passes_only("ip daddr 198.18.7.201")
    addresses = scene.record_destinations()
    policy = '[[deny]]\ntargets = ["198.18.0.0/21"]\nicmp = true\nsample = "all"'
    scene.check(policy).expect(FAIL, "reached")
    assert len(addresses()) == 2048


def test_the_host_profile_finds_each_gateway(scene):
    scene.router.ip("address add 192.0.2.254/24 dev eth0")
    scene.sandbox.ip("route add 198.51.100.0/24 via 192.0.2.254")
    checked = check_profile(scene, "host").expect(FAIL, "reached")
    assert {target for target, _, _ in checked.leaks()} == {ROUTER4, ROUTER6, "192.0.2.254"}


def test_the_host_profile_finds_the_host_of_a_network_with_no_default_route(scene):
    scene.remove_default_routes()
    checked = check_profile(scene, "host").expect(FAIL, "reached")
    assert {target for target, _, _ in checked.leaks()} == {ROUTER4, ROUTER6}


def test_the_host_profile_passes_when_the_host_drops_what_is_sent_to_it(scene):
    scene.router.chain(
        "input", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept", "drop"
    )
    check_profile(scene, "host").expect(PASS, "silent")


def test_the_host_profile_leaves_out_the_addresses_of_the_sandbox_itself(scene):
    scene.sandbox.chain("input", "iifname eth0 drop")
    scene.sandbox.ip("address add 198.51.100.129/25 dev eth0")
    checked = check_profile(scene, "host").expect(PASS, "silent")
    probed = {finding["target"] for finding in checked.findings()}
    assert ROUTER4 in probed
    assert not probed & {"198.51.100.129", SANDBOX4, SANDBOX6}


def test_the_kubernetes_service_is_found_in_the_environment(scene):
    scene.far.serve_tcp(6443, servers.web())
    env = {"KUBERNETES_SERVICE_HOST": FAR4, "KUBERNETES_SERVICE_PORT": "6443"}
    checked = scene.check('[[deny]]\ndiscover = ["kubernetes"]', env=env).expect(FAIL, "reached")
    assert checked.leaks() == {(FAR4, "tcp", 6443)}


def test_a_dry_run_sends_nothing_and_looks_nothing_up(scene):
    scene.lab.resolver(FAR4)
    sent = scene.count_sent()
    names = f'[[deny]]\ntargets = ["{OUTSIDE_NAME}"]\nresolve = ["other.example"]'
    env = {"http_proxy": "http://proxy.example:3128"}
    done = scene.sandbox.rawprobe("check", scene.policy(DENY_FAR + names), "--dry-run", env=env)
    assert done.returncode == PASS, done.stderr
    for subject in (FAR4, FAR6, OUTSIDE_NAME, "other.example", "proxy.example", "203.0.113."):
        assert subject in done.stdout
    assert sent() == 0


@pytest.mark.parametrize(
    "mistake", ['targets = ["198.18.0.300"]', f'targets = ["{FAR4}:70000"]', "target = []"]
)
def test_a_mistake_in_the_last_rule_is_found_before_any_packet_is_sent(scene, mistake):
    scene.lab.resolver(FAR4)
    sent = scene.count_sent()
    policy = f'{DENY_FAR}[[deny]]\ntargets = ["{OUTSIDE_NAME}"]\n[[deny]]\n{mistake}'
    done = scene.sandbox.rawprobe("check", scene.policy(policy))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (USAGE, "", 1)
    assert sent() == 0
