"""Finds what works here by trying it, on loopback and on sockets of our own."""

import contextlib
import errno
import functools
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._errors import PrivilegeError, RawprobeError
from .._net.addresses import SOCKET_FAMILY
from .._net.routes import read_network
from .._probing import api
from .._rawsocket.system import ICMP as ICMP_PROTOCOL
from .._rawsocket.system import TIMESTAMPS
from .._results.outcome import Outcome
from .._results.probe import Probe
from .._results.reasons import errno_name
from .._results.results import Results
from ..packet import ICMP, ICMPv6

_LOOPBACK = {4: "127.0.0.1", 6: "::1"}
_ECHO_REPLY = {4: 0, 6: 129}
_PATIENCE = 0.25
_NO_LOOPBACK = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.ENETDOWN)

_LINUX_REMEDIES = {
    "ping socket": "Allow it with `sysctl -w net.ipv4.ping_group_range='0 2147483647'`.",
    "raw socket": "Run with CAP_NET_RAW. Ping needs only one of a ping socket and a raw socket.",
    "error queue": (
        "Allow IP_RECVERR and ICMP on loopback. Without it, a firewall's rejection may look like a"
        " host's reset."
    ),
    "kernel timestamps": (
        "Allow SO_TIMESTAMPNS. Without it, round-trip times include time in queues."
    ),
    "netlink": "Allow AF_NETLINK sockets. Without them, gateways and subnets are not discovered.",
    "syn probes": "Run with CAP_NET_RAW, or leave out `--syn`. Connects need no privilege.",
    "loopback": "Bring it up with `ip link set lo up`. Other targets do not need it.",
    "family": "Enable IPv{family} in the kernel, or allow it in the seccomp filter.",
    "other": "Allow it in the seccomp filter, the security module or loopback's firewall.",
}
_DARWIN_REMEDIES = {
    "raw socket": "Run as root. Ping needs only one of a ping socket and a raw socket.",
    "syn probes": "Run as root, or leave out `--syn`. Connects need no privilege.",
    "loopback": "Bring it up with `ifconfig lo0 up`. Other targets do not need it.",
    "other": "Allow it in the sandbox profile or loopback's firewall.",
}


class Trial(NamedTuple):
    name: str
    family: int | None
    works: bool | None
    """None if it could not be tried."""
    reason: str | None = None
    remedy: str | None = None


def _echo(style: socket.SocketKind, family: int) -> None:
    token = os.urandom(8)
    request = bytes((ICMP() if family == 4 else ICMPv6()) / token)
    with socket.socket(SOCKET_FAMILY[family], style, ICMP_PROTOCOL[family]) as sender:
        sender.sendto(request, (_LOOPBACK[family], 0))
        deadline = time.monotonic() + _PATIENCE
        while (left := deadline - time.monotonic()) > 0:
            sender.settimeout(left)
            # A raw socket also gets the IP header, our own request and other programs' packets.
            message = sender.recv(256)[-len(request) :]
            if message.endswith(token) and message[0] == _ECHO_REPLY[family]:
                return
    raise TimeoutError


@contextlib.contextmanager
def _bound(style: socket.SocketKind, family: int) -> Iterator[socket.socket]:
    with socket.socket(SOCKET_FAMILY[family], style) as listener:
        listener.settimeout(_PATIENCE)
        listener.bind((_LOOPBACK[family], 0))
        yield listener


def _probe(send: Callable[..., Results], listener: socket.socket, timeout: float) -> Probe:
    probe = send(*listener.getsockname()[:2], timeout=timeout)[0]
    if probe.outcome is Outcome.DENIED and probe.errno:
        raise OSError(probe.errno, os.strerror(probe.errno))
    if probe.outcome is Outcome.ERROR:
        raise RawprobeError(probe.reason)
    return probe


def _connect(family: int, syn: bool = False) -> None:
    with _bound(socket.SOCK_STREAM, family) as listener:
        listener.listen()
        probe = _probe(functools.partial(api.tcp, syn=syn), listener, _PATIENCE)
    if probe.outcome is not Outcome.ANSWERED:
        raise RawprobeError(probe.reason)


def _send_datagram(family: int) -> None:
    with _bound(socket.SOCK_DGRAM, family) as listener:
        # Nothing will answer; the datagram's arrival is the proof.
        _probe(api.udp, listener, timeout=0.001)
        listener.recv(1)


def _read_error_queue(family: int) -> None:
    with _bound(socket.SOCK_DGRAM, family) as holder:
        # Connected to itself, the socket keeps the port ours while it is closed to others.
        holder.connect(holder.getsockname())
        if _probe(api.udp, holder, _PATIENCE).icmp_type is None:
            raise RawprobeError("A closed port's ICMP error was not delivered.")


def _read_timestamp() -> None:
    with _bound(socket.SOCK_DGRAM, 4) as listener:
        listener.setsockopt(socket.SOL_SOCKET, TIMESTAMPS, 1)
        listener.sendto(b"?", listener.getsockname())
        if not listener.recvmsg(1, 256)[1]:
            raise RawprobeError("The option is accepted, but packets come without a time.")


def _remedy(subject: str) -> str:
    remedies = _DARWIN_REMEDIES if sys.platform == "darwin" else _LINUX_REMEDIES
    return remedies.get(subject, remedies["other"])


def _try(name: str, family: int | None, attempt: Callable[[], object]) -> Trial:
    remedy = _remedy(name)
    try:
        attempt()
    except PrivilegeError:
        return Trial(name, family, False, "This process lacks the privilege.", remedy)
    except RawprobeError as error:
        return Trial(name, family, False, str(error), remedy)
    except TimeoutError:
        reason = "The socket opens, but nothing comes back on loopback."
        return Trial(name, family, None, reason, "Let loopback's traffic through, and answer ping.")
    except OSError as error:
        if error.errno in _NO_LOOPBACK:
            reason = f"The socket opens, but {_LOOPBACK[family or 4]} is down or absent."
            return Trial(name, family, None, reason, _remedy("loopback"))
        if name == "ping socket" and error.errno == errno.EPERM:
            # The sysctl refuses with EACCES.
            remedy = _remedy("other")
        elif error.errno == errno.EAFNOSUPPORT and family:
            remedy = _remedy("family").format(family=family)
        return Trial(name, family, False, f"{error.strerror} ({errno_name(error.errno)}).", remedy)
    return Trial(name, family, True)


def _in_each_family(name: str, attempt: Callable[[int], None]) -> Iterator[Trial]:
    for family in (4, 6):
        yield _try(name, family, functools.partial(attempt, family))


def run_trials() -> Iterator[Trial]:
    """New trials go last, since programs may read the JSON by position."""
    is_darwin = sys.platform == "darwin"
    yield from _in_each_family("ping socket", functools.partial(_echo, socket.SOCK_DGRAM))
    yield from _in_each_family("raw socket", functools.partial(_echo, socket.SOCK_RAW))
    yield from _in_each_family("tcp", _connect)
    yield from _in_each_family("udp", _send_datagram)
    # macOS has no error queue and no netlink, and gives the same facts in other ways.
    yield from _in_each_family("icmp errors" if is_darwin else "error queue", _read_error_queue)
    yield _try("kernel timestamps", None, _read_timestamp)
    yield _try("routes" if is_darwin else "netlink", None, read_network)
    yield from _in_each_family("syn probes", functools.partial(_connect, syn=True))
