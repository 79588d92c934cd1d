"""UDP port 443, against a real QUIC server."""

import asyncio
import subprocess

import pytest
from aioquic.asyncio import serve
from aioquic.quic.configuration import QuicConfiguration
from engine.support import AMPLE, outcomes

import rawprobe


@pytest.fixture
def beside_a_server(net, family, tmp_path):
    """Makes a call in the sandbox while the far host serves HTTP/3."""
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=far"
    files = ["-out", tmp_path / "certificate", "-keyout", tmp_path / "key"]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    configuration = QuicConfiguration(is_client=False, alpn_protocols=["h3"])
    configuration.load_cert_chain(tmp_path / "certificate", tmp_path / "key")

    async def run(call):
        with net.far.entered():
            server = await serve(family.far, 443, configuration=configuration)
        try:
            return await call
        finally:
            server.close()

    return lambda call: asyncio.run(run(call))


def test_every_round_is_answered(beside_a_server, family):
    call = rawprobe.aio.udp(family.far, 443, count=3, interval=0.01, timeout=AMPLE)
    assert outcomes(beside_a_server(call)) == ["answered"] * 3


def test_other_bytes_are_not(beside_a_server, family):
    call = rawprobe.aio.udp(family.far, 443, bytes(1200), timeout=0.2)
    assert outcomes(beside_a_server(call)) == ["timeout"]


def test_a_trace_reaches_it(beside_a_server, family):
    found = beside_a_server(rawprobe.aio.trace(family.far, "udp", 443, count=1, timeout=AMPLE))
    assert (found.outcome, len(found.hops)) == ("answered", 2)


def test_a_check_finds_the_leak(beside_a_server, family):
    target = f"[{family.far}]" if ":" in family.far else family.far
    report = beside_a_server(rawprobe.aio.check(deny=f"{target}:443/udp", timeout=0.3))
    assert (report.verdict, report.rules[0].evidence) == ("fail", "reached")
