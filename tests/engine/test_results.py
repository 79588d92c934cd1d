"""`Results`, `Host` and `Probe`."""

import copy
import dataclasses
import json
import pickle
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from engine.support import AMPLE, BRIEF, IPV4, IPV6, outcomes
from lab import servers

import rawprobe
from rawprobe import Outcome
from rawprobe._probing.calls import prepare
from rawprobe._report import probes


@pytest.fixture
def results(net):
    net.far.serve_tcp(80, servers.hang_up)
    return rawprobe.tcp([IPV6.far, IPV4.dead, "198.18.0.9/31"], "81,80", timeout=BRIEF)


def test_probes_come_in_input_order(results):
    assert [(p.target, p.address, p.port) for p in results] == [
        (target, address, port)
        for target, address in [
            (IPV6.far, IPV6.far),
            (IPV4.dead, IPV4.dead),
            ("198.18.0.9/31", "198.18.0.8"),
            ("198.18.0.9/31", "198.18.0.9"),
        ]
        for port in (81, 80)
    ]
    assert results.notes == ("198.18.0.9/31 means its whole network, 198.18.0.8/31",)


def test_results_index_and_slice_like_a_list(results):
    probes = list(results)
    for part in (slice(2, 5), slice(None, None, -1), slice(1, None, 3), slice(9, 20)):
        assert list(results[part]) == probes[part]
        assert results[part].counts().total() == len(probes[part])
    assert (len(results), results[-1], results.index(probes[3])) == (8, probes[7], 3)
    with pytest.raises(IndexError):
        results[8]


def test_counts_and_where(results):
    assert results.counts() == {"answered": 3, "closed": 3, "timeout": 2}
    assert results.counts()[Outcome.DENIED] == 0
    reached = results.where(Outcome.ANSWERED, "closed")
    assert list(reached) == [p for p in results if p.outcome != "timeout"]
    assert outcomes(reached[1:].where("closed")) == ["closed"] * 2
    with pytest.raises(rawprobe.OptionError, match="'open' is not one of answered, closed"):
        results.where("open")


def test_results_have_no_truth_value(results):
    with pytest.raises(TypeError, match="no truth value"):
        bool(results)


def test_hosts(results):
    assert [(host.address, bool(host), host.sent, host.loss) for host in results.hosts()] == [
        (IPV6.far, True, 2, 0.5),
        (IPV4.dead, False, 2, 1.0),
        ("198.18.0.8", True, 2, 0.5),
        ("198.18.0.9", True, 2, 0.5),
    ]


def test_to_dict_is_plain_json(results):
    plain = results.to_dict()
    assert json.loads(json.dumps(plain)) == plain
    assert list(plain["probes"][0]) == [field.name for field in dataclasses.fields(rawprobe.Probe)]
    assert type(plain["probes"][0]["outcome"]) is str
    assert (plain["stats"]["sent"], plain["stats"]["socket_type"]) == (8, "tcp")


def test_reprs(results):
    assert repr(results) == "<Results of 8 probes: 3 answered, 3 closed, 2 timeout>"
    assert repr(results[2]) == "<Probe 203.0.113.9 tcp 81: timeout. Nothing came back.>"
    assert repr(results.hosts()[1]) == "<Host 203.0.113.9: 0 of 2 answered. Nothing came back.>"


def test_every_result_type_survives_pickling_and_copying(results):
    views = [results, results[::-2], results.where("closed"), results.where("unsent")]
    for value in (*views, results[1], results.hosts()[0], results.stats):
        assert pickle.loads(pickle.dumps(value)).to_dict() == value.to_dict()
        assert copy.deepcopy(value).to_dict() == value.to_dict()


def test_no_targets_give_no_results():
    empty = rawprobe.sweep([])
    assert (list(empty), empty.counts(), empty.hosts()) == ([], {}, [])
    assert len(pickle.loads(pickle.dumps(empty))) == 0


def test_a_hosts_statistics(net):
    net.router.chain("forward", "iifname eth0 numgen inc mod 4 == 1 drop")
    host = rawprobe.ping(IPV4.far, interval=0.01, timeout=BRIEF)
    assert outcomes(host.probes) == ["answered", "timeout", "answered", "answered"]
    a, b, c = rtts = [each.rtt for each in host.probes.where("answered")]
    assert (host.is_alive, host.sent, host.received, host.loss) == (True, 4, 3, 0.25)
    assert (host.min_rtt, host.max_rtt) == (min(rtts), max(rtts))
    assert host.avg_rtt == pytest.approx(statistics.mean(rtts))
    assert host.jitter == pytest.approx((abs(b - a) + abs(c - b)) / 2)
    assert (host.rtts, host.stddev) == (rtts, pytest.approx(statistics.pstdev(rtts)))


def test_the_live_hosts_keep_their_loss(net):
    net.router.chain("forward", f"ip daddr {IPV4.far} numgen inc mod 2 == 1 drop")
    results = rawprobe.sweep([IPV4.dead, IPV4.far, IPV6.far], count=4, interval=0, timeout=1)
    live = [(host.address, host.sent, host.loss) for host in results.hosts("answered")]
    assert live == [(IPV4.far, 4, 0.5), (IPV6.far, 4, 0)]
    assert [host.address for host in results.hosts("timeout", "error")] == [IPV4.dead, IPV4.far]
    with pytest.raises(rawprobe.OptionError, match="'alive' is not one of answered"):
        results.hosts("alive")


def test_a_probe_knows_its_round_and_when_it_left(tap):
    began = time.time()
    host = rawprobe.ping(IPV4.far, count=3, interval=0.05, timeout=AMPLE)
    assert [probe.round for probe in host.probes] == [0, 1, 2]
    for probe, packet in zip(host.probes, tap.packets(3), strict=True):
        assert began + probe.round * 0.045 < probe.time
        assert probe.time - 0.005 < packet.time < probe.time + probe.rtt + 0.005


def test_new_members_come_after_those_of_the_first_release(results):
    assert list(results[0].to_dict())[-3:] == ["reason", "time", "round"]
    assert list(results.columns())[-3:] == ["errno", "time", "round"]
    assert list(results.hosts()[0].to_dict())[-4:] == ["jitter", "probes", "rtts", "stddev"]


def test_an_interval_that_the_rate_cannot_keep_gets_a_note():
    def notes(**options):
        return rawprobe.sweep("198.18.0.0/28", **{"count": 2, "rate": 100, **options}).notes

    assert notes(interval=0.1) == (
        "a round of 16 probes takes 0.16 s at a rate of 100 a second,"
        " so the interval of 0.1 s cannot be kept",
    )
    for options in ({"interval": 0.2}, {"interval": 0}, {"count": 1}, {"rate": None}):
        assert notes(**{"interval": 0.1, **options}) == ()


def test_a_host_that_nothing_could_be_sent_to(net):
    net.sandbox.ip(f"route add prohibit {IPV4.far}")
    host = rawprobe.ping(IPV4.far, interval=0)
    assert (bool(host), host.sent, host.loss) == (False, 0, 1.0)
    assert (host.min_rtt, host.avg_rtt, host.max_rtt, host.jitter) == (None,) * 4
    assert (host.rtts, host.stddev) == ([], None)


def test_a_list_of_addresses_keeps_its_order_and_spellings(net):
    given = ["198.18.0.9", "198.18.0.10", IPV6.far.upper(), IPV4.dead, "198.18.0.9"]
    results = rawprobe.sweep(given, timeout=BRIEF)
    assert [(p.target, p.address) for p in results] == [(word, word.lower()) for word in given]
    assert [bool(host) for host in results.hosts()] == [True, True, True, False, True]


def test_other_threads_see_a_probe_whole_or_not_at_all(net):
    run = prepare("icmp", "198.18.0.0/18", [0], {"rate": 50_000, "timeout": AMPLE})
    results, seen, is_over = run.results, set(), threading.Event()

    def read():
        while not is_over.is_set():
            seen.update("".join(probes.as_json_lines(results)).splitlines())

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            run.wait()
        finally:
            is_over.set()
        reading.result()
    early = seen - set("".join(probes.as_json_lines(results)).splitlines())
    assert results.counts() == {"answered": 1 << 14}
    assert all('"unsent", "rtt": null, "responder": null' in line for line in early)


PEAK_OF_COMMAND = """
import os, re, sys
from rawprobe._cli.main import main
sys.stdout = open(os.devnull, "w")
main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def test_memory_grows_so_that_a_million_probes_of_a_scattered_list_fit_in_64_mb(net, tmp_path):
    net.sandbox.ip("route add prohibit 198.18.0.0/15")
    listed = (f"198.{18 + (n >> 16)}.{n >> 8 & 255}.{n & 255}\n" for n in range(0, 100_000, 2))
    (tmp_path / "targets").write_text("".join(listed))

    def peak(rounds):
        words = f"ping -f {tmp_path}/targets -c {rounds} --interval 0 --rate none --format jsonl"
        told = net.sandbox.run([sys.executable, "-c", PEAK_OF_COMMAND, *words.split()]).stderr
        assert f": {rounds * 50_000:,} denied" in told
        return int(told.split()[-1]) * 1024

    one, five = peak(1), peak(5)
    assert five + (five - one) / 4 * 15 < 64e6
