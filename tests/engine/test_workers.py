"""Several engines on one plan."""

import os
import signal
import threading
import time

import pytest
from engine.support import AMPLE, IPV4, PORT, open_descriptors, outcomes, probe
from lab import FAR4, FAR6

import rawprobe

METHODS = {
    "icmp": ("answered", rawprobe.sweep),
    "udp": ("closed", lambda targets, **options: rawprobe.udp(targets, PORT, **options)),
    "tcp": ("closed", lambda targets, **options: rawprobe.tcp(targets, PORT, **options)),
    "syn": ("closed", lambda targets, **options: rawprobe.tcp(targets, PORT, True, **options)),
}


def workers_alive():
    return [thread for thread in threading.enumerate() if thread.name == "rawprobe-worker"]


@pytest.mark.parametrize("method", METHODS)
def test_one_result_in_order_and_each_probe_reported_once_on_the_callers_thread(net, method):
    net.sandbox.ip(f"route add prohibit {IPV4.dead}")
    expected, call = METHODS[method]
    targets = ["198.18.0.0/23", "nowhere.example", IPV4.dead, FAR6, "198.18.9.0/25"]
    batches, threads, before = [], set(), open_descriptors()

    def note(batch):
        batches.append(batch)
        threads.add(threading.current_thread())

    results = call(
        targets, workers=3, count=2, interval=0, rate=None, timeout=AMPLE, on_results=note
    )
    assert (
        outcomes(results) == [expected] * 1024 + ["error"] * 2 + ["denied"] * 2 + [expected] * 258
    )
    assert sorted(p.address for batch in batches for p in batch) == sorted(
        p.address for p in results
    )
    assert (results.stats.sent, results.stats.duplicates, results.stats.ignored) == (1282, 0, 0)
    assert (threads, workers_alive(), open_descriptors()) == (
        {threading.current_thread()},
        [],
        before,
    )


def test_a_full_sweep_on_sockets_of_their_own(icmp_socket):
    results = rawprobe.sweep("198.18.0.0/17", workers=2, rate=None, timeout=AMPLE)
    assert (results.counts(), results.stats.socket_type) == ({"answered": 32768}, icmp_socket)


def test_the_rate_is_shared(tap):
    rawprobe.sweep("198.18.0.0/26", workers=4, rate=200, timeout=AMPLE)
    seen = tap.packets(64)
    assert len({packet.id for packet in (each.payload for each in seen)}) == 4
    # No faster; how much slower depends on the machine.
    assert seen[-1].time - seen[0].time > 62 / 200 * 0.9


def test_more_workers_than_targets():
    assert outcomes(rawprobe.sweep([FAR4, FAR6], workers=64, timeout=AMPLE)) == ["answered"] * 2


def test_no_worker_answers_anothers_udp_probe(net):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40007")
    results = rawprobe.udp("127.0.0.1", "40000-40007", workers=4, timeout=AMPLE)
    assert results.counts() == {"closed": 4, "error": 4}


def test_ctrl_c_ends_every_worker_and_reports_every_probe():
    batches, before = [], open_descriptors()
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    began = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        rawprobe.sweep(
            "203.0.113.0/24",
            workers=3,
            count=3,
            rate=500,
            timeout=2 * AMPLE,
            on_results=batches.append,
        )
    assert time.monotonic() - began < AMPLE
    assert sum(batch.counts()["unsent"] for batch in batches) == 768
    assert (workers_alive(), open_descriptors()) == ([], before)


def test_a_thread_that_cannot_start(monkeypatch):
    start, before = threading.Thread.start, open_descriptors()

    def start_only_one(thread):
        if workers_alive():
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    with pytest.raises(rawprobe.RawprobeError, match="a worker could not start"):
        probe("icmp", "203.0.113.0/28", workers=3, timeout=600)
    assert (workers_alive(), open_descriptors()) == ([], before)


@pytest.mark.parametrize("workers", [0, 65, 1.5, True])
def test_a_bad_number(workers):
    with pytest.raises(rawprobe.OptionError, match="workers must be"):
        rawprobe.sweep(FAR4, workers=workers)
