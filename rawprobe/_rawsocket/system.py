"""Opens and configures a raw socket, in the ways of Linux and macOS."""

import contextlib
import errno
import os
import socket
import sys

from .._errors import OptionError, PrivilegeError
from .._net.addresses import SOCKET_FAMILY, Address

IS_DARWIN = sys.platform == "darwin"
ICMP = {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}
HEADER_INCLUDED = {4: (socket.IPPROTO_IP, socket.IP_HDRINCL), 6: (socket.IPPROTO_IPV6, 36)}

# Numbers that the socket module does not always have.
_LEVEL = {4: socket.IPPROTO_IP, 6: socket.IPPROTO_IPV6}
TIMESTAMPS = 0x400 if IS_DARWIN else 35
_HOP_LIMITS = 37 if IS_DARWIN else 51
_IPV6_CHECKSUM = 26 if IS_DARWIN else 7
_DARWIN_BOUND_IF = {4: 25, 6: 125}
_LINUX_BINDTODEVICE, _LINUX_RCVBUFFORCE = 25, 33
_LINUX_RECVERR = {4: 11, 6: 25}

_QUEUE_SIZES = (4 << 20, 1 << 20, 1 << 18)


def open_socket(family: int, protocol: int) -> socket.socket:
    try:
        return socket.socket(SOCKET_FAMILY[family], socket.SOCK_RAW, protocol)
    except PermissionError as error:
        if IS_DARWIN and protocol == ICMP[family]:
            # There it needs no privilege and behaves as a raw socket does.
            with contextlib.suppress(OSError):
                return socket.socket(SOCKET_FAMILY[family], socket.SOCK_DGRAM, protocol)
        remedy = (
            "run as root"
            if IS_DARWIN
            else "run with CAP_NET_RAW (as root, or with `docker run --cap-add NET_RAW`), and allow"
            " it in any seccomp filter"
        )
        refusal = PrivilegeError(
            f"a raw socket cannot be opened ({error.strerror}); {remedy}. `ping`, `tcp` and `udp`"
            " need no raw socket"
        )
        refusal.errno = error.errno
        raise refusal from None
    except OSError as error:
        if error.errno != errno.EPROTONOSUPPORT:
            raise
        raise OptionError(
            f"this system has no raw IPv{family} socket for protocol {protocol}; to send it, use"
            " socket.IPPROTO_RAW and include the header"
        ) from None


def tune(sock: socket.socket, family: int) -> None:
    """None of this is needed to send or receive, so refusals are passed over."""

    def accepts(level: int, option: int, value: int) -> bool:
        try:
            sock.setsockopt(level, option, value)
        except OSError:
            return False
        return True

    accepts(socket.SOL_SOCKET, TIMESTAMPS, 1)
    if family == 6:
        accepts(socket.IPPROTO_IPV6, _HOP_LIMITS, 1)
    # The usual queue is too short for the replies to one large batch.
    if IS_DARWIN or not accepts(socket.SOL_SOCKET, _LINUX_RCVBUFFORCE, _QUEUE_SIZES[0]):
        any(accepts(socket.SOL_SOCKET, socket.SO_RCVBUF, size) for size in _QUEUE_SIZES)


def include_header(sock: socket.socket, family: int) -> None:
    if IS_DARWIN and family == 6:
        raise OptionError("macOS has no header_included for IPv6")
    sock.setsockopt(*HEADER_INCLUDED[family], 1)


def bind(sock: socket.socket, family: int, source: Address | None, interface: str | None) -> None:
    if interface and IS_DARWIN:
        sock.setsockopt(_LEVEL[family], _DARWIN_BOUND_IF[family], socket.if_nametoindex(interface))
    elif interface:
        sock.setsockopt(socket.SOL_SOCKET, _LINUX_BINDTODEVICE, os.fsencode(interface))
    if source:
        sock.bind(source.socket_address(0))


def set_ipv6_checksum(sock: socket.socket, offset: int | None) -> None:
    sock.setsockopt(socket.IPPROTO_IPV6, _IPV6_CHECKSUM, -1 if offset is None else offset)


def hears_icmp_errors(sock: socket.socket, family: int) -> bool:
    with contextlib.suppress(OSError):
        return not IS_DARWIN and bool(sock.getsockopt(_LEVEL[family], _LINUX_RECVERR[family]))
    return False
