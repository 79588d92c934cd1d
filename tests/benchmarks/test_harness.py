"""The harness on the real kernel. No test looks at a speed, and none needs the peers."""

import os
import re
import sys
from pathlib import Path

import pytest
from lab import FAR4, FAR_RANGE
from project.pages import ROOT

from benchmarks.capture import arrivals
from benchmarks.rig import FIRST, NEAR, Rig, addresses
from benchmarks.rows import icmp, peers
from benchmarks.samples import RunError, Sample

MARK = "RAWPROBE_LAB_OUTER_NAMESPACE"
QUICK = [sys.executable, "-m", "benchmarks", "--quick", "--rounds=1", f"--python={sys.executable}"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("bench")


@pytest.fixture
def rig(lab, directory):
    return Rig(lab, directory, Path(sys.executable), is_quick=True, rounds=1)


def test_it_seals_itself_from_a_network_that_would_answer(net):
    net.router.count("seen", f"ip daddr {FAR_RANGE}", hook="prerouting")
    done = net.sandbox.run([*QUICK, "sweep-raw"], wrapper=["env", "-u", MARK], cwd=ROOT)

    assert done.stdout.count("all 4,096") == 4, done.stdout + done.stderr
    assert done.returncode == ("**missed" in done.stdout)
    assert net.router.counters() == {"seen": 0}
    assert net.sandbox.rawprobe("ping", "-c1", FAR4).returncode == 0
    assert net.router.counters() == {"seen": 1}


def test_it_does_not_take_the_environments_word_for_the_seal(net):
    assert MARK in os.environ
    done = net.sandbox.run([*QUICK, "sweep-raw"], cwd=ROOT)
    assert (done.returncode, done.stdout) == (2, "")
    assert "refusing to run benchmarks" in done.stderr


def test_a_real_loss_wins_nothing(rig, monkeypatch):
    pair = rig.pair()
    pair.far.chain("prerouting", f"ip daddr {FIRST + 4095} drop")
    monkeypatch.setattr(rig, "pair", lambda **_: pair)
    table = icmp.sweep(rig, "ping")

    assert [series.samples[0].done for series in table.results.values()] == [4095] * 4
    assert [verdict.words for _, verdict in table.verdicts()] == ["missed: lost replies"] * 2


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("bare_icmp", ["raw", 2, FIRST, 150]),
        ("bare_syn", [NEAR, FIRST, 15, 10]),
        ("bare_connect", [FIRST, 150]),
    ],
)
def test_a_bare_loop_sends_each_probe_once_and_counts_each_reply(rig, program, arguments):
    near, far = rig.pair()
    with arrivals(far, 1000) as times:
        sample = rig.self_timed(near, [rig.compiled(program), *arguments], 150)()
    assert (sample.done, len(times)) == (150, 150)
    assert 0 < times[-1] < sample.seconds


@pytest.mark.parametrize("ring", ["none", "send", "receive"])
def test_so_does_one_at_the_link(rig, ring):
    pair = rig.pair()
    argv = [rig.compiled("bare_link"), NEAR, FIRST, 600, peers.gateway_hardware(pair), ring]
    with arrivals(pair.far, 1000) as times:
        sample = rig.self_timed(pair.near, argv, 600)()
    assert (sample.done, len(times)) == (600, 600)


def test_what_does_not_arrive_is_not_counted(rig):
    pair = rig.pair()
    assert peers.by_arrivals(pair, lambda: Sample(9, 9, 1, 1), counts_them=True)().done == 0


def test_peak_memory_is_the_programs_own(rig, lab):
    host = lab.host("alone")
    assert rig.finish(host, ["true"]).peak_bytes < 10e6
    assert 50e6 < rig.finish(host, [sys.executable, "-c", "b'x' * 50_000_000"]).peak_bytes < 90e6


def test_the_wrong_kind_of_socket_is_a_failure(rig):
    run = rig.probing(rig.pair().near, 2, "sweep", addresses(2), socket_type="raw")
    with pytest.raises(RunError, match=re.escape("socket_type='ping'")):
        run()
