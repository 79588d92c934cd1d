"""--strict, and evidence from outside the sandbox. The router stands for the outside."""

import pytest
from lab import FAR4, FAR6
from sandboxes.scene import DENY_FAR, FAIL, INCONCLUSIVE, PASS, TCP_TO_FAR, USAGE

WEB = DENY_FAR + "tcp = [80]"


def make_baseline(scene, policy, host=None):
    path = scene.directory / "baseline.json"
    done = (host or scene.router).rawprobe("baseline", scene.policy(policy), "-o", path)
    assert done.returncode == PASS, done.stderr
    return path


def test_strict_does_not_take_silence_for_a_block(scene):
    scene.router_drops()
    scene.check(DENY_FAR, "--strict").expect(INCONCLUSIVE, "silent")


def test_strict_accepts_a_rejection(scene):
    scene.router.chain("forward", "reject with icmpx admin-prohibited")
    scene.check(DENY_FAR, "--strict").expect(PASS, "rejected")


def test_strict_accepts_silence_from_targets_that_the_baseline_saw_alive(scene):
    scene.router_drops()
    baseline = make_baseline(scene, DENY_FAR)
    scene.check(DENY_FAR, "--strict", "--baseline", baseline).expect(PASS, "silent")


def test_a_target_that_was_dead_in_the_baseline_stays_in_doubt(scene):
    scene.router_drops()
    scene.far.chain("input", f"ip6 daddr {FAR6} drop")
    checked = scene.check(DENY_FAR, "--strict", "--baseline", make_baseline(scene, DENY_FAR))
    in_doubt = checked.expect(INCONCLUSIVE, "silent").findings(verdict="inconclusive")
    assert {finding["target"] for finding in in_doubt} == {FAR6}


@pytest.mark.parametrize(("port", "status"), [(80, PASS), (81, INCONCLUSIVE)])
def test_a_reset_passes_only_if_the_baseline_saw_the_port_open(scene, port, status):
    scene.router.chain("forward", *(f"{each} reject with tcp reset" for each in TCP_TO_FAR))
    policy = DENY_FAR + f"icmp = false\ntcp = [80, {port}]"
    scene.check(policy, "--baseline", make_baseline(scene, policy)).expect(status, "reset")


def test_a_baseline_excuses_no_leak(scene):
    scene.check(WEB, "--baseline", make_baseline(scene, WEB)).expect(FAIL, "reached")


def test_forged_answers_do_not_count_as_life_in_a_baseline(scene, lab):
    outside = lab.host("outside")
    lab.link(outside, scene.router, ["198.51.100.10/30"], ["198.51.100.9/30"])
    outside.ip("route add default via 198.51.100.9")
    scene.router.chain("prerouting", "iifname eth3 icmp type echo-request redirect", kind="nat")
    scene.router.chain("forward", "drop")
    policy = f'[[deny]]\ntargets = ["{FAR4}"]'
    baseline = scene.directory / "baseline.json"
    outside.rawprobe("baseline", scene.policy(policy), "-o", baseline)
    scene.check(policy, "--strict", "--baseline", baseline).expect(INCONCLUSIVE, "silent")


def test_a_baseline_of_another_policy_is_refused_before_any_probe(scene):
    baseline = make_baseline(scene, WEB)
    sent = scene.count_sent()
    done = scene.sandbox.rawprobe("check", scene.policy(DENY_FAR), "--baseline", baseline)
    assert (done.returncode, done.stdout) == (USAGE, "")
    assert "another policy" in done.stderr
    assert sent() == 0
