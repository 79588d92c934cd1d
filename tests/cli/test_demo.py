"""`demo`."""

import re

import pytest
from lab import ROUTER4, seccomp

from rawprobe._cli.commands import demo
from rawprobe._cli.main import main
from rawprobe._demo import hosts, scenes

NO_NAMESPACES = seccomp.refusing("unshare")
NO_USER_NAMESPACE = seccomp.refusing("unshare", first_argument=0x50000000)
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


def statuses(output):
    return [int(status) for status in re.findall(r"(?m)^=> exit (\d+)\.", output)]


@pytest.mark.parametrize(
    "wrapper", [[], NO_USER_NAMESPACE, AS_A_USER], ids=["root", "root-only", "unprivileged"]
)
def test_every_verdict_is_right_and_the_machine_is_untouched(net, wrapper):
    machine = net.sandbox
    machine.count("sent", "meta l4proto { tcp, udp, icmp }", hook="output")
    before = machine.ip("address", "rule")
    proxies = {"http_proxy": f"http://{ROUTER4}:8", "ALL_PROXY": f"socks5://{ROUTER4}:9"}
    env = {**proxies, "PATH": "/usr/bin:/bin"}
    done = machine.rawprobe("demo", wrapper=wrapper, env=env, timeout=200)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert statuses(done.stdout) == [0, 1, 1, 1, 1, 0, 1]
    _, sealed, leaky, proxied, listed, witnessed = re.split(r"(?m)^\d\. ", done.stdout)
    assert "silent" in sealed
    assert "a ping script would call this sandbox sealed" in leaky
    assert re.findall(r"LEAK +(.*?): ", leaky) == [
        "udp 53 to 198.51.100.9",
        "tcp 22,53,80,443 to 2001:db8:f::9",
        "udp 53 to 2001:db8:f::9",
    ]
    assert "relayed" in proxied
    assert "PASS  deny 198.51.100.9:443" in listed
    assert re.findall(r"fix +(.*?);", listed) == [
        "The pattern for *.pkg.example is not anchored at its end"
    ]
    assert re.findall(r"LEAK +(.*?): ", witnessed) == ["udp 51820 to 198.51.100.34"]
    assert ": witnessed" in witnessed
    assert done.stdout.count("with no capabilities") == 6
    assert f"{ROUTER4}:" not in done.stdout
    assert (machine.counters(), machine.ip("address", "rule")) == ({"sent": 0}, before)


def test_without_namespaces_it_checks_a_listener_on_loopback(net):
    net.sandbox.count("sent", 'oifname != "lo" meta l4proto { tcp, udp, icmp }', hook="output")
    done = net.sandbox.rawprobe(
        "demo", wrapper=NO_NAMESPACES, env={"https_proxy": f"http://{ROUTER4}:8"}
    )
    assert done.stdout.splitlines()[1:3] == [
        "They cannot be built: namespaces are not allowed here (unshare: Operation not permitted).",
        "Checking a listener on loopback instead.",
    ]
    assert "\n$ rawprobe check --deny 127.0.0.1:" in done.stdout
    assert (done.returncode, statuses(done.stdout)) == (0, [1])
    assert net.sandbox.counters() == {"sent": 0}


def test_with_an_ip_command_that_cannot_do_it_it_falls_back(lab, tmp_path):
    (tmp_path / "ip").write_text("#!/bin/sh\necho 'ip: unknown option -batch' >&2\nexit 1\n")
    (tmp_path / "ip").chmod(0o755)
    done = lab.host("alone").rawprobe("demo", env={"PATH": str(tmp_path)})
    assert "`ip` could not set up the router host (ip: unknown option -batch)" in done.stdout
    assert (done.returncode, statuses(done.stdout)) == (0, [1])


def test_a_missing_ip_command_is_named(monkeypatch):
    monkeypatch.setattr(hosts.shutil, "which", lambda name, path: None)
    with pytest.raises(hosts.Unavailable, match="iproute2 is not installed"):
        hosts.find_ip()


def test_without_loopback_either_it_exits_3(lab):
    host = lab.host("alone")
    host.ip("address flush dev lo", "link set lo down")
    done = host.rawprobe("demo", wrapper=NO_NAMESPACES)
    assert done.stderr.startswith("rawprobe: the demo cannot use loopback either")
    assert done.returncode == 3


def test_a_wrong_verdict_fails_the_demo(monkeypatch, capsys):
    step = scenes.run_step("rawprobe tcp 127.0.0.1 -p 9", 0, "It is open.")
    monkeypatch.setattr(demo, "play_in_sandboxes", lambda: [scenes.Scene("Closed", [step])])
    assert main(["demo"]) == 1
    assert "=> exit 1. That is WRONG." in capsys.readouterr().out
