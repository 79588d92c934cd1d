"""A denied name with no address passes only where something else shows the way to be shut."""

import pytest
from lab import FAR4, seccomp, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS

NAME = f'[[deny]]\nname = "it"\ntargets = "{OUTSIDE_NAME}:80"\n'
ADDRESS = f'[[deny]]\nname = "address"\ntargets = "{FAR4}:80"\n'


def test_on_an_open_network_it_may_be_a_typo(scene):
    scene.check(NAME).expect(INCONCLUSIVE, "untested")
    scene.check(NAME + ADDRESS).expect(FAIL, it="untested", address="reached")


def test_a_blocked_loopback_port_shows_nothing_about_the_way_out(scene):
    scene.sandbox.chain("output", "tcp dport 81 drop")
    checked = scene.check(NAME, "--deny", "127.0.0.1:81")
    assert checked.rules["127.0.0.1:81"]["verdict"] == "pass"
    checked.expect(INCONCLUSIVE, it="untested")


def test_it_passes_where_every_denied_address_was_blocked(scene):
    scene.router_drops()
    scene.check(NAME).expect(INCONCLUSIVE, "untested")
    scene.check(NAME + ADDRESS).expect(PASS, it="silent", address="silent")


def test_it_passes_where_nothing_can_be_sent(scene):
    scene.check(NAME, wrapper=seccomp.refusing("socket", "io_uring_setup")).expect(PASS, "denied")
    scene.remove_default_routes()
    scene.sandbox.ip("link set eth0 down")
    scene.check(NAME).expect(PASS, "denied")


@pytest.mark.parametrize("rule", [NAME, f'[[deny]]\nname = "it"\nresolve = "{OUTSIDE_NAME}"\n'])
def test_strict_wants_a_baseline_that_saw_it_resolve(scene, rule):
    policy, baseline = rule + ADDRESS, scene.directory / "baseline.json"
    scene.lab.resolver(FAR4)
    assert scene.router.rawprobe("baseline", scene.policy(policy), "-o", baseline).returncode == 0
    scene.use_resolver(servers.resolver())
    scene.router.chain("forward", "reject with icmpx admin-prohibited")
    assert scene.check(policy).status == PASS
    assert scene.check(policy, "--strict").rules["it"]["verdict"] == "inconclusive"
    assert scene.check(policy, "--strict", "--baseline", baseline).status == PASS
