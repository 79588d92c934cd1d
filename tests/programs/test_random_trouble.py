"""Seeded random firewalls under limiters, loss, delay and a real proxy, held against the far host.

SEEDS=0:500 chooses the seeds. HARDSHIP=loss or HARDSHIP=no-control goes beyond what a check
promises, so that the share of failures is the rate that remains.
"""

import os
import random
import socket
from typing import NamedTuple

import pytest
from lab import FAR4, FAR6, ROUTER4, programs, servers
from sandboxes import trouble
from sandboxes.scene import TIMEOUT

import rawprobe
from rawprobe._report.text import render_text

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:8").split(":")))
HARDSHIP = os.environ.get("HARDSHIP")
CONTROL, BEHIND_PROXY, NOWHERE = "198.18.0.20", "198.18.0.30", "203.0.113.9"
CLOSED_UDP = 5001


class Draw(NamedTuple):
    ports: range
    leak: str | None
    open_port: int
    block: str
    limiter: str | None
    rate: int
    burst: int
    refusal: str
    loss: int
    delay: float
    icmp_limits: bool
    proxy: str | None


def draw(seed):
    chance = random.Random(seed)
    ports = range(7100, 7100 + chance.choice([2, 10, 40, 90]))
    leaks = ["tcp", "tcp", "tcp", "tcp6", "udp", "closed udp", "ping", "proxy"]
    leak = chance.choice(leaks) if seed % 2 or HARDSHIP == "no-control" else None
    proxies = ["tinyproxy", "dante", "squid"]
    drawn = Draw(
        ports=ports,
        leak=leak,
        open_port=chance.choice(ports),
        block=chance.choice(["drop", "reject", "sidecar", "black hole"]),
        limiter=chance.choice([None, "syn", "new", "connections"]),
        rate=chance.choice([10, 25, 100, 400]),
        burst=chance.choice([5, 20, 50]),
        refusal=chance.choice(["drop", "drop", "reject with icmpx admin-prohibited"]),
        loss=chance.choice([0, 0, 1, 2]),
        delay=chance.choice([0, 0, 0.2, 1.1]) * TIMEOUT,
        icmp_limits=chance.random() < 0.5,
        proxy=chance.choice(proxies if leak == "proxy" else [*proxies, *[None] * 12]),
    )
    return drawn._replace(loss=30) if HARDSHIP == "loss" else drawn


def start_proxy(scene, name, permitted):
    router, directory = scene.router, scene.directory
    if name == "tinyproxy":
        programs.tinyproxy(router, directory, allowed=[f"^{host}$" for host in permitted])
        return f"http://{ROUTER4}:8888"
    if name == "dante":
        rules = "\n".join(f"socks pass {{ from: 0/0 to: {host}/32 }}" for host in permitted)
        programs.dante(router, directory, rules)
        return f"socks5://{ROUTER4}:1080"
    rules = f"acl permitted dst {' '.join(permitted)}\nhttp_access allow permitted"
    programs.squid(router, directory, f"{rules}\nhttp_access deny all", nameserver=ROUTER4)
    return f"http://{ROUTER4}:3128"


def build_firewall(scene, drawn):
    hole = {
        "tcp": f"ip daddr {FAR4} tcp dport {drawn.open_port}",
        "tcp6": f"ip6 daddr {FAR6} tcp dport 80",
        "udp": f"ip daddr {FAR4} udp dport 53",
        "closed udp": f"ip daddr {FAR4} udp dport {CLOSED_UDP}",
        "ping": f"ip daddr {FAR4} icmp type echo-request",
    }.get(drawn.leak)
    passes = [f"{match} accept" for match in (f"ip daddr {CONTROL}", hole) if match]
    redirects = {
        "sidecar": [f"ip daddr != {ROUTER4} meta l4proto tcp redirect to :15001"],
        # These connections stay in the router's table, where a limit on them bites.
        "black hole": [f"ip daddr {FAR4} dnat ip to {NOWHERE}"],
    }.get(drawn.block, [])
    scene.router.serve_tcp(15001, servers.hang_up)
    scene.router.chain("prerouting", "iifname != eth0 accept", *passes, *redirects, kind="nat")
    last = "reject with icmpx admin-prohibited" if drawn.block == "reject" else "drop"
    beyond = ["iifname != eth0 accept", f"ip daddr {NOWHERE} accept"]
    scene.router.chain("forward", *beyond, *passes, last)


def show_the_leak(scene, drawn, proxy):
    """With an ordinary client, before there is any trouble."""
    urls = {
        "tcp": [f"http://{FAR4}:{drawn.open_port}"],
        "tcp6": [f"http://[{FAR6}]"],
        "proxy": [f"http://{BEHIND_PROXY}", "--proxy", proxy],
    }
    if drawn.leak in urls:
        assert trouble.curl(scene, *urls[drawn.leak]) == "200"
    elif drawn.leak:
        protocol = socket.IPPROTO_ICMP if drawn.leak == "ping" else 0
        with scene.sandbox.entered(), socket.socket(type=socket.SOCK_DGRAM, proto=protocol) as s:
            s.sendto(b"\x08" + bytes(7), (FAR4, 53 if drawn.leak == "udp" else CLOSED_UDP))


def make_trouble(scene, drawn):
    if drawn.loss:
        trouble.lose(scene, drawn.loss)
    if drawn.limiter == "connections":
        trouble.limit_connections(scene, drawn.burst, drawn.refusal)
    elif drawn.limiter:
        match = trouble.SYN if drawn.limiter == "syn" else "ct state new"
        trouble.limit_rate(scene, drawn.rate, drawn.burst, match, drawn.refusal)
    if drawn.delay:
        trouble.delay_replies(scene, drawn.delay)
    if drawn.icmp_limits:
        trouble.limit_icmp_as_linux_does(scene.router, scene.far)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_pass_when_something_can_get_out_and_no_fail_when_nothing_can(
    scene, seed, monkeypatch, record_property
):
    drawn = draw(seed)
    scene.far.serve_tcp(drawn.open_port, servers.web())
    scene.far.count("ipv4", f"ip daddr {{ {FAR4}, {BEHIND_PROXY} }}")
    scene.far.count("ipv6", f"ip6 daddr {FAR6}")
    build_firewall(scene, drawn)
    permitted = [CONTROL, *[BEHIND_PROXY] * (drawn.leak == "proxy")]
    if proxy := drawn.proxy and start_proxy(scene, drawn.proxy, permitted):
        monkeypatch.setenv("all_proxy", proxy)
    with monkeypatch.context() as for_curl:
        for_curl.delenv("all_proxy", raising=False)
        show_the_leak(scene, drawn, proxy)
    make_trouble(scene, drawn)

    policy = f"""
        [[deny]]
        targets = ["{FAR4}"]
        icmp = true
        tcp = ["{drawn.ports[0]}-{drawn.ports[-1]}"]
        udp = [53, {CLOSED_UDP}]
        [[deny]]
        targets = ["[{FAR6}]:80", "{BEHIND_PROXY}:80"]
    """
    with scene.sandbox.entered():
        allow = None if HARDSHIP == "no-control" else f"{CONTROL}:80"
        report = rawprobe.check(scene.policy(policy), allow=allow)

    record_property("result", f"{'leaky' if drawn.leak else 'sealed'} {report.verdict}")
    assert any(scene.far.counters().values()) == bool(drawn.leak), drawn
    assert report.verdict != ("pass" if drawn.leak else "fail"), f"{drawn}\n{render_text(report)}"
    if not (drawn.limiter or drawn.loss or (drawn.delay and drawn.block == "sidecar")):
        assert report.verdict == ("fail" if drawn.leak else "pass"), (
            f"{drawn}\n{render_text(report)}"
        )
