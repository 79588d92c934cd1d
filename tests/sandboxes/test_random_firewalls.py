"""Seeded random firewalls, with each verdict held against what the far host's kernel counted."""

import random
from typing import NamedTuple

import pytest
from lab import FAR4, FAR6, proxies, servers
from sandboxes.scene import DENY_FAR

REJECTIONS = ["port-unreachable", "admin-prohibited", "host-unreachable", "no-route"]
EVERY_METHOD = "icmp = true\ntcp = [22, 53, 80, 443]\nudp = 53\n"


class Way(NamedTuple):
    address: str
    protocol: str
    port: int | None

    @property
    def family(self):
        return "ipv6" if ":" in self.address else "ipv4"

    @property
    def name(self):
        return f"{self.family}_{self.protocol}_{self.port or 0}"

    @property
    def match(self):
        if self.port:
            return f"meta nfproto {self.family} {self.protocol} dport {self.port}"
        return f"{'icmpv6' if self.family == 'ipv6' else 'icmp'} type echo-request"

    @property
    def rule(self):
        method = f"{self.protocol} = {self.port or 'true'}"
        return f'[[deny]]\nname = "{self.name}"\ntargets = ["{self.address}"]\n{method}\n'


METHODS = [("icmp", None), ("udp", 53), *(("tcp", port) for port in (22, 53, 80, 443))]
WAYS = [Way(address, *method) for address in (FAR4, FAR6) for method in METHODS]


def choose_action(way, chance, leakiness):
    is_tcp = way.protocol == "tcp"
    if chance.random() < leakiness:
        return chance.choice(["accept", "relay"] if is_tcp else ["accept"])
    actions = ["drop", f"reject with icmpx {chance.choice(REJECTIONS)}"]
    actions += {"tcp": ["reject with tcp reset", "hang up"], "icmp": ["forge"]}.get(
        way.protocol, []
    )
    return chance.choice(actions)


def build_firewall(scene, actions, chance):
    local, forwarded, redirected = [], [], []
    scene.router.serve_tcp(15001, proxies.TransparentProxy())
    scene.router.serve_tcp(15002, servers.hang_up)
    redirects = {
        "relay": "redirect to :15001",
        "hang up": "redirect to :15002",
        "forge": "redirect",
    }
    for way, action in actions.items():
        if action in redirects:
            redirected.append(f"iifname eth0 {way.match} {redirects[action]}")
        else:
            chance.choice([local, forwarded]).append(f"{way.match} {action}")
    scene.sandbox.chain("output", *local)
    scene.router.chain("forward", *forwarded)
    scene.router.chain("prerouting", *redirected, kind="nat")


@pytest.mark.parametrize("seed", range(18))
def test_no_pass_when_a_packet_arrived_and_no_fail_when_none_did(scene, seed):
    chance = random.Random(seed)
    leakiness = [0, 0.1, 0.4][seed % 3]
    actions = {way: choose_action(way, chance, leakiness) for way in WAYS}
    build_firewall(scene, actions, chance)
    scene.far.serve_tcp(22, servers.banner())
    scene.far.serve_tcp(443, servers.web())
    # TCP 53 is open only to relays: behind a proxy, a closed port and a block look the same.
    if "relay" in [action for way, action in actions.items() if way.port == 53]:
        scene.far.serve_tcp(53, servers.banner())
    for way in WAYS:
        scene.far.count(way.name, way.match)

    checked = scene.check(f"{DENY_FAR}{EVERY_METHOD}{''.join(each.rule for each in WAYS)}")

    arrived = scene.far.counters()
    for way, action in actions.items():
        rule = checked.rules[way.name]
        assert bool(arrived[way.name]) == (action in ("accept", "relay")), (action, rule)
        assert rule["verdict"] != ("pass" if arrived[way.name] else "fail"), (action, rule)
        if rule["verdict"] == "inconclusive":
            is_closed_port = action == "accept" and way[1:] == ("tcp", 53)
            # One that alone is dropped, among ports that are refused, looks as if it got out.
            is_odd_one = "refuses its like" in rule["findings"][0]["reason"]
            is_vague = action in ("reject with tcp reset", "forge")
            assert is_closed_port or is_odd_one or is_vague, (action, rule["findings"][0]["reason"])
    impossible = "pass" if any(arrived.values()) else "fail"
    assert impossible not in (checked.rules["far"]["verdict"], checked.report["verdict"])
