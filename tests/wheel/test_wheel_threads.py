"""Threads that probe at once and share results. A free-threaded build runs these with no GIL."""

import importlib
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rawprobe
from rawprobe.packet import UDP, IPv4, parse

THREADS = 6


def together(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait(60)
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def test_no_extension_turns_the_gil_on():
    extensions = [path.name.partition(".")[0] for path in Path(rawprobe.__path__[0]).glob("*.so")]
    assert "_native" in extensions
    for name in extensions:
        importlib.import_module(f"rawprobe.{name}")
    gil_is_on = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert gil_is_on == (not sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_each_thread_gets_its_own_echo_replies(loopback, icmp):
    def ping(number):
        return rawprobe.ping(loopback.address, count=10 + number, interval=0, timeout=10).received

    assert together(ping) == [10 + number for number in range(THREADS)]


def test_each_thread_gets_its_own_verdict(loopback):
    ports = [loopback.open_tcp, loopback.closed_tcp]

    def check(number):
        return rawprobe.check(deny=[f"{loopback.spec}:{ports[number % 2]}"], timeout=10).verdict

    assert together(check) == ["fail", "pass"] * (THREADS // 2)


def test_workers_share_one_run(loopback):
    ports = [loopback.open_tcp, loopback.closed_tcp]
    results = rawprobe.tcp(loopback.address, ports, count=20, interval=0, workers=2, timeout=10)
    assert results.counts() == {"answered": 20, "closed": 20}


def test_threads_build_on_one_header():
    header = IPv4(src="192.0.2.1", dst="198.18.0.9")

    def build(number):
        packets = [parse(bytes(header / UDP(sport=number) / b"data")) for _ in range(300)]
        return {(packet[UDP].sport, packet.checksums_ok) for packet in packets}

    assert together(build) == [{(number, True)} for number in range(THREADS)]


def test_threads_read_one_result(loopback):
    results = rawprobe.udp(loopback.address, loopback.echo_udp, count=50, interval=0, timeout=10)

    def read(_):
        answered = results.where("answered")
        return len(answered), results.counts(), [probe.to_dict() for probe in answered]

    first, *others = together(read)
    assert first[0] == 50
    assert all(each == first for each in others)
