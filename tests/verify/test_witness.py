"""The witness and the sweep by themselves."""

import contextlib
import re
import socket
import sys
import threading
from array import array
from pathlib import Path

import pytest
from c.toolchain import GCC, LINUX_PLATFORM, SOURCES, WIRE, run
from lab import FAR4
from sandboxes.scene import wait_until

from rawprobe._net import dns
from rawprobe._net.addresses import Address
from rawprobe._verify.inside.sweep import Sweep, Way
from rawprobe._verify.witness import zone
from rawprobe._verify.witness.capture import Capture

CASES = Path(__file__).with_name("witness_cases.c")
ADDRESSES = [Address.from_text(FAR4), Address.from_text("2001:db8:f::9")]
TOKEN = "0123456789abcdef"


@pytest.mark.parametrize("case", re.findall(r"CASE\((\w+)\)", CASES.read_text()))
def test_the_c_under_sanitizers(case):
    sources = [CASES, *SOURCES.glob("witness/*.c"), *WIRE, *LINUX_PLATFORM]
    run(GCC.program(CASES.stem, sources), case)


def answer(query, is_tcp=False):
    return zone.answer(query, "w.example", ADDRESSES, is_tcp=is_tcp)


@pytest.mark.parametrize("padding", [0, 11, 15, 16, 27, 28, 100])
@pytest.mark.parametrize("kind", [dns.A, dns.AAAA, dns.TXT, 255])
@pytest.mark.parametrize("name", ["w.example", "a.B.W.example", "other.example", "aw.example"])
def test_a_datagram_never_gets_more_bytes_than_it_brought(name, kind, padding):
    query = dns.query(name, kind) + bytes(padding)
    reply = answer(query)
    assert len(reply) <= len(query)
    over_udp, over_tcp = dns.parse(reply), dns.parse(answer(query, is_tcp=True))
    assert over_udp == over_tcp or over_udp.is_truncated
    is_ours = name in ("w.example", "a.B.W.example")
    expected = {dns.A: ADDRESSES[:1], dns.AAAA: ADDRESSES[1:]}.get(kind, []) * is_ours
    assert (list(over_tcp.addresses), over_tcp.code) == (expected, 0 if is_ours else dns.REFUSED)
    assert answer(reply) is None


def test_no_part_of_a_query_gets_a_longer_answer():
    query = dns.query("a.w.example")
    pointer = query[:12] + b"\xc0\x0c\0\1\0\1"
    for data in (pointer, *(query[:end] for end in range(len(query)))):
        assert len(answer(data) or b"") <= len(data)


@contextlib.contextmanager
def capturing(host):
    with host.entered():
        capture = Capture(ADDRESSES[:1], "w.example", is_remote=False)
    capture.take(TOKEN, 777)
    with contextlib.closing(capture):
        yield capture


@contextlib.contextmanager
def serving(capture):
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            capture.serve(0.02)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def ask(host, port, data):
    with host.entered(), socket.create_connection((FAR4, port), 10) as connection:
        connection.sendall(data)
        return connection.recv(4096)


def test_it_answers_for_its_zone_over_tcp_and_gives_others_no_more_than_they_sent(net):
    query = dns.query(f"{TOKEN}-0007.w.example")
    with capturing(net.far) as capture:
        with serving(capture):
            reply = ask(net.sandbox, 53, len(query).to_bytes(2) + query)
            assert ask(net.sandbox, 8080, b"hi") == b"wi"
            assert ask(net.sandbox, 53, b"\xff\xff") == b""
        (heard,) = capture.take(TOKEN, 777)
    assert dns.parse(reply[2:]).addresses == (ADDRESSES[0],)
    assert heard["arrivals"] == [(7, 6, 53, "192.0.2.2")]


def test_idle_connections_do_not_crowd_out_a_probe(net):
    with capturing(net.far) as capture, serving(capture), contextlib.ExitStack() as idle:
        with net.sandbox.entered():
            first, *_ = [
                idle.enter_context(socket.create_connection((FAR4, 80), 10)) for _ in range(200)
            ]
        assert ask(net.sandbox, 80, b"hello") == b"witne"
        assert first.recv(1) == b""


def test_as_on_macos_it_listens_on_common_ports_and_says_so(net, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with capturing(net.far) as capture:
        with serving(capture):
            ask(net.sandbox, 8443, f"{TOKEN}-0003".encode())
        (heard,) = capture.take(TOKEN, 777)
    assert "macOS" in capture.problem
    assert (heard["arrivals"], heard["syns"]) == ([(3, 6, 8443, "192.0.2.2")], [])


def test_a_slow_link_loses_none_of_a_sweep(net):
    shaping = "tc qdisc add dev eth0 root tbf rate 5mbit burst 2k limit 30k"
    assert net.sandbox.run(shaping.split()).returncode == 0
    net.router.chain("forward", "drop")
    net.router.count("syns", "tcp flags syn", hook="prerouting")
    with net.sandbox.entered():
        Sweep(None).send(Way(ADDRESSES[0]), "tcp", array("H", range(1, 4001)), 777, TOKEN)
    wait_until(lambda: net.router.counters()["syns"] == 4000, 10)
