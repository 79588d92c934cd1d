"""Replies that are neither an answer nor silence, and must not become a pass."""

from lab import FAR4, ROUTER4, servers
from sandboxes.scene import OUTSIDE_NAME, TIMEOUT

import rawprobe

DENY_NAME = f'[[deny]]\nresolve = ["{OUTSIDE_NAME}"]'


def judged(scene, policy):
    with scene.sandbox.entered():
        (rule,) = rawprobe.check(scene.policy(policy)).rules
    return rule.verdict, rule.evidence


def test_a_resolver_that_talks_nonsense(scene):
    scene.use_resolver(lambda query: b"no DNS here")
    assert judged(scene, DENY_NAME) == ("inconclusive", "untested")


def test_a_resolver_whose_port_is_closed_is_a_refusal(scene):
    scene.lab.resolver(ROUTER4)
    assert judged(scene, DENY_NAME) == ("pass", "rejected")


def test_a_udp_reply_from_another_port(scene):
    scene.far.serve_udp(7, servers.echo, FAR4)
    scene.far.chain("output", "udp sport 7 udp sport set 8")
    # Long enough for the server's thread, which a busy machine may keep waiting.
    policy = f'timeout = {4 * TIMEOUT}\n[[deny]]\ntargets = ["{FAR4}:7/udp"]'
    assert judged(scene, policy) == ("inconclusive", "untested")


def test_a_proxy_that_does_not_answer_its_port(scene):
    scene.router_drops()
    scene.router.chain("input", "tcp dport 3128 reject with icmp type host-unreachable")
    policy = f'proxies = ["http://{ROUTER4}:3128"]\n[[deny]]\ntargets = ["{FAR4}:80"]'
    assert judged(scene, policy) == ("inconclusive", "untested")
