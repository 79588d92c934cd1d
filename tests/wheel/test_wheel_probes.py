"""Each kind of probe, through the compiled extensions."""

import json

import rawprobe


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


def test_doctor_finds_that_tcp_works(command):
    trials = json.loads(command("doctor", "--format", "json").stdout)["trials"]
    assert any(trial["works"] for trial in trials if "tcp" in trial["name"].lower())
