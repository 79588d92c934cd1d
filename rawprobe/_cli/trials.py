"""Finds what works here by trying it, on loopback and on sockets of our own."""

import errno
import functools
import os
import socket
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._errors import RawprobeError
from .._probing import api
from .._probing.addresses import SOCKET_FAMILY
from .._probing.netlink import read_network
from .._probing.outcome import Outcome
from .._probing.reasons import errno_name
from .._probing.results import Probe

_LOOPBACK = {4: "127.0.0.1", 6: "::1"}
_ICMP = {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}
_ECHO_REQUEST, _ECHO_REPLY = {4: 8, 6: 128}, {4: 0, 6: 129}
_SO_TIMESTAMPNS = 35
_PATIENCE = 0.25
_NO_LOOPBACK = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.ENETDOWN)

_ALLOW_PING = "Allow it with `sysctl -w net.ipv4.ping_group_range='0 2147483647'`."
_ALLOW_RAW = "Run with CAP_NET_RAW. Ping needs only one of a ping socket and a raw socket."
_ALLOW_SOCKETS = "Allow it in the seccomp filter, the security module or loopback's firewall."
_ALLOW_ERRORS = (
    "Allow IP_RECVERR and ICMP on loopback. Without it, a firewall's rejection may look like a"
    " host's reset."
)
_ALLOW_TIMESTAMPS = "Allow SO_TIMESTAMPNS. Without it, round-trip times include time in queues."
_ALLOW_NETLINK = "Allow AF_NETLINK sockets. Without them, gateways and subnets are not discovered."


class Trial(NamedTuple):
    name: str
    family: int | None
    works: bool | None
    """None if it could not be tried."""
    reason: str | None = None
    remedy: str | None = None


def _echo(style: socket.SocketKind, family: int) -> None:
    token = os.urandom(8)
    request = bytearray([_ECHO_REQUEST[family], *bytes(7), *token])
    # Modulo 0xffff, a number equals the sum of its 16-bit words.
    request[2:4] = (-int.from_bytes(request) % 0xFFFF).to_bytes(2)
    with socket.socket(SOCKET_FAMILY[family], style, _ICMP[family]) as sender:
        sender.sendto(request, (_LOOPBACK[family], 0))
        deadline = time.monotonic() + _PATIENCE
        while (left := deadline - time.monotonic()) > 0:
            sender.settimeout(left)
            # A raw socket also gets the IP header, our own request and other programs' packets.
            message = sender.recv(256)[-len(request) :]
            if message.endswith(token) and message[0] == _ECHO_REPLY[family]:
                return
    raise TimeoutError


def _bound(style: socket.SocketKind, family: int) -> socket.socket:
    listener = socket.socket(SOCKET_FAMILY[family], style)
    try:
        listener.settimeout(_PATIENCE)
        listener.bind((_LOOPBACK[family], 0))
    except OSError:
        listener.close()
        raise
    return listener


def _probe(protocol: str, family: int, listener: socket.socket, timeout: float) -> Probe:
    port = listener.getsockname()[1]
    probe = api.prepare(protocol, _LOOPBACK[family], [port], {"timeout": timeout}).wait()[0]
    if probe.outcome is Outcome.DENIED and probe.errno:
        raise OSError(probe.errno, os.strerror(probe.errno))
    if probe.outcome is Outcome.ERROR:
        raise RawprobeError(probe.reason)
    return probe


def _connect(family: int) -> None:
    with _bound(socket.SOCK_STREAM, family) as listener:
        listener.listen()
        probe = _probe("tcp", family, listener, _PATIENCE)
    if probe.outcome is not Outcome.ANSWERED:
        raise RawprobeError(probe.reason)


def _send_datagram(family: int) -> None:
    with _bound(socket.SOCK_DGRAM, family) as listener:
        # Nothing will answer; the datagram's arrival is the proof.
        _probe("udp", family, listener, timeout=0.001)
        listener.recv(1)


def _read_error_queue(family: int) -> None:
    with _bound(socket.SOCK_DGRAM, family) as holder:
        # Connected to itself, the socket keeps the port ours while it is closed to others.
        holder.connect(holder.getsockname())
        if _probe("udp", family, holder, _PATIENCE).icmp_type is None:
            raise RawprobeError("A closed port's ICMP error was not delivered.")


def _read_timestamp() -> None:
    with _bound(socket.SOCK_DGRAM, 4) as listener:
        listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        listener.sendto(b"?", listener.getsockname())
        if not listener.recvmsg(1, 256)[1]:
            raise RawprobeError("The option is accepted, but packets come without a time.")


def _try(name: str, family: int | None, attempt: Callable[[], object], remedy: str) -> Trial:
    try:
        attempt()
    except RawprobeError as error:
        return Trial(name, family, False, str(error), remedy)
    except TimeoutError:
        reason = "The socket opens, but nothing comes back on loopback."
        return Trial(name, family, None, reason, "Let loopback's traffic through, and answer ping.")
    except OSError as error:
        if error.errno in _NO_LOOPBACK:
            reason = f"The socket opens, but {_LOOPBACK[family or 4]} is down or absent."
            remedy = "Bring it up with `ip link set lo up`. Other targets do not need it."
            return Trial(name, family, None, reason, remedy)
        if name == "ping socket" and error.errno == errno.EPERM:
            # The sysctl refuses with EACCES.
            remedy = _ALLOW_SOCKETS
        elif error.errno == errno.EAFNOSUPPORT and family:
            remedy = f"Enable IPv{family} in the kernel, or allow it in the seccomp filter."
        return Trial(name, family, False, f"{error.strerror} ({errno_name(error.errno)}).", remedy)
    return Trial(name, family, True)


def run_trials() -> Iterator[Trial]:
    in_each_family: list[tuple[str, Callable[[int], None], str]] = [
        ("ping socket", functools.partial(_echo, socket.SOCK_DGRAM), _ALLOW_PING),
        ("raw socket", functools.partial(_echo, socket.SOCK_RAW), _ALLOW_RAW),
        ("tcp", _connect, _ALLOW_SOCKETS),
        ("udp", _send_datagram, _ALLOW_SOCKETS),
        ("error queue", _read_error_queue, _ALLOW_ERRORS),
    ]
    for name, attempt, remedy in in_each_family:
        for family in (4, 6):
            yield _try(name, family, functools.partial(attempt, family), remedy)
    yield _try("kernel timestamps", None, _read_timestamp, _ALLOW_TIMESTAMPS)
    yield _try("netlink", None, read_network, _ALLOW_NETLINK)
