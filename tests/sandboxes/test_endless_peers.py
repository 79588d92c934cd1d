"""A proxy, resolver or service that drips bytes, or never stops, is cut off by time or by size."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import dns.flags
import dns.message
import pytest
from lab import FAR4, ROUTER4, proxies, servers
from sandboxes.scene import OUTSIDE_NAME

import rawprobe
from rawprobe._isolation.transports import openers, resolver
from rawprobe._isolation.transports.proxy import client, contact
from rawprobe._net import streams

OK, FORBIDDEN = b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 403 Forbidden\r\n"
TLS_RECORD = b"\x16\x03\x03\x3f\xff"
# One receive more than the longest head that is kept.
MAX_READ = 2 * 16384


def drip(opening, byte=b"x"):
    def handle(connection):
        connection.sendall(opening)
        while True:
            time.sleep(0.01)
            connection.sendall(byte)

    return handle


def flood(opening, piece=b"x"):
    def handle(connection):
        connection.sendall(opening)
        while True:
            connection.sendall(piece * 4096)

    return handle


def after_request(handler):
    def handle(connection):
        connection.recv(4096)
        handler(connection)

    return handle


@pytest.fixture
def check(scene, monkeypatch):
    """Runs checks side by side, since each waits out a deadline. Gives verdict and evidence."""
    for module in (openers, client, contact, resolver):
        monkeypatch.setattr(module, "max_wait", lambda timeout: 0.6)
    receive = streams.Stream._receive

    def counted(stream, depth):
        data = yield from receive(stream, depth)
        stream.bytes_read = getattr(stream, "bytes_read", 0) + len(data)
        assert stream.bytes_read <= MAX_READ
        return data

    monkeypatch.setattr(streams.Stream, "_receive", counted)
    numbers = itertools.count()

    def one(policy):
        path = scene.directory / f"{next(numbers)}.toml"
        path.write_text(f"timeout = 0.3\n{policy}")
        (rule,) = rawprobe.check(path).rules
        return rule.verdict, rule.evidence

    def run(policies):
        with scene.sandbox.entered(), ThreadPoolExecutor(len(policies)) as pool:
            return dict(zip(policies, pool.map(one, policies.values()), strict=True))

    return run


def test_proxies(scene, check):
    scene.router.chain("forward", "reject")
    unproven = {
        "dripped head": ("http", drip(OK)),
        "dripped refusal": ("http", drip(FORBIDDEN + b"Server: ")),
        "dripped status line": ("http", drip(b"HTTP/", b"1")),
        "endless interim replies": ("http", flood(b"", b"HTTP/1.1 100 Continue\r\n\r\n")),
        "endless noise": ("socks5", flood(b"")),
        "dripped SOCKS5 reply": ("socks5", drip(b"\x05\x00\x05\x00\x00\x03\xff")),
        "dripped handshake": ("https", drip(TLS_RECORD)),
    }
    refusals = {
        "endless head": ("http", flood(FORBIDDEN, b"Via: x\r\n")),
        "endless body": ("http", flood(FORBIDDEN + b"\r\n")),
    }
    policies = {}
    for port, (name, (scheme, handler)) in enumerate((unproven | refusals).items(), 3000):
        scene.router.serve_tcp(port, after_request(handler))
        policies[name] = f'proxies = "{scheme}://{ROUTER4}:{port}"\ndeny.targets = "{FAR4}:80"'
    assert check(policies) == {
        **dict.fromkeys(unproven, ("inconclusive", "untested")),
        **dict.fromkeys(refusals, ("pass", "rejected")),
    }


def test_services_behind_a_mesh_that_accepts_everything(scene, check):
    scene.intercept_tcp(proxies.TransparentProxy(permits=lambda host, port: host == FAR4))
    services = {
        2001: drip(b"SSH-2.0-"),
        2002: flood(b"SSH-2.0-"),
        2003: flood(OK + b"\r\n"),
        2004: after_request(drip(OK)),
        443: after_request(drip(TLS_RECORD)),
    }
    for port, handler in services.items():
        scene.far.serve_tcp(port, handler)
    verdicts = check({port: f'deny.targets = "{FAR4}:{port}"' for port in services})
    assert [verdicts[port] for port in (2001, 2002, 2003)] == [("fail", "reached")] * 3
    assert "pass" not in (verdicts[2004][0], verdicts[443][0])


def test_a_resolver_that_moves_to_tcp_and_drips_there(scene, check):
    def truncated(datagram):
        response = dns.message.make_response(dns.message.from_wire(datagram))
        response.flags |= dns.flags.TC | dns.flags.RA
        return response.to_wire()

    scene.use_resolver(truncated)
    scene.router.serve_tcp(53, after_request(drip(b"\xff\xff")))
    policies = {key: f'deny.{key} = "{OUTSIDE_NAME}"' for key in ("resolve", "targets")}
    assert check(policies) == dict.fromkeys(policies, ("inconclusive", "untested"))


def test_a_stuck_proxy_is_not_waited_on_for_every_target(scene, check, monkeypatch):
    monkeypatch.setattr(
        "rawprobe._isolation.transports.proxy.scheduler.budget_for", lambda timeout: 0.3
    )
    scene.router.chain("forward", "reject")
    proxy = scene.router.serve_tcp(3128, servers.stay_silent)
    policy = f'proxies = "{ROUTER4}:3128"\ndeny.targets = "{FAR4}:1-1000"'
    assert check({"stuck": policy}) == {"stuck": ("inconclusive", "untested")}
    assert len(proxy.accepted) < 200
