"""`demo`."""

import re
import textwrap

import pytest
from lab import ROUTER4, seccomp
from project import pages

from rawprobe._cli.commands import demo
from rawprobe._cli.main import main
from rawprobe._demo import scenes

NO_NAMESPACES = seccomp.refusing("unshare")
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


def statuses(output):
    return [int(status) for status in re.findall(r"(?m)^=> exit (\d+)\.", output)]


@pytest.mark.parametrize("wrapper", [[], AS_A_USER], ids=["root", "unprivileged"])
def test_every_verdict_is_right_and_the_machine_is_untouched(net, wrapper):
    machine = net.sandbox
    machine.count("sent", "meta l4proto { tcp, udp, icmp }", hook="output")
    before = machine.ip("address", "rule")
    proxies = {"http_proxy": f"http://{ROUTER4}:8", "ALL_PROXY": f"socks5://{ROUTER4}:9"}
    done = machine.rawprobe("demo", wrapper=wrapper, env=proxies)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert statuses(done.stdout) == [1, 0, 0]
    _, leaky, mended, mapped = re.split(r"(?m)^\d\. ", done.stdout)
    readme = pages.blocks((pages.ROOT / "README.md").read_text())
    for printed, block in zip((leaky, mended), readme, strict=False):
        assert textwrap.indent(block.text.partition("\n")[2], "  ") in printed
    assert '"pkg0.example:443",' in mapped
    assert f"{ROUTER4}:" not in done.stdout
    assert (machine.counters(), machine.ip("address", "rule")) == ({"sent": 0}, before)


def test_without_namespaces_it_checks_a_listener_on_loopback(net):
    net.sandbox.count("sent", 'oifname != "lo" meta l4proto { tcp, udp, icmp }', hook="output")
    done = net.sandbox.rawprobe(
        "demo", wrapper=NO_NAMESPACES, env={"https_proxy": f"http://{ROUTER4}:8"}
    )
    assert "user namespaces are not allowed here" in done.stdout
    assert "\n$ rawprobe check --deny 127.0.0.1:" in done.stdout
    assert (done.returncode, statuses(done.stdout)) == (0, [1])
    assert net.sandbox.counters() == {"sent": 0}


def test_without_loopback_either_it_exits_3(lab):
    host = lab.host("alone")
    host.ip("address flush dev lo", "link set lo down")
    done = host.rawprobe("demo", wrapper=NO_NAMESPACES)
    assert done.stderr.startswith("rawprobe: the demo cannot use loopback either")
    assert done.returncode == 3


def test_a_wrong_verdict_fails_the_demo(monkeypatch, capsys):
    step = scenes.run_step("rawprobe tcp 127.0.0.1 -p 9", 0, "It is open.")
    monkeypatch.setattr(
        demo, "play_in_a_private_internet", lambda: [scenes.Scene("Closed", [step])]
    )
    assert main(["demo"]) == 1
    assert "=> exit 1. That is WRONG." in capsys.readouterr().out
