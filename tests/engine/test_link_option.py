"""`link=True` gives the ordinary path's results, or says why it cannot."""

import asyncio

import pytest
from engine.ways import facts
from lab import FAR4, FAR6, ROUTER4, SANDBOX4, servers

import rawprobe
from rawprobe import aio

TARGETS = ["198.18.0.8/30", FAR6, "203.0.113.9"]
CALLS = {
    "sweep": lambda **options: rawprobe.sweep(TARGETS, count=2, interval=0.01, **options),
    "syn": lambda **options: rawprobe.tcp(TARGETS, "80-83", syn=True, **options),
    "udp": lambda **options: rawprobe.udp(TARGETS, "7,8,82", **options),
    "two workers": lambda **options: rawprobe.sweep(TARGETS, workers=2, **options),
    "one neighbour": lambda **options: rawprobe.sweep(ROUTER4, **options),
    "asyncio": lambda **options: asyncio.run(aio.sweep(TARGETS, **options)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_results_are_the_same(net, call):
    net.far.serve_tcp(80, servers.web())
    net.far.serve_udp(7, servers.echo, FAR4)
    net.router.chain("forward", "th dport 82 reject with icmpx admin-prohibited")
    with net.sandbox.entered():
        usual, at_link = call(timeout=0.5), call(timeout=0.5, link=True)
    assert facts(at_link) == facts(usual)
    assert len(at_link.where("answered")) > 0
    assert at_link.stats.socket_type != usual.stats.socket_type


def test_it_goes_round_the_firewall_only_when_asked(net):
    net.sandbox.chain("output", f"ip daddr {FAR4} drop")
    assert net.sandbox.rawprobe("ping", FAR4, "-c", 1).returncode == 1
    assert net.sandbox.rawprobe("ping", FAR4, "-c", 1, "--link").returncode == 0
    refused = net.sandbox.rawprobe("ping", FAR4, "--link", capabilities=False)
    assert (refused.returncode, "CAP_NET_RAW" in refused.stderr) == (3, True)


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ("192.0.2.8/30", "each is its own next hop"),
        ([FAR4, "198.19.0.1"], "routes differ"),
        ([FAR4, "198.51.100.77"], "no route"),
        ([FAR4, "127.0.0.1"], "this machine's own"),
        (SANDBOX4, "this machine's own"),
        ("198.19.0.1", "192.0.2.77 does not answer"),
    ],
)
def test_what_it_does_not_suit_is_refused(net, targets, cause):
    net.sandbox.ip("route add 198.19.0.0/16 via 192.0.2.77", "route add prohibit 198.51.100.64/26")
    with net.sandbox.entered(), pytest.raises(rawprobe.OptionError, match=cause):
        rawprobe.sweep(targets, link=True)


def test_it_cannot_connect():
    with pytest.raises(rawprobe.OptionError, match="give syn too"):
        rawprobe.tcp(FAR4, 80, link=True)
