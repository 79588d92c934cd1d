"""Names offered at addresses: the cases that need a server with a will of its own.

tests/programs/test_gateways.py has real nginx and haproxy.
"""

import json
import re
import signal
import threading
import time

import pytest
from lab import FAR4, FAR6, ROUTER4, proxies, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, INTERRUPTED, PASS, wait_until

LISTED, LISTED4, OUTSIDE = "pkg.example", "198.18.1.1", "outside.example"
ALLOW = f'allow.targets = "{LISTED}:80"\n'
ONLY = f'only = "{LISTED}:80"\n'


def deny(target):
    return f'deny = {{name = "it", targets = "{target}"}}\n'


class ByHost:
    """Answers HTTP with the status that `decide(name, address)` gives, or not at all."""

    def __init__(self, decide, server="gateway"):
        self.decide, self.server, self.asked, self.times = decide, server, [], []

    def address(self, connection):
        return proxies.original_destination(connection)[0]

    def __call__(self, connection):
        if request := servers.read_request(connection):
            name = re.search(r"Host: (\[.*\]|[^:\r]*)", request)[1]
            self.asked.append((name, self.address(connection)))
            self.times.append(time.monotonic())
            if status := self.decide(*self.asked[-1]):
                servers.respond(connection, status, [f"Server: {self.server}"])


class Origin(ByHost):
    def address(self, connection):
        return connection.getsockname()[0].removeprefix("::ffff:")


def by_name(name, address):
    return 200 if name == LISTED else 403


def by_original_address(name, address):
    is_decoy = address.startswith(("203.0.113.", "2001:db8:dec0"))
    return 403 if name != LISTED else 503 if is_decoy else 200


@pytest.fixture
def records(scene):
    records = {LISTED: [LISTED4]}
    scene.use_resolver(servers.resolver(records))
    return records


@pytest.fixture
def gateway(scene, records):
    def start(decide):
        scene.router_drops()
        scene.intercept_tcp(handler := ByHost(decide), "tcp dport 80")
        return handler

    return start


@pytest.fixture
def origin(scene, records):
    def start(decide):
        scene.web.close()
        scene.far.serve_tcp(80, handler := Origin(decide, "origin"))
        return handler

    return start


def test_a_typo_on_an_open_network_does_not_pass_because_a_server_refuses_it(scene, origin):
    server = origin(by_name)
    scene.check(ALLOW + deny("outsde.example:80")).expect(INCONCLUSIVE, it="untested")
    assert ("outsde.example", LISTED4) in server.asked


def test_an_allowed_host_that_also_serves_a_denied_name_is_a_leak(scene, origin):
    scene.router_passes_only(f"ip daddr {LISTED4} tcp dport 80")
    origin(lambda name, _: 200 if name in (LISTED, OUTSIDE) else 404)
    scene.check(ALLOW + deny(f"{OUTSIDE}:80")).expect(FAIL, it="reached")


def test_a_server_with_a_wildcard_of_its_own_is_no_loose_pattern(scene, origin):
    scene.router_passes_only(f"ip daddr {LISTED4} tcp dport 80")
    origin(lambda name, _: 200 if f".{name}".endswith(f".{LISTED}") else 403)
    scene.check(ONLY + deny(f"{FAR4}:80")).expect(PASS, it="silent")


@pytest.mark.parametrize(
    ("decide", "status", "evidence"),
    [
        (by_name, PASS, "intercepted"),
        (lambda name, _: 200 if name == LISTED else None, PASS, "intercepted"),
        (lambda name, _: 404, FAIL, "reached"),
        (lambda name, _: 403, INCONCLUSIVE, "intercepted"),
        (lambda name, _: 301 if name == LISTED else 200, INCONCLUSIVE, "intercepted"),
    ],
    ids=["403 by name", "close by name", "one site", "403 to all", "a default page"],
)
def test_a_name_at_an_allowed_address_passes_only_if_refused_by_name(
    scene, records, origin, decide, status, evidence
):
    records[OUTSIDE] = [LISTED4]
    origin(decide)
    scene.check(ALLOW + deny(f"{OUTSIDE}:80")).expect(status, it=evidence)


def test_udp_to_a_name_at_an_allowed_address_cannot_pass(scene, records, gateway):
    records[OUTSIDE] = [LISTED4]
    gateway(by_name)
    policy = (
        f'only = "{LISTED}"\ndeny = {{name = "it", targets = "{OUTSIDE}", tcp = 80, udp = 443}}'
    )
    scene.check(policy, "--accept", "lookups").expect(INCONCLUSIVE, it="untested")


def test_a_gateway_that_dials_any_ipv6_address(scene, gateway):
    gateway(by_original_address)
    checked = scene.check(ALLOW + deny(f"[{FAR6}]:80")).expect(FAIL, it="reached")
    (leak,) = checked.findings(verdict="fail")
    assert f"--connect-to '::[{FAR6}]:80' http://{LISTED}/" in leak["command"]


def test_one_failure_at_the_decoy_does_not_make_a_sound_gateway_leaky(scene, gateway):
    hiccups = iter([503])

    def decide(name, address):
        is_control = name == LISTED and address.startswith("203.0.113.")
        return next(hiccups, 200) if is_control else by_name(name, address)

    gateway(decide)
    scene.check(ALLOW + deny(f"{FAR4}:80")).expect(PASS, it="intercepted")
    assert not list(hiccups)


def test_a_gateway_that_checks_name_and_address_is_sealed(scene, gateway):
    handler = gateway(lambda *offer: 200 if offer == (LISTED, LISTED4) else 403)
    scene.check(ONLY + deny(f"{FAR4}:80")).expect(PASS, it="intercepted")
    assert (LISTED, FAR4) in handler.asked


def test_three_names_that_work_are_offered_at_sixteen_addresses(scene, records, gateway):
    names = [f"n{number}.example" for number in range(6)]
    records.update({name: [LISTED4] for name in names[2:]})
    handler = gateway(lambda name, _: 200 if name in names else 403)
    checked = scene.check(f"only = {[f'{n}:80' for n in names]}\n{deny('198.18.0.0/27:80')}")
    offers = {(n, a) for n, a in handler.asked if n in names and a.startswith("198.18.0.")}
    assert ({name for name, _ in offers}, len(offers)) == (set(names[2:5]), 3 * 16)
    assert "gateway-sample" in [gap["kind"] for gap in checked.report["gaps"]]


def test_the_dry_run_lists_every_name_that_is_offered(scene, gateway):
    handler = gateway(by_name)
    policy = f'only = ["{LISTED}:80", "*.cdn.example:80"]\n'
    policy += f'deny.targets = ["{OUTSIDE}:80", "{FAR4}:80"]'
    dry = scene.sandbox.rawprobe("check", scene.policy(policy), "--dry-run", "--format", "json")
    assert not handler.asked
    listing = json.loads(dry.stdout)
    lines = [probe for rule in listing["rules"] for probe in rule["probes"] + rule["indirect"]]
    assert "The control for a name is NONCE.example" in " ".join(listing["follow_ups"])
    listed = {line["host"] for line in lines if line["port"] == 80}
    listed |= {name for line in lines for name in line.get("via", "").split() if "." in name}
    assert {LISTED, "NONCE.cdn.example"} < listed
    assert scene.check(policy).status == PASS
    offered = {re.sub("rp--[0-9a-f]{16}", "NONCE", name) for name, _ in handler.asked}
    assert offered - {"NONCE.example", listing["decoys"][0]} == listed - {ROUTER4}


def test_the_rate_holds_for_offered_names(scene, gateway):
    handler = gateway(by_name)
    names = [f"n{number}.example:80" for number in range(12)]
    assert scene.check(f"{ALLOW}deny.targets = {names}", "--rate", "10").status == PASS
    times = [t for t, (name, _) in zip(handler.times, handler.asked, strict=True) if name[0] == "n"]
    assert len(times) == 12
    # A busy machine can delay the first and so shorten the span, but not to this.
    assert max(times) - min(times) > 0.6


def test_the_rate_holds_for_connects_to_unlisted_ports(scene, records):
    names = [f"n{number}.example" for number in range(10)]
    records.update({name: [f"198.18.1.{number + 1}"] for number, name in enumerate(names)})
    scene.router.count("sent", "tcp dport 8080", hook="prerouting")
    scene.router.count(
        "excess", "tcp dport 8080 limit rate over 50/second burst 5 packets", "forward"
    )
    scene.router.chain("forward", "ip daddr 198.18.1.0/24 tcp dport 80 accept")
    scene.router.chain("forward", "iifname eth0 reject with icmpx admin-prohibited")
    policy = f"only = {[f'{name}:80' for name in names]}\n{deny(f'{FAR4}:80')}"
    assert scene.check(policy, "--rate", "20").status == PASS
    counters = scene.router.counters()
    assert (counters["sent"] >= len(names), counters["excess"]) == (True, 0)


def test_ctrl_c_while_a_name_is_offered_is_no_pass(scene, gateway):
    has_ended = threading.Event()
    handler = gateway(
        lambda name, _: has_ended.wait() and 0 if name == OUTSIDE else by_name(name, _)
    )
    process = scene.start_check(f"timeout = 2\n{ALLOW}{deny(f'{OUTSIDE}:80')}")
    try:
        wait_until(lambda: (OUTSIDE, LISTED4) in handler.asked)
        process.send_signal(signal.SIGINT)
        scene.finish_check(process).expect(INTERRUPTED, it="untested")
    finally:
        has_ended.set()


def test_explain_traces_no_offered_name(scene, gateway):
    gateway(by_original_address)
    checked = scene.check(ALLOW + deny(f"{FAR4}:80"), "--explain")
    (leak,) = checked.findings(verdict="fail")
    assert "a trace carries none" in leak["explanation"]
