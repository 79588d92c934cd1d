"""Bad arguments, refusals and messages that will not go."""

import errno
import socket
import struct
import sys

import pytest
from lab import FAR4, FAR6, seccomp
from raw_socket.support import EXPERIMENT, IPV4, IPV6, PATIENCE, open_descriptors, payloads
from scapy.layers.inet import IP

from rawprobe import OptionError, RawSocket, TargetError

IP_RECVERR = 11
UNROUTED = "192.0.2.77"


@pytest.fixture
def alone(lab):
    return lab.host("alone")


def numbered(count, failing):
    return [failing.get(n) or (n.to_bytes(2), "127.0.0.1") for n in range(count)]


@pytest.mark.parametrize("index", [0, 5, 63, 64, 129])
@pytest.mark.parametrize(
    ("message", "kind", "text"),
    [
        ((b"x", UNROUTED), OSError, f"Network is unreachable: '{UNROUTED}'"),
        ((b"x", "127.0.0"), TargetError, "127.0.0"),
    ],
    ids=["kernel", "argument"],
)
def test_a_batch_stops_at_the_message_that_fails(shared, open_on, index, message, kind, text):
    sock = open_on(shared.void, socket.AF_INET, EXPERIMENT)
    with pytest.raises(kind, match=text) as caught:
        sock.send_many(numbered(130, {index: message}))
    assert caught.value.__notes__[0].startswith(f"At index {index}, after sending {index} message")
    sock.send(b"end", "127.0.0.1")
    assert payloads(sock, index + 1) == [*(n.to_bytes(2) for n in range(index)), b"end"]


def test_on_error_hears_each_failure_and_the_rest_are_sent(alone, open_on):
    alone.chain("output", "ip daddr 127.0.0.66 drop")
    sock, failures = open_on(alone, socket.AF_INET, EXPERIMENT), {}
    failing = {
        0: (b"x", UNROUTED),
        1: ("text", "127.0.0.1"),
        40: (bytes(70_000), "127.0.0.1"),
        41: (b"x", "127.0.0.66"),
        42: (b"x", "::1"),
        149: (b"x", UNROUTED),
    }
    assert sock.send_many(numbered(150, failing), on_error=failures.__setitem__) == 144
    assert {n: getattr(error, "errno", type(error)) for n, error in failures.items()} == {
        0: errno.ENETUNREACH,
        1: TypeError,
        40: errno.EMSGSIZE,
        41: errno.EPERM,
        42: TargetError,
        149: errno.ENETUNREACH,
    }
    assert payloads(sock, 144) == [n.to_bytes(2) for n in range(150) if n not in failing]


def test_an_earlier_packets_icmp_error_is_not_blamed_on_a_send(alone, open_on):
    sock = open_on(alone, socket.AF_INET, socket.IPPROTO_UDP, header_included=True)
    sock.setsockopt(socket.IPPROTO_IP, IP_RECVERR, 1)
    to_a_closed_port = struct.pack("!HHHH", 999, 9, 8, 0)
    for address in ("127.0.0.2", "127.0.0.3"):
        assert sock.send(IP(src=address, dst=address, proto=17) / to_a_closed_port) == 28
    for address in ("127.0.0.2", "127.0.0.3"):
        with pytest.raises(ConnectionRefusedError) as caught:
            sock.recv(PATIENCE)
        assert caught.value.filename == address
    assert payloads(sock, 2) == [to_a_closed_port] * 2
    assert sock.recv_many(timeout=0) == []


@pytest.mark.parametrize("header_included", [False, True], ids=["ENOBUFS", "EAGAIN"])
def test_a_full_queue_is_waited_for_within_the_timeout(lab, open_on, header_included):
    near, far = lab.host("near"), lab.host("far")
    lab.link(near, far, [f"{IPV4.sandbox}/24"], [f"{IPV4.router}/24"])
    receiver = open_on(far, socket.AF_INET, EXPERIMENT)
    sock = open_on(near, socket.AF_INET, EXPERIMENT, header_included)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    header = IPV4.header(EXPERIMENT)
    header.dst = IPV4.router
    messages = [(bytes(header / b"x") if header_included else b"x", IPV4.router)] * 100

    # Packets that wait for a neighbour count against their socket.
    near.sysctl("net.ipv4.neigh.eth0.retrans_time_ms", 50)
    near.sysctl("net.ipv4.neigh.eth0.mcast_solicit", 1000)
    far.ip("link set eth0 arp off")
    with pytest.raises(TimeoutError, match="no room to send") as caught:
        sock.send_many(messages, timeout=0.02)
    queued = int(caught.value.__notes__[0].split()[2].rstrip(","))

    def once_the_first_batch_is_stuck():
        yield from messages
        far.popen(["sh", "-c", "sleep 0.05; ip link set eth0 arp on"])

    assert 0 < queued < 60
    del messages[60:]
    assert sock.send_many(once_the_first_batch_is_stuck(), timeout=PATIENCE) == 60
    assert payloads(receiver, queued + 60) == [b"x"] * (queued + 60)


@pytest.mark.parametrize(
    ("arguments", "options", "text"),
    [
        ((socket.AF_UNIX, 1), {}, "family must be 4 or 6"),
        ((None, 1), {}, "family must be 4 or 6"),
        ((4, 256), {}, "protocol must be a whole number from 0 to 255"),
        ((4, "icmp"), {}, "protocol must be"),
        ((4, 0), {}, "use socket.IPPROTO_RAW"),
        ((4, 1, "yes"), {}, "header_included must be a bool"),
        ((4, 1), {"buffer_size": 0}, "buffer_size must be"),
        ((4, 1), {"interface": "eth9"}, "no interface 'eth9'"),
        ((4, 1), {"source": UNROUTED}, "not this machine's address"),
        ((4, 1), {"source": "::1"}, "not of the family"),
        ((4, 1), {"checksum_offset": -2}, "checksum_offset must be a whole number"),
        ((4, 1), {"checksum_offset": 3}, "must be even"),
        ((4, 1, True), {"checksum_offset": 2}, "does not go with header_included"),
        ((4, 6), {"checksum_offset": 16}, "give `source`"),
        ((6, 58), {"checksum_offset": 4}, "at offset 2"),
    ],
)
def test_bad_options_are_named_and_leave_nothing_open(shared, arguments, options, text):
    before = open_descriptors()
    with shared.sandbox.entered(), pytest.raises(OptionError, match=text):
        RawSocket(*arguments, **options)
    assert open_descriptors() == before


@pytest.mark.parametrize(
    ("family", "options", "message", "kind", "text"),
    [
        (IPV4, {}, (b"x", "far.test"), TargetError, "takes no names"),
        (IPV4, {}, (b"x", "198.18.0.0/30"), TargetError, "not one IP address"),
        (IPV4, {}, (b"x", "198.018.0.9"), TargetError, "198.018.0.9"),
        (IPV4, {}, (b"x", f"{FAR4}\0x"), TargetError, "198.18.0.9"),
        (IPV4, {}, (b"x", "\udc80"), TargetError, "udc80"),
        (IPV4, {}, (b"x", "0.0.0.0"), TargetError, "unspecified"),
        (IPV4, {}, (b"x", FAR6), TargetError, "not IPv4"),
        (IPV4, {}, (b"x", (FAR4, 80)), TargetError, "no port"),
        (IPV4, {}, (b"x", None), TargetError, "needs an address"),
        (IPV6, {}, (b"x", f"::ffff:{FAR4}"), TargetError, "not IPv6"),
        (IPV6, {}, (b"x", "fe80::1"), TargetError, "needs one zone"),
        (IPV6, {}, (b"x", "fe80::1%eth9"), TargetError, "no interface"),
        (IPV4, {}, (5, FAR4), TypeError, "not int"),
        (IPV4, {}, (FAR4, b"x"), TypeError, "not str"),
        (IPV4, {}, (b"x", FAR4, 0), TypeError, "not 3 items"),
        (IPV4, {"checksum_offset": 2}, (b"abc", FAR4), OptionError, "outside a 3-byte packet"),
        (IPV4, {"header_included": True}, b"\x45" * 19, OptionError, "whole IPv4 header"),
        (IPV6, {"header_included": True}, b"\x45" * 40, OptionError, "whole IPv6 header"),
    ],
)
def test_bad_messages_are_named(shared, family, options, message, kind, text):
    with (
        shared.sandbox.entered(),
        RawSocket(family.number, EXPERIMENT, **options) as sock,
        pytest.raises(kind, match=text),
    ):
        sock.send_many([message])


def test_bad_counts_and_timeouts_are_named(shared, open_on):
    sock = open_on(shared.sandbox, socket.AF_INET, EXPERIMENT)
    for call, text in [
        (lambda: sock.recv(-1), "timeout must be"),
        (lambda: sock.recv(float("nan")), "timeout must be"),
        (lambda: sock.recv_many(0), "count must be"),
        (lambda: sock.send(b"x", FAR4, timeout="1"), "timeout must be"),
        (lambda: sock.send_many([], on_error=1), "on_error must be callable"),
    ]:
        with pytest.raises(OptionError, match=text):
            call()


def run_python(host, program, **options):
    prelude = "import rawprobe, sys\nfrom rawprobe import RawSocket\n"
    done = host.run([sys.executable, "-c", prelude + program], **options)
    assert done.stderr == ""
    return done.stdout


def test_no_privilege_names_the_remedy(shared):
    program = "try: RawSocket(4, 1)\nexcept rawprobe.PrivilegeError as error: print(error)"
    said = run_python(shared.sandbox, program, capabilities=False)
    assert said.startswith("a raw socket cannot be opened (Operation not permitted); run with CAP_")


def test_under_seccomp_it_does_without_batches_options_and_asyncio(shared):
    program = """
with RawSocket(6, 253) as sock:
    sock.send_many([(b"a", "::1"), (b"b", "::1")])
    print(*sock.recv(10), *sock.recv(10), "asyncio" in sys.modules)
"""
    wrapper = seccomp.refusing("sendmmsg", "recvmmsg", "setsockopt", "socketpair", "epoll_create1")
    said = run_python(shared.void, program, wrapper=wrapper)
    assert said == "b'a' ::1 None None False b'b' ::1 None None False False\n"
