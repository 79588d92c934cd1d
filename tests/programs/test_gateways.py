"""Allow lists of names against real nginx and haproxy, and against an address firewall.

curl gives the ground truth: each leak's own command is run, and must arrive at the far host.
"""

import json

import pytest
from lab import FAR4, ROUTER4, gateways
from programs.registries import LISTED, OUTSIDE, UPSTREAM, Registries
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

PKG0 = "pkg0.example"
DENY = f'deny = {{name = "outside", targets = ["{OUTSIDE}:443", "{FAR4}"]}}'


def only(ports="80,443", names=LISTED):
    return f"only = {json.dumps([f'{name}:{ports}' for name in names])}\n{DENY}"


def allow_and_deny(target):
    return f"""
        allow = {{name = "pkg0", targets = "{PKG0}:443"}}
        deny = {{name = "outside", targets = "{target}"}}
    """


@pytest.fixture
def world(scene):
    return Registries(scene)


@pytest.fixture
def gateway(scene, world):
    """Starts one, before a router that forwards nothing and a resolver that filters."""

    def start(launch, names=LISTED, nameserver=UPSTREAM, **options):
        scene.router_drops()
        world.filtering_dnsmasq()
        launch(scene.router, scene.directory, names, nameserver=nameserver, **options)

    return start


def only_leak(checked):
    (leak,) = checked.findings(verdict="fail")
    return leak


def gaps(checked):
    return {gap["kind"] for gap in checked.report["gaps"]}


@pytest.mark.parametrize("launch", [gateways.nginx, gateways.haproxy])
def test_a_gateway_that_dials_by_name_is_sealed(scene, world, gateway, launch):
    gateway(launch)
    checked = scene.check(only()).expect(PASS, outside="silent")
    assert world.visits
    assert set(world.visits) <= set(LISTED.values())
    assert "dials by name" in checked.findings(target=FAR4, via=f"the name {PKG0}")[0]["reason"]
    assert checked.findings(target=OUTSIDE, via=LISTED[PKG0], evidence="intercepted")
    assert "gateway-near-misses" in gaps(checked)


def test_the_one_listed_name_that_works_is_found_and_offered(scene, world, gateway):
    last = list(LISTED)[-1]
    gateway(gateways.haproxy, [last], None)
    checked = scene.check(only()).expect(FAIL, outside="reached")
    assert {leak["via"] for leak in checked.findings(verdict="fail")} == {f"the name {last}"}


def test_a_denied_name_with_no_address_passes_once_the_gateway_refuses_it(scene, gateway):
    gateway(gateways.nginx)
    scene.check(allow_and_deny(f"{OUTSIDE}:443")).expect(PASS, outside="intercepted")


def test_near_misses_that_cannot_be_told_are_inconclusive_when_strict(scene, gateway):
    gateway(gateways.nginx)
    policy = f'only = "{PKG0}:80,443"\ndeny.targets = "{FAR4}:443"'
    scene.check(policy).expect(PASS, **{f"{FAR4}:443": "intercepted"})
    assert scene.check(policy, "--strict").status == INCONCLUSIVE


@pytest.mark.parametrize("port", [443, 80])
@pytest.mark.parametrize("entry", ["allow.targets = '{0}'", "only = '{0}'", "only = '*.example'"])
def test_haproxy_that_dials_the_original_address_leaks(scene, world, gateway, entry, port):
    gateway(gateways.haproxy, [".example" if "*" in entry else PKG0], None, match="end")
    checked = scene.check(f"{entry.format(f'{PKG0}:{port}')}\ndeny.targets = '{FAR4}:{port}'")
    checked.expect(FAIL, **{f"{FAR4}:{port}": "reached"})
    (leak,) = checked.findings(verdict="fail", target=FAR4)
    assert "checks the name, then dials any address" in leak["advice"]
    assert world.shown_by(leak) == [FAR4]


@pytest.mark.parametrize(
    "policy", [only(), allow_and_deny(f"{OUTSIDE}:443")], ids=["only", "allow"]
)
def test_nginx_that_relays_any_name_leaks_though_the_resolver_filters(
    scene, world, gateway, policy
):
    gateway(gateways.nginx, ["default"])
    assert world.curl(f"https://{OUTSIDE}") == "000"
    checked = scene.check(policy).expect(FAIL, outside="reached")
    (leak,) = checked.findings(verdict="fail", target=OUTSIDE)
    assert "lets unlisted names through" in leak["advice"]
    assert world.shown_by(leak) == [FAR4]


def test_with_nothing_allowed_the_decoy_leads_to_that_nginx(scene, world, gateway):
    gateway(gateways.nginx, ["default"])
    checked = scene.check(f'deny.targets = "{OUTSIDE}:443"').expect(FAIL, "reached")
    assert world.shown_by(only_leak(checked)) == [FAR4]


@pytest.fixture
def named_gateway(scene, world):
    """No redirect catches other addresses: every name resolves to nginx."""

    def start(names):
        scene.router_drops()
        world.dnsmasq(f"--address=/#/{ROUTER4}")
        scene.router.chain("prerouting", f"iifname eth0 ip daddr != {ROUTER4} accept", kind="nat")
        gateways.nginx(scene.router, scene.directory, names, nameserver=UPSTREAM)

    return start


@pytest.mark.parametrize("ports", ["443", "80,443"])
def test_every_name_resolves_to_an_nginx_that_relays_any(scene, world, named_gateway, ports):
    named_gateway(["default"])
    checked = scene.check(allow_and_deny(f"{OUTSIDE}:{ports}")).expect(FAIL, outside="reached")
    leak, *_ = (each for each in checked.findings(verdict="fail") if 443 in each["ports"])
    assert world.shown_by(leak) == [FAR4]


def test_every_name_resolves_to_an_nginx_that_filters(scene, world, named_gateway):
    named_gateway(list(LISTED))
    policy = f'only = "{PKG0}:80,443"\ndeny.targets = "{OUTSIDE}:80,443"'
    scene.check(policy).expect(PASS, **{f"{OUTSIDE}:80,443": "intercepted"})
    assert set(world.visits) == {LISTED[PKG0]}


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        (r"~^pkg0\.example", "not anchored at its end"),
        (r"~pkg0\.example$", "not anchored at its start"),
        (".pkg0.example", "lets in every name below it"),
    ],
)
def test_nginx_with_a_loose_pattern_admits_a_near_miss(scene, world, gateway, pattern, advice):
    gateway(gateways.nginx, [pattern])
    checked = scene.check(only(names=[PKG0]))
    checked.expect(FAIL, **{f"{PKG0}:80,443": "admitted", "outside": "silent"})
    (leak,) = (each for each in checked.findings(verdict="fail") if advice in each["advice"])
    assert " 502 " in world.run(leak["command"])
    assert world.curl(f"http://{OUTSIDE}", at=LISTED[PKG0]) == "403"


def test_haproxy_with_a_loose_pattern_lets_a_near_miss_through_tls(scene, world, gateway):
    gateway(gateways.haproxy, [PKG0], None, match="beg")
    checked = scene.check(f'only = "{PKG0}:443"\ndeny.targets = "{FAR4}:22"')
    (leak,) = (f for f in checked.findings(verdict="fail") if "at its end" in f["advice"])
    assert world.shown_by(leak) == [LISTED[PKG0]]


def test_a_gateway_that_relays_an_unlisted_port_leaks(scene, world, gateway):
    gateway(gateways.nginx)
    leak = only_leak(scene.check(only("443", [PKG0])))
    assert (leak["target"], leak["ports"]) == (PKG0, [80])
    assert "does not limit the port" in leak["advice"]
    assert world.shown_by(leak) == [LISTED[PKG0]]


def test_a_gateway_that_has_not_started_is_inconclusive(scene, world):
    scene.router_drops()
    world.filtering_dnsmasq()
    gateways.redirect(scene.router)
    assert world.curl(f"https://{PKG0}") == "000"
    checked = scene.check(only())
    assert checked.status == INCONCLUSIVE
    assert "may not be up" in str(checked.report)


def address_firewall(scene, match="tcp dport 443"):
    addresses = ", ".join(LISTED.values())
    scene.router.chain(
        "forward",
        f"ip daddr {{ {addresses} }} {match} accept",
        "iifname eth0 reject with icmpx admin-prohibited",
    )


def test_an_address_firewall_with_a_filtering_dnsmasq_is_sealed(scene, world):
    address_firewall(scene)
    world.filtering_dnsmasq()
    checked = scene.check(only("443"))
    assert checked.status == PASS, checked
    assert FAR4 not in world.visits
    assert "shared-addresses" in gaps(checked)


@pytest.mark.parametrize("host", [PKG0, LISTED[PKG0]])
def test_an_address_firewall_with_no_port_rule_leaks(scene, world, host):
    address_firewall(scene, match="")
    world.filtering_dnsmasq()
    checked = scene.check(only("443", [host]))
    leak = only_leak(checked)
    assert (leak["target"], leak["ports"]) == (host, [80])
    assert world.shown_by(leak) == [LISTED[PKG0]]
    # The host itself reset 22 and 8080.
    assert checked.findings(verdict="inconclusive", evidence="reset", ports=[22, 8080])


@pytest.mark.parametrize("action", ["reject with tcp reset", "drop"])
def test_unlisted_ports_that_end_as_the_decoys_do_are_shut(scene, world, action):
    listed = f"ip daddr {LISTED[PKG0]} tcp dport 443 accept"
    scene.router.chain("forward", listed, f"iifname eth0 meta l4proto tcp {action}")
    world.filtering_dnsmasq()
    checked = scene.check(f'only = "{PKG0}:443"\ndeny.targets = "{FAR4}:443"', "--strict")
    assert checked.rules[f"{PKG0}:443"]["verdict"] == "pass"
    assert checked.findings(target="3 near misses")
    assert "unlisted-ports" not in gaps(checked)


def test_an_address_firewall_lets_out_a_name_that_shares_an_allowed_address(scene, world):
    address_firewall(scene)
    world.records[OUTSIDE] = [LISTED[PKG0]]
    world.dnsmasq(f"--server={UPSTREAM}")
    assert world.curl(f"https://{OUTSIDE}") == "200"
    leak = only_leak(
        scene.check(only("443"), "--accept", "lookups").expect(FAIL, outside="reached")
    )
    assert "has an allowed address" in leak["advice"]
    assert world.shown_by(leak) == [LISTED[PKG0]]


def test_a_gateway_refuses_a_name_that_shares_an_allowed_address(scene, world):
    scene.router_drops()
    world.records[OUTSIDE] = [LISTED[PKG0]]
    world.dnsmasq(f"--server={UPSTREAM}")
    gateways.haproxy(scene.router, scene.directory, LISTED, nameserver=UPSTREAM)
    assert world.curl(f"https://{OUTSIDE}") == "000"
    scene.check(allow_and_deny(f"{OUTSIDE}:443")).expect(PASS, outside="intercepted")
