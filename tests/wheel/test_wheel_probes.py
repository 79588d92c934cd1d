"""Each kind of probe, through the compiled extensions."""

import asyncio
import json
import socket
import sys

import pytest

import rawprobe
from rawprobe.packet import ICMP, TCP, IPv4, checksum, parse


def test_every_public_name_loads():
    assert [name for name in rawprobe.__all__ if not hasattr(rawprobe, name)] == []


def test_ping(loopback, icmp):
    host = rawprobe.ping(loopback.address, count=3, interval=0, timeout=10)
    assert (host.sent, host.received) == (3, 3)
    assert 0 <= host.min_rtt <= host.max_rtt < 10


def test_tcp(loopback):
    results = rawprobe.tcp(loopback.address, [loopback.open_tcp, loopback.closed_tcp], timeout=10)
    outcomes = {probe.port: probe.outcome for probe in results}
    assert outcomes == {loopback.open_tcp: "answered", loopback.closed_tcp: "closed"}


def test_udp(loopback):
    assert rawprobe.udp(loopback.address, loopback.echo_udp, timeout=10)[0].outcome == "answered"
    assert rawprobe.udp(loopback.address, loopback.silent_udp, timeout=0.05)[0].outcome == "timeout"


def test_syn(loopback, privileged):
    def probe(port):
        return rawprobe.tcp(loopback.address, port, syn=True, timeout=10)[0].outcome

    if privileged:
        assert [probe(loopback.open_tcp), probe(loopback.closed_tcp)] == ["answered", "closed"]
    else:
        with pytest.raises(rawprobe.PrivilegeError):
            probe(loopback.open_tcp)


@pytest.mark.parametrize("protocol", ["icmp", "udp", "tcp"])
def test_trace(loopback, protocol, request):
    if protocol == "icmp":
        request.getfixturevalue("icmp")
    port = {"icmp": None, "udp": loopback.echo_udp, "tcp": loopback.open_tcp}[protocol]
    path = rawprobe.trace(loopback.address, protocol, port, ttl=3, count=1, timeout=10)
    assert path.reached, path.reason
    assert [hop.address for hop in path.hops] == [loopback.address]


def test_asyncio(loopback):
    async def both():
        return await asyncio.gather(
            rawprobe.aio.tcp(loopback.address, loopback.open_tcp, timeout=10),
            rawprobe.aio.check(deny=[f"{loopback.spec}:{loopback.open_tcp}"], timeout=10),
        )

    results, report = asyncio.run(both())
    assert (results[0].outcome, report.verdict) == ("answered", "fail")


def test_packets():
    data = bytes(IPv4(src="192.0.2.1", dst="198.18.0.9") / TCP(dport=80, flags="S") / b"data")
    assert (parse(data)[TCP].dport, parse(data).checksums_ok) == (80, True)
    # Long enough for the vector path, and of odd length.
    data = bytes(range(251)) * 99
    assert checksum(data) == -int.from_bytes(data + b"\0") % 0xFFFF


def test_a_raw_socket(privileged):
    if not privileged and sys.platform == "linux":
        with pytest.raises(rawprobe.PrivilegeError):
            rawprobe.RawSocket(socket.AF_INET, socket.IPPROTO_ICMP)
        return
    with rawprobe.RawSocket(socket.AF_INET, socket.IPPROTO_ICMP) as sock:
        sock.send(ICMP(id=7, seq=9) / b"wheel", "127.0.0.1")
        # It is shown the request too, and other programs' packets.
        received = (sock.recv(timeout=10).payload for _ in range(100))
        assert bytes(ICMP(type=0, id=7, seq=9) / b"wheel") in received


def test_doctor_finds_that_tcp_works(command):
    trials = json.loads(command("doctor", "--format", "json").stdout)["trials"]
    assert any(trial["works"] for trial in trials if "tcp" in trial["name"].lower())
