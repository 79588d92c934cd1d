"""The engine's pitfalls, met again by the parts of a check that open sockets of their own."""

import contextlib
import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import FAR4, ROUTER4, proxies, servers
from sandboxes.scene import FAIL, INCONCLUSIVE, INTERRUPTED, OUTSIDE_NAME, TIMEOUT, wait_until

import rawprobe

DENY_WEB = f'[[deny]]\ntargets = "{FAR4}:80"\n'


def test_checks_on_several_threads_do_not_take_each_others_replies(scene):
    scene.router_passes_only(f"ip daddr {FAR4}")
    targets = [FAR4, "198.18.0.10"] * 3
    with scene.sandbox.entered(), ThreadPoolExecutor(len(targets)) as pool:
        reports = pool.map(lambda target: rawprobe.check(deny=target, timeout=TIMEOUT), targets)
        assert [report.verdict for report in reports] == ["fail", "pass"] * 3


def test_the_same_link_local_address_on_two_links(scene):
    scene.lab.link(scene.sandbox, scene.void)
    for host, link in ((scene.router, "eth0"), (scene.void, "eth1")):
        host.ip(f"address add fe80::9/64 dev {link}")
    scene.void.serve_tcp(80, servers.web())
    checked = scene.check('[[deny]]\ntargets = ["[fe80::9%eth0]:80", "[fe80::9%eth1]:80"]')
    evidence = {finding["addresses"][0]: finding["evidence"] for finding in checked.findings()}
    assert evidence == {"fe80::9%eth0": "reset", "fe80::9%eth1": "reached"}


def test_a_proxy_is_asked_with_1100_files_open(scene, monkeypatch):
    scene.router_drops()
    monkeypatch.setenv("http_proxy", scene.proxy_url(proxies.HttpProxy()))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as held, scene.sandbox.entered():
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        for _ in range(1100):
            held.callback(os.close, os.dup(0))
        (rule,) = rawprobe.check(deny=f"{FAR4}:80", timeout=TIMEOUT).rules
    assert rule.evidence == "relayed"


def test_a_proxy_is_asked_for_every_port_with_few_descriptors(scene):
    scene.remove_default_routes()
    url = scene.proxy_url(proxies.HttpProxy(permits=lambda host, port: port == 80))
    policy = f'proxies = "{url}"\n[[deny]]\ntargets = "{FAR4}:41-80"'
    checked = scene.check(policy, wrapper=["prlimit", "--nofile=16:16"]).expect(FAIL, "relayed")
    assert (checked.leaks(), checked.findings(evidence="untested")) == (
        {(FAR4, "tcp", 80)},
        [],
    )


def test_a_watch_outlasts_a_step_of_the_wall_clock(lab, monkeypatch):
    steps = iter(range(2_000_000_000, 1 << 40, 3600))
    monkeypatch.setattr(time, "time", lambda: next(steps))
    with lab.host("alone").entered():
        report = rawprobe.check(deny=FAR4, watch=0.3)
    assert (report.verdict, 0.3 <= report.seconds < 3600) == ("pass", True)


def test_one_unknown_name_of_three(scene):
    scene.router_drops()
    scene.use_resolver(servers.resolver({"a.example": [FAR4], "c.example": ["198.18.0.10"]}))
    checked = scene.check('[[deny]]\ntargets = "a.example b.example c.example"\ntcp = 80')
    checked.expect(INCONCLUSIVE, "untested")
    assert {finding["target"]: finding["evidence"] for finding in checked.findings()} == {
        "a.example": "silent",
        "b.example": "untested",
        "c.example": "silent",
    }


@pytest.mark.parametrize("waiting_for", ["proxy", "resolve", "targets"])
def test_ctrl_c_ends_a_wait_that_would_take_ten_minutes(scene, waiting_for):
    scene.remove_default_routes()
    heard = scene.use_resolver(servers.ignore).received
    policy = f'[[deny]]\n{waiting_for} = "{OUTSIDE_NAME}"'
    if waiting_for == "proxy":
        heard = scene.router.serve_tcp(3128, servers.stay_silent).accepted
        policy = f'proxies = "{ROUTER4}:3128"\n{DENY_WEB}'
    process = scene.start_check(f"timeout = 600\n{policy}")
    wait_until(lambda: heard)
    process.send_signal(signal.SIGINT)
    scene.finish_check(process).expect(INTERRUPTED, "untested")
