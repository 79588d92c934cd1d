"""Probes and sockets through io_uring, under real seccomp filters."""

import errno
import json
import socket
import sys

import pytest
from engine import ways
from engine.support import BRIEF, IPV4, IPV6, PORT, open_descriptors, outcomes
from lab import seccomp

from rawprobe._net.addresses import SOCKET_FAMILY
from rawprobe._net.uring import UringSocket, uring_refusal
from rawprobe._probing.engines import IO_URING

OPEN, CLOSED, PROHIBITED, NO_PORT, REFUSED_HERE, DROPPED_HERE = PORTS = range(PORT, PORT + 6)
EVERY_CALL = (
    *("socket", "socketpair", "connect", "bind", "getsockname", "setsockopt", "getsockopt"),
    *("sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg", "recvmmsg"),
)
# io_uring has all of these only since Linux 6.19.
LATE_CALLS = ("bind", "getsockname", "setsockopt", "getsockopt")


def echo(connection):
    connection.sendall(connection.recv(100))


@pytest.fixture
def served(net):
    net.far.serve_tcp(OPEN, echo)
    net.far.serve_udp(OPEN, bytes.upper)
    net.router.chain(
        "forward",
        f"th dport {PROHIBITED} reject with icmpx admin-prohibited",
        f"th dport {NO_PORT} reject with icmpx port-unreachable",
    )
    net.sandbox.chain("output", f"th dport {REFUSED_HERE} reject", f"th dport {DROPPED_HERE} drop")
    net.sandbox.ip("route add prohibit 203.0.113.10", f"route add prohibit {IPV6.other_dead}")
    return net


def calls_by(way):
    return [
        [way, protocol, address, ports, {"timeout": BRIEF}]
        for family in (IPV4, IPV6)
        for protocol in ("tcp", "udp", "icmp")
        for address, ports in [(family.far, list(PORTS)), (family.other_dead, [PORT])]
    ]


def in_process(host, calls, wrapper=()):
    done = host.run([sys.executable, ways.__file__, json.dumps(calls)], wrapper=wrapper)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_under_seccomp_it_gives_what_plain_sockets_give_without(served):
    wrapper = seccomp.refusing(*(call for call in EVERY_CALL if call not in LATE_CALLS))
    expected = in_process(served.sandbox, calls_by(None))
    seen = {row[0] for rows in expected for row in rows}
    assert seen == {"answered", "closed", "rejected", "denied", "timeout"}
    assert in_process(served.sandbox, calls_by(IO_URING), wrapper) == expected
    plain = in_process(served.sandbox, calls_by(None)[:1], wrapper)
    assert {row[0] for row in plain[0]} == {"denied"}


def test_it_needs_no_socket_call_at_all(served):
    calls = [[IO_URING, protocol, IPV4.far, [OPEN], {}] for protocol in ("tcp", "udp")]
    results = in_process(served.sandbox, calls, seccomp.refusing(*EVERY_CALL))
    assert [rows[0][0] for rows in results] == ["answered", "answered"]


def test_an_answer_that_comes_later_is_heard(served, family):
    shaping = "tc qdisc add dev eth0 root tbf rate 40kbit burst 200 limit 30k"
    assert served.router.run(shaping.split()).returncode == 0
    ways.run(None, "icmp", family.far, (), size=100)  # uses up the burst
    results = ways.run(IO_URING, "tcp", family.far, [OPEN, CLOSED, PROHIBITED, NO_PORT])
    assert outcomes(results) == ["answered", "closed", "rejected", "rejected"]
    assert results[-1].rtt > 0.01


def test_many_connects_leave_nothing_open(net):
    before = open_descriptors()
    results = ways.run(IO_URING, "tcp", IPV4.far, range(1, 2001), rate=None)
    assert set(outcomes(results)) == {"closed"}
    assert (results.stats.sent, open_descriptors()) == (2000, before)


def test_a_socket_talks_where_every_call_is_refused(served, family):
    script = f"""
import socket
from rawprobe._net.uring import UringSocket
family, far = {int(SOCKET_FAMILY[family.version])}, ({family.far!r}, {OPEN})
with UringSocket(family) as stream, UringSocket(family, socket.SOCK_DGRAM) as datagrams:
    stream.settimeout(10), datagrams.settimeout(10)
    stream.connect(far)
    stream.sendall(b"one")
    datagrams.sendto(b"two", far)
    print(stream.recv(9), datagrams.recv(9))
"""
    done = served.sandbox.run([sys.executable, "-c", script], wrapper=seccomp.refusing(*EVERY_CALL))
    assert (done.stdout, done.stderr) == ("b'one' b'TWO'\n", "")


def test_a_socket_fails_as_a_plain_one_does(served, family):
    def ending(kind, address, port):
        with kind(SOCKET_FAMILY[family.version]) as connection:
            connection.settimeout(BRIEF)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
            connection.bind((family.own, 0))
            return connection.connect_ex((address, port))

    ends = [(family.far, OPEN), (family.far, CLOSED), (family.dead, PORT)]
    found = [ending(UringSocket, *end) for end in ends]
    assert found == [ending(socket.socket, *end) for end in ends]
    assert found == [0, errno.ECONNREFUSED, errno.EAGAIN]


def test_a_socket_reaches_a_unix_socket(tmp_path):
    with socket.socket(socket.AF_UNIX) as server, UringSocket(socket.AF_UNIX) as client:
        server.bind(path := str(tmp_path / "s"))
        server.listen()
        client.connect(path)
        client.sendall(b"hello")
        with server.accept()[0] as accepted:
            assert accepted.recv(9) == b"hello"


@pytest.mark.parametrize(
    ("call", "number"), [("io_uring_setup", errno.EPERM), ("io_uring_enter", errno.EIO)]
)
def test_a_refusal_is_found_out(net, call, number):
    before = open_descriptors()
    assert (uring_refusal(), open_descriptors()) == (None, before)
    script = "from rawprobe._net.uring import uring_refusal; print(uring_refusal())"
    done = net.sandbox.run([sys.executable, "-c", script], wrapper=seccomp.refusing(call))
    assert done.stdout == f"{number}\n"
