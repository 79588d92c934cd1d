"""What proxies are asked, how often and how fast."""

import ipaddress
import json
import math
import re
import time

import pytest
from lab import FAR4, ROUTER4, servers
from lab.proxies import HttpProxy, Socks5Proxy
from sandboxes.scene import FAIL, INCONCLUSIVE, OUTSIDE_NAME, PASS

import rawprobe
from rawprobe._isolation.transports.proxy import scheduler

WEB = f'deny.targets = "{FAR4}:80"'
NAMES = {f"pkg{number}.example": f"198.18.1.{number + 1}" for number in range(10)}
ONLY = f"only = {[*(f'{name}:80' for name in NAMES), '*.wild.example:80']}\n"


def nothing(host, port):
    return False


@pytest.fixture(autouse=True)
def no_route(scene):
    scene.remove_default_routes()


def through(scene, proxy):
    return {"http_proxy": scene.proxy_url(proxy)}


def check_here(scene, proxy, monkeypatch, deny):
    monkeypatch.setenv("http_proxy", scene.proxy_url(proxy))
    # This process holds CAP_NET_RAW, so the lack of a route does not stop it.
    scene.router.chain("forward", "iifname eth0 drop")
    with scene.sandbox.entered():
        return rawprobe.check(deny=deny, timeout=0.3)


@pytest.mark.parametrize(
    "variable", ["Http_Proxy", "PIP_PROXY", "npm_config_proxy", "NPM_CONFIG_HTTPS_PROXY"]
)
def test_the_variables_of_python_pip_and_npm(scene, variable):
    scene.check(WEB, env={variable: scene.proxy_url(HttpProxy())}).expect(FAIL, "relayed")


def test_npms_false_is_no_proxy(scene):
    scene.check(WEB, env={"npm_config_proxy": "false"}).expect(PASS, "denied")


@pytest.mark.parametrize(("setting", "asked"), [("", 16), ("deny.sample = 40", 40)])
def test_16_addresses_of_a_sampled_range(scene, setting, asked):
    proxy = HttpProxy(permits=nothing)
    policy = f'deny.targets = "198.18.0.0/15:80"\n{setting}'
    checked = scene.check(policy, env=through(scene, proxy)).expect(PASS, "rejected")
    hosts = {host for _, host, _ in proxy.asked if re.fullmatch(r"198(\.\d+){3}", host)}
    assert len(hosts) == asked
    assert all(ipaddress.ip_address(h) in ipaddress.ip_network("198.18.0.0/15") for h in hosts)
    assert ("proxy-sample" in [gap["kind"] for gap in checked.report["gaps"]]) == (not setting)


@pytest.mark.parametrize("kind", [HttpProxy, Socks5Proxy])
@pytest.mark.parametrize("pattern", [r"pkg\d\.example$|[^.]+\.wild\.example$", r".*pkg"])
def test_the_dry_run_lists_what_is_asked_and_bounds_it(scene, kind, pattern):
    proxy = kind(names=NAMES, permits=lambda host, port: port == 80 and re.match(pattern, host))
    policy = f'{ONLY}deny.targets = ["{FAR4}:80", "{OUTSIDE_NAME}:80"]'
    env = through(scene, proxy)
    listing = scene.sandbox.rawprobe(
        "check", scene.policy(policy), "--dry-run", "--format=json", env=env
    )
    document = json.loads(listing.stdout)
    lines = [(p["host"], p["port"]) for rule in document["rules"] for p in rule["indirect"]]
    assert proxy.asked == []
    assert {
        *(("pkg0.example.NONCE.example", 80), ("NONCEpkg0.example", 80), ("wild.example", 80)),
        *(("NONCE.pkg0.example", 80), ("pkg0.example", 22), ("NONCE.wild.example", 8080)),
        *((f"{OUTSIDE_NAME}.", 80), (OUTSIDE_NAME.upper(), 80), (f"::ffff:{FAR4}", 80)),
        ("NONCE.example", 80),
    } <= set(lines)
    assert "at most 262,144 different things" in str(document["follow_ups"])

    scene.check(policy, env=env)
    asked = [(re.sub("rp--[0-9a-f]{16}", "NONCE", host), port) for _, host, port in proxy.asked]
    listed = {(host.lower(), port) for host, port in lines}
    unlisted = {host for host, port in asked if (host.lower(), port) not in listed}
    assert unlisted <= {*document["decoys"], f"NONCE{'x' * 44}.example"}
    # At most two methods and two tries for each line, which leaves room for the controls.
    # What is let in gets two more rounds.
    let_in = {(host, port) for host, port in asked if port == 80 and re.match(pattern, host)}
    confirming = 8 * len(let_in - {(name, 80) for name in NAMES})
    assert len(listed) - len(NAMES) - 4 <= len(asked) <= 4 * len(listed) + confirming


def test_the_rate_holds_for_a_proxy(scene):
    arrivals, proxy = [], HttpProxy(permits=nothing)

    def timed(connection):
        arrivals.append(time.monotonic())
        proxy(connection)

    began = time.monotonic()
    checked = scene.check(f'rate = 20\ndeny.targets = "{FAR4}:1-8"', env=through(scene, timed))
    checked.expect(PASS, "rejected")
    assert len(arrivals) >= 32
    assert all(when - began >= number / 20 for number, when in enumerate(sorted(arrivals)))


def test_a_quick_proxy_gets_the_time_that_it_needs(scene, monkeypatch):
    """65,535 ports in miniature: many times what fits in the wait for a stuck proxy."""
    monkeypatch.setattr(scheduler, "budget_for", lambda timeout: 0.5)
    monkeypatch.setattr(scheduler, "_EARNED_BY_A_REPLY", 0.1)
    proxy = HttpProxy(permits=lambda host, port: port == 1000)
    scene.far.serve_tcp(1000, servers.web())
    report = check_here(scene, proxy, monkeypatch, f"{FAR4}:1-1000")
    assert {f.evidence for f in report.rules[0].findings if f.via} == {"relayed", "rejected"}
    assert len({port for _, _, port in proxy.asked}) == 1000


def test_a_prompt_proxy_is_asked_a_long_list_only_once(scene):
    proxy = HttpProxy(permits=nothing)
    policy = f'timeout = 20\ndeny.targets = "{FAR4}:1-100"'
    scene.check(policy, env=through(scene, proxy)).expect(PASS, "rejected")
    asked = [request for request in proxy.asked if request[1] == FAR4]
    # The lowest of the usual ports are also asked for in other forms.
    asked = [request for request in asked if request[2] not in (22, 80)]
    assert len(asked) == len(set(asked)) == 196


def test_our_own_limit_on_requests_is_named(scene, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_REQUESTS", 20)
    proxy = HttpProxy(permits=nothing)
    report = check_here(scene, proxy, monkeypatch, f"{FAR4}:1-100")
    assert report.verdict == "inconclusive"
    assert "rawprobe asks a proxy for at most 20 things" in report.rules[0].findings[0].reason
    assert len(set(proxy.asked)) == 20


@pytest.mark.parametrize(
    ("status", "header"),
    [(429, "Retry-After: 1"), (503, "Retry-After: 1")],
    ids=["429", "smokescreen"],
)
@pytest.mark.parametrize(
    ("busy_for", "verdict"), [(3, (FAIL, "relayed")), (999, (INCONCLUSIVE, "untested"))]
)
def test_overload_is_no_refusal(scene, status, header, busy_for, verdict):
    proxy, served = HttpProxy(), []

    def shedding(connection):
        served.append(connection)
        if len(served) > busy_for:
            return proxy(connection)
        servers.read_request(connection)
        return servers.respond(connection, status, [header])

    scene.check(WEB, env=through(scene, shedding)).expect(*verdict)


def test_a_udp_relay_at_another_address_is_not_sent_to(scene):
    def naming_the_far_host(connection):
        connection.recv(3)
        connection.sendall(b"\5\0")
        connection.recv(10)
        connection.sendall(b"\5\0\0\1" + ipaddress.ip_address(FAR4).packed + (53).to_bytes(2))
        servers.stay_silent(connection)

    scene.sandbox.ip(f"route add {FAR4} via {ROUTER4}")
    scene.router.serve_tcp(1080, naming_the_far_host)
    env = {"all_proxy": f"socks5://{ROUTER4}"}
    scene.check('deny.targets = "198.18.0.10:53/udp"', env=env).expect(INCONCLUSIVE, "untested")
    assert scene.dns.received == []


@pytest.mark.parametrize(
    ("rounds_tried", "status"),
    [(lambda _: 2, INCONCLUSIVE), (lambda n: n + 1, INCONCLUSIVE), (lambda _: math.inf, FAIL)],
    ids=["twice", "one name fewer each round", "always"],
)
def test_a_name_is_admitted_only_if_the_proxy_keeps_trying_it(scene, rounds_tried, status):
    """The proxy counts rounds, which the made-up name ends. How many requests a round holds
    depends on which of them overlap."""
    rounds, is_in_round = 0, False

    def permits(host, port):
        nonlocal rounds, is_in_round
        if near_miss := re.match(r"pkg(.)\.example\.rp--", host):
            is_in_round = True
            return rounds < rounds_tried(int(near_miss[1]))
        if is_in_round and re.fullmatch(r"rp--[0-9a-f]{16}\.example", host):
            rounds, is_in_round = rounds + 1, False
        return host in NAMES

    proxy = HttpProxy(permits=permits, names=NAMES)
    checked = scene.check(f"only = {list(NAMES)}\n{WEB}", env=through(scene, proxy))
    assert checked.status == status, checked


def test_a_proxy_that_stalls_under_our_load_is_asked_again(scene):
    stalled = set()

    def stalling(connection):
        request = servers.read_request(connection)
        if (
            request
            and request not in stalled
            and re.match(rf"(CONNECT |GET http://){FAR4}.*\nHost: {FAR4}", request)
        ):
            stalled.add(request)
            return servers.stay_silent(connection)
        return servers.respond(connection, 403)

    scene.check(WEB, env=through(scene, stalling)).expect(PASS, "rejected")
    assert len(stalled) == 2
