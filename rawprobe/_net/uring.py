"""Sockets that are made and used through io_uring, whose requests a seccomp filter never sees."""

import errno
import os
import select
import socket
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _uring

_Result = TypeVar("_Result")
_SOCK_CLOEXEC = 0o2000000


def uring_refusal(family: int = socket.AF_INET) -> int | None:
    """The errno for which io_uring gives no socket here, or None if it does. Sends nothing."""
    try:
        UringSocket(family, socket.SOCK_DGRAM).close()
    except OSError as error:
        return error.errno
    return None


def _sockaddr(family: int, address: Any) -> bytes:
    head = struct.pack("=H", family)
    if family == socket.AF_UNIX:
        return head + os.fsencode(address)
    port, flow, zone = (*address[1:], 0, 0)[:3]
    packed = socket.inet_pton(family, address[0])
    if family == socket.AF_INET:
        return head + struct.pack("!H4s8x", port, packed)
    return head + struct.pack("!HI16s", port, flow, packed) + struct.pack("=I", zone)


class UringSocket(socket.socket):
    """An IP or Unix socket. The methods below use io_uring, and the rest their system calls.

    Hosts are addresses, never names. Timeouts are as for any socket.
    """

    def __init__(self, family: int, style: int = socket.SOCK_STREAM, protocol: int = 0) -> None:
        self._ring = _uring.Ring()
        descriptor = self._ring.socket(family, style | _SOCK_CLOEXEC, protocol)
        super().__init__(family, style, protocol, descriptor)

    def close(self) -> None:
        super().close()
        vars(self).pop("_ring", None)

    def _wait(self, events: int) -> None:
        poller, timeout = select.poll(), self.gettimeout()
        poller.register(self, events)
        if not poller.poll(None if timeout is None else timeout * 1000):
            raise TimeoutError("timed out")

    def _when_ready(self, events: int, call: Callable[[], _Result]) -> _Result:
        while True:
            try:
                return call()
            except BlockingIOError as error:
                if error.errno != errno.EAGAIN or not self.getblocking():
                    raise
            self._wait(events)

    def bind(self, address: Any, /) -> None:
        self._ring.bind(self.fileno(), _sockaddr(self.family, address))

    def setsockopt(self, level: int, name: int, value: Any, /, *_: Any) -> None:
        packed = struct.pack("=i", value) if isinstance(value, int) else bytes(value)
        self._ring.set_option(self.fileno(), level, name, packed)

    def getsockopt(self, level: int, name: int, /, *size: Any) -> Any:
        if (level, name, *size) == (socket.SOL_SOCKET, socket.SO_ERROR):
            return self._ring.take_error(self.fileno())
        return super().getsockopt(level, name, *size)

    def connect(self, address: Any, /) -> None:
        try:
            self._ring.connect(self.fileno(), _sockaddr(self.family, address))
        except BlockingIOError:
            if not self.getblocking():
                raise
            self._wait(select.POLLOUT)
            if number := self._ring.take_error(self.fileno()):
                raise OSError(number, os.strerror(number)) from None

    def connect_ex(self, address: Any, /) -> int:
        try:
            self.connect(address)
        except OSError as error:
            return error.errno or errno.EAGAIN
        return 0

    def _send(self, data: bytes, flags: int, peer: bytes) -> int:
        send = self._ring.send
        return self._when_ready(select.POLLOUT, lambda: send(self.fileno(), data, flags, peer))

    def send(self, data: Any, flags: int = 0, /) -> int:
        return self._send(bytes(data), flags, b"")

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        left = bytes(data)
        while left := left[self.send(left, flags) :]:
            pass

    def sendto(self, data: Any, /, *flags_and_address: Any) -> int:
        *flags, address = flags_and_address
        return self._send(bytes(data), sum(flags), _sockaddr(self.family, address))

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        receive = self._ring.receive
        return self._when_ready(select.POLLIN, lambda: receive(self.fileno(), size, flags))
