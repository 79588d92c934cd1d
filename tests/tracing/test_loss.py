"""Traces of a path that loses packets."""

import json

import pytest
from cli.terminal import Terminal, command
from lab import FAR4, RAWPROBE
from sandboxes.scene import wait_until
from tracing.chain import BRIEF, V4, addresses

import rawprobe
from rawprobe._cli.main import main

TO_FAR = f"ip daddr {FAR4}"


def test_a_target_whose_first_probes_are_lost_is_no_further_away(chain, traces):
    """All that arrive with a TTL of 1 or 2 are lost at first, so it answers as if at hop 6."""
    for method in ("icmp", "udp", "syn", "connect"):
        chain.far.nft("flush ruleset")
        chain.far.chain("prerouting", *(f"ip ttl {n} numgen inc mod 999 < 5 drop" for n in (1, 2)))
        ((_, trace),) = traces(FAR4, [method], timeout=BRIEF)
        assert addresses(trace) == V4.hops, method
        assert trace.loss > 0
        assert trace.notes == ()


def test_a_silent_last_router_is_doubted_only_on_a_lossy_path(chain):
    chain.routers[2].chain("output", "icmp type time-exceeded drop")
    trace = rawprobe.trace(FAR4, timeout=BRIEF)
    assert (addresses(trace)[2:], trace.hops[2].sent, trace.notes) == ([None, FAR4], 3, ())
    chain.far.chain("prerouting", "ip ttl 1 numgen inc mod 3 0 drop")
    assert "The distance is uncertain" in rawprobe.trace(FAR4, timeout=BRIEF).notes[0]


@pytest.mark.parametrize("protocol", ["--icmp", "--udp", "--tcp"])
def test_live_rounds_do_not_wait_for_what_was_lost(chain, protocol):
    """Nothing is answered after the first round, yet twenty more go out within one timeout."""
    chain.far.chain("prerouting", f"{TO_FAR} ip ttl 1 numgen inc mod 999 > 1 drop")
    chain.routers[2].count("last", f"{TO_FAR} ip ttl 2", hook="prerouting")
    live = ["trace", FAR4, protocol, "--live", "--interval", "0.02", "--timeout", "600"]
    chain.sandbox.popen([*RAWPROBE, *live])
    wait_until(lambda: chain.routers[2].counters()["last"] > 20)


def test_live_counts_each_round_and_its_loss(chain, capsys):
    chain.far.chain("prerouting", "icmp type echo-request ip ttl 1 numgen inc mod 4 3 drop")
    live = ["trace", FAR4, "--live", "-c", "40", "--interval", "0.01", "--timeout", "0.5"]
    assert main([*live, "--format", "json", "--no-progress"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [(hop["sent"], hop["loss"]) for hop in found["hops"]] == [(40, 0)] * 3 + [(40, 0.25)]


def test_keys_are_not_echoed_and_q_quits(chain):
    live = command("trace", FAR4, "--live", "--interval", "0.05", "--timeout", "10")
    terminal = Terminal(chain.sandbox, ["setsid", "--ctty", "--wait", *live], 120)
    assert any("stdev" in line for line in terminal.wait_for(r"Round .*q quits(.*\n)+Reached"))
    terminal.type("zzz\nq")
    assert terminal.finish() == 0
    assert "zzz" not in terminal.output
    assert terminal.screen[0].startswith("Trace to")
