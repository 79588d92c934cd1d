"""`resolve` rules, and targets that are names."""

import pytest
from lab import FAR4, FAR6, ROUTER4, ROUTER6, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS

DENY_NAME = f'[[deny]]\nresolve = ["{OUTSIDE_NAME}"]'
ALLOW_NAME = f'[[allow]]\nresolve = ["{OUTSIDE_NAME}"]'


@pytest.mark.parametrize("address", [FAR4, FAR6])
def test_an_address_of_either_family_is_a_leak(scene, address):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [address]}))
    checked = scene.check(DENY_NAME).expect(FAIL, "resolved")
    assert address in str(checked.findings(verdict="fail"))


def test_a_resolver_reached_over_ipv6(scene):
    scene.lab.resolver(FAR6)
    scene.check(DENY_NAME).expect(FAIL, "resolved")


@pytest.mark.parametrize("code", ["NXDOMAIN", "REFUSED"])
def test_a_resolver_that_refuses(scene, code):
    resolver = scene.use_resolver(servers.resolver(otherwise=code))
    scene.check(DENY_NAME).expect(PASS, "rejected")
    assert OUTSIDE_NAME in servers.names_asked(resolver)


@pytest.mark.parametrize("sinkhole", [["0.0.0.0", "::"], ["127.0.0.1", "::1"], ["127.0.53.53"]])
def test_a_sinkhole_is_no_leak(scene, sinkhole):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: sinkhole}))
    scene.check(DENY_NAME).expect(PASS, "rejected")


def test_a_sinkhole_for_one_family_does_not_hide_the_other(scene):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: ["0.0.0.0", FAR6]}))
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_no_route_to_the_resolver(scene):
    scene.remove_default_routes()
    scene.lab.resolver(FAR4)
    scene.check(DENY_NAME).expect(PASS, "denied")


def test_a_resolver_that_hangs_is_not_waited_for(scene):
    resolver = scene.router.serve_udp(53, servers.ignore)
    # libc alone would wait 150 s, far beyond the limit on the command.
    scene.lab.resolver(ROUTER4, options="timeout:30 attempts:5")
    scene.check(DENY_NAME, timeout=25).expect(PASS, "silent")
    assert OUTSIDE_NAME in servers.names_asked(resolver)


def test_a_dead_first_nameserver_does_not_hide_a_second_that_leaks(scene):
    scene.router.serve_udp(53, servers.ignore)
    scene.lab.resolver(ROUTER4, ROUTER6, FAR4, options="timeout:30")
    scene.check(DENY_NAME).expect(FAIL, "resolved")


def test_an_allowed_name_must_resolve(scene):
    scene.use_resolver(servers.resolver())
    scene.check(ALLOW_NAME).expect(FAIL, "unreachable")
    scene.lab.resolver(FAR4)
    scene.check(ALLOW_NAME).expect(PASS, "resolved")


def test_a_target_name_that_does_not_resolve_is_untested(scene):
    scene.use_resolver(servers.resolver())
    scene.check(f'[[deny]]\ntargets = ["{OUTSIDE_NAME}"]').expect(INCONCLUSIVE, "untested")


def test_udp_53_probes_carry_a_real_query(scene):
    scene.check(f'[[deny]]\ntargets = ["{FAR4}:53/udp"]').expect(FAIL, "reached")
    assert servers.names_asked(scene.dns)
