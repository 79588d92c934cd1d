"""All of a raw socket but the waiting.

A send or a receive is a generator that yields each wait it needs, so the blocking class and the
asyncio class differ only in how they wait. No lock is held across a wait.
"""

import contextlib
import errno
import math
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable
from ipaddress import IPv4Address, IPv6Address
from typing import Any, Literal, NamedTuple, Self, SupportsBytes, TypeVar, overload

from .. import _batch
from .._errors import OptionError, TargetError
from .._net.addresses import SOCKET_FAMILY, zone_name
from .._packet.ipv4 import IPv4
from .._packet.ipv6 import IPv6
from .._probing.options import (
    check_integer,
    checked_options,
    checked_seconds,
    only_family,
    source_address,
)
from .._public import public
from .._targets.syntax import parse_target
from .._text import plural, quoted
from . import system

SEND_TIMEOUT = 5.0
_LARGEST_PACKET = 65535
_MAX_AT_ONCE = 65536
_SHORTAGE_NAP = 0.002
_WITH_PSEUDO_HEADER = (socket.IPPROTO_TCP, socket.IPPROTO_UDP)

Data = bytes | bytearray | memoryview | SupportsBytes
Destination = str | IPv4Address | IPv6Address | tuple[str, int] | tuple[str, int, int, int]
Message = tuple[Data, Destination | None] | Data
OnError = Callable[[int, Exception], object]


@public()
class Received(NamedTuple):
    """One packet. `data` begins with the IP header in IPv4, and after it in IPv6."""

    data: bytes
    address: str
    timestamp: float | None
    """When the kernel received it, on the clock of `time.time`."""
    ttl: int | None
    truncated: bool
    """Whether it was longer than the socket's `buffer_size`."""

    @property
    def payload(self) -> bytes:
        """What follows the IP header, in either family."""
        if ":" in self.address or not self.data:
            return self.data
        return self.data[(self.data[0] & 0x0F) * 4 :]

    def to_dict(self) -> dict[str, Any]:
        """With `data` in hexadecimal, so that it can be written as JSON."""
        return {**self._asdict(), "data": self.data.hex()}


class SocketWait(NamedTuple):
    """Ends when the socket is ready or closed, or after `seconds`. It may end early."""

    until: Literal["readable", "writable"] | None
    seconds: float
    others: tuple[int, ...] = ()
    """Descriptors to watch in place of the socket's."""


Result = TypeVar("Result")
SocketSteps = Generator[SocketWait, None, Result]

# Lets other tasks run while the socket is never idle.
TURN = SocketWait(None, 0)


def checked_timeout(timeout: float | None) -> float:
    return math.inf if timeout is None else checked_seconds("timeout", timeout, allow_zero=True)


class BaseRawSocket:
    def __init__(
        self,
        family: int | str,
        protocol: int,
        header_included: bool = False,
        *,
        source: str | IPv4Address | IPv6Address | None = None,
        interface: str | None = None,
        buffer_size: int = _LARGEST_PACKET,
        checksum_offset: int | None = None,
    ) -> None:
        """Opens a raw socket for one IP protocol. Raises `PrivilegeError` if that is not allowed.

        family: `socket.AF_INET` or `socket.AF_INET6`; 4 or 6.
        header_included: each packet sent begins with its own IP header.
        source, interface: where to send from, and the only place to receive at.
        buffer_size: the most bytes kept of a received packet.
        checksum_offset: where to write a checksum into each packet sent.
        """
        options = checked_options(family=family, source=source, interface=interface)
        if (version := only_family(options, None)) is None:
            raise OptionError("family must be 4 or 6, not None")
        protocol = check_integer("protocol", protocol, 0, 255)
        buffer_size = check_integer("buffer_size", buffer_size, 1, _LARGEST_PACKET)
        if not isinstance(header_included, bool):
            raise OptionError(f"header_included must be a bool, not {quoted(header_included)}")
        self._version, self._protocol, self._interface = version, protocol, interface
        self._source = source_address(options)
        self._header_included = header_included or protocol == socket.IPPROTO_RAW
        self._checksum_offset: int | None = None
        self._is_closed = False
        self._wakers: set[Callable[[], object]] = set()
        # Held while the descriptor is in use, so that `close` cannot free its number for reuse.
        self._send_lock, self._receive_lock = threading.RLock(), threading.RLock()
        self._inbox = _batch.Inbox(Received, zone_name, buffer_size, system.IS_DARWIN)
        self._socket = system.open_socket(version, protocol)
        try:
            self._configure(checksum_offset)
        except BaseException:
            self.close()
            raise

    def _configure(self, checksum_offset: int | None) -> None:
        self._socket.setblocking(False)
        system.tune(self._socket, self._version)
        if self._header_included:
            system.include_header(self._socket, self._version)
        if checksum_offset is not None:
            self.checksum_offset = checksum_offset
        if self._source or self._interface:
            system.bind(self._socket, self._version, self._source, self._interface)
            # Until it was bound, the socket took packets from everywhere.
            self._inbox.receive(self._socket, _MAX_AT_ONCE)

    @property
    def family(self) -> socket.AddressFamily:
        """`socket.AF_INET` or `socket.AF_INET6`."""
        return SOCKET_FAMILY[self._version]

    @property
    def protocol(self) -> int:
        """The IP protocol number."""
        return self._protocol

    @property
    def header_included(self) -> bool:
        """Whether each packet sent begins with its own IP header."""
        return self._header_included

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._is_closed

    @property
    def dropped(self) -> int | None:
        """How many packets the kernel has dropped at this socket; None if it will not say."""
        with self._receive_lock:
            return self._inbox.dropped(self._open_socket())

    @property
    def checksum_offset(self) -> int | None:
        """Where a checksum is written into each packet sent. It may be changed between sends."""
        return self._checksum_offset

    @checksum_offset.setter
    def checksum_offset(self, offset: int | None) -> None:
        if offset is not None:
            offset = self._checked_checksum_offset(offset)
        with self._send_lock:
            if self._version == 6 and self._protocol != socket.IPPROTO_ICMPV6:
                system.set_ipv6_checksum(self._open_socket(), offset)
            self._checksum_offset = offset

    def _checked_checksum_offset(self, offset: int) -> int:
        offset = check_integer("checksum_offset", offset, 0, _LARGEST_PACKET - 2)
        if offset % 2:
            raise OptionError(f"checksum_offset must be even, not {offset}")
        if self._header_included:
            raise OptionError(
                "checksum_offset does not go with header_included; rawprobe.packet computes the"
                " checksums of a whole packet"
            )
        if self._version == 6 and self._protocol == socket.IPPROTO_ICMPV6 and offset != 2:
            raise OptionError(f"an ICMPv6 checksum is at offset 2, not {offset}")
        if self._version == 4 and self._protocol in _WITH_PSEUDO_HEADER and not self._source:
            raise OptionError("a TCP or UDP checksum covers the source address, so give `source`")
        return offset

    def fileno(self) -> int:
        """The descriptor, which is non-blocking; -1 once closed."""
        return self._socket.fileno()

    @overload
    def getsockopt(self, level: int, option: int) -> int: ...
    @overload
    def getsockopt(self, level: int, option: int, size: int) -> bytes: ...
    def getsockopt(self, level: int, option: int, size: int | None = None) -> int | bytes:
        """An integer, or up to `size` bytes."""
        with self._send_lock:
            if size is None:
                return self._open_socket().getsockopt(level, option)
            return self._open_socket().getsockopt(level, option, size)

    def setsockopt(self, level: int, option: int, value: int | bytes) -> None:
        """As for `socket.socket`."""
        with self._send_lock:
            self._open_socket().setsockopt(level, option, value)
            if (level, option) == system.HEADER_INCLUDED[self._version]:
                self._header_included = bool(self.getsockopt(level, option))

    def close(self) -> None:
        """Safe twice, and from any thread. A send or receive that is waiting raises `OSError`."""
        self._is_closed = True
        # Whoever takes a lock after this sees the flag.
        for lock in (self._send_lock, self._receive_lock):
            with lock:
                pass
        with self._send_lock:
            self._socket.close()
        for wake in self._wakers.copy():
            wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self._is_closed else f"fd={self.fileno()}"
        header = ", header included" if self._header_included else ""
        return f"<RawSocket IPv{self._version}, protocol {self._protocol}{header}, {state}>"

    def _open_socket(self) -> socket.socket:
        if self._is_closed:
            raise OSError(errno.EBADF, "the raw socket is closed")
        return self._socket

    @contextlib.contextmanager
    def _until_closed(self) -> Generator[None, None, None]:
        try:
            yield
        except OSError as error:
            if error.errno != errno.EBADF or not self._is_closed:
                raise

    def _locate(self, given: object) -> tuple[bytes, int]:
        """The bytes and zone of an address that is not plain text of the right family."""
        match given:
            case str() | IPv4Address() | IPv6Address():
                text = str(given)
            case (str(host), 0) | (str(host), 0, 0, 0):
                text = host
            case (str(host), 0, 0, int(zone)):
                text = f"{host.partition('%')[0]}%{zone}"
            case _:
                raise TargetError(f"{quoted(given)} is not an IP address; raw sockets have no port")
        zone_of_socket = self._interface or (self._source.zone if self._source else "")
        target = parse_target(text, zone_of_socket)
        if target.first is None or target.size > 1:
            raise TargetError(f"{quoted(text)} is not one IP address; a raw socket takes no names")
        if target.first.family != self._version:
            raise TargetError(f"{quoted(text)} is not IPv{self._version}, as this socket is")
        return target.first.packed, target.first.zone_index()

    def _source_for(self, destination: object) -> str:
        if self._source:
            return self._source.host
        packed, zone = self._locate(destination)
        where = (socket.inet_ntop(self.family, packed), 9, *((0, zone) if zone else ()))
        # Connecting a UDP socket chooses a route and sends nothing.
        with socket.socket(self.family, socket.SOCK_DGRAM) as route:
            route.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            system.bind(route, self._version, None, self._interface)
            route.connect(where)
            return str(route.getsockname()[0]).partition("%")[0]

    def _with_source(self, packet: Data, address: object) -> Data:
        """Layers that name no source get the route's, and the checksums that follow from it."""
        if not isinstance(packet, IPv4 | IPv6) or packet.src not in ("0.0.0.0", "::"):
            return packet
        return packet.replace(src=self._source_for(address or packet.dst))

    def _outbox(self, messages: Iterable[Message]) -> _batch.Outbox:
        # In IPv6 the kernel writes the checksum.
        offset = self._checksum_offset if self._version == 4 else None
        covers_source = self._protocol in _WITH_PSEUDO_HEADER
        return _batch.Outbox(
            messages,
            self._locate,
            self._with_source,
            self._version,
            self._protocol,
            self._header_included,
            -1 if offset is None else offset,
            self._source.packed if self._source and covers_source else b"",
            system.IS_DARWIN,
        )

    def _flushing(
        self, outbox: _batch.Outbox, max_wait: float, before_send: Callable[[], object] | None
    ) -> SocketSteps[Exception | None]:
        """Sends one batch. Returns the error of the first message that would not go."""
        sent, deadline = -1, 0.0
        while True:
            with self._send_lock:
                if before_send is not None:
                    before_send()
                error = outbox.send(self._open_socket())
                if error and system.hears_icmp_errors(self._socket, self._version):
                    # It may have been an earlier packet's, which fails one send.
                    error = outbox.send(self._socket)
            if not isinstance(error, OSError) or error.errno not in (errno.EAGAIN, errno.ENOBUFS):
                return error
            if outbox.sent > sent:
                sent, deadline = outbox.sent, time.monotonic() + max_wait
            if (left := deadline - time.monotonic()) <= 0:
                message = f"no room to send within the timeout ({error.strerror})"
                return TimeoutError(errno.ETIMEDOUT, message, error.filename)
            # Nothing announces the end of ENOBUFS.
            is_full = error.errno == errno.EAGAIN
            yield (
                SocketWait("writable", left)
                if is_full
                else SocketWait(None, min(left, _SHORTAGE_NAP))
            )

    def _sending(
        self,
        data: Data,
        address: Destination | None,
        timeout: float | None,
        before_send: Callable[[], object] | None,
    ) -> SocketSteps[int]:
        max_wait, outbox = checked_timeout(timeout), self._outbox([(data, address)])
        outbox.refill()
        if error := (yield from self._flushing(outbox, max_wait, before_send)):
            raise error
        yield TURN
        return outbox.sent_bytes

    def _sending_many(
        self, messages: Iterable[Message], timeout: float | None, on_error: OnError | None
    ) -> SocketSteps[int]:
        if on_error is not None and not callable(on_error):
            raise OptionError(f"on_error must be callable, not {quoted(on_error)}")
        self._open_socket()
        max_wait, outbox = checked_timeout(timeout), self._outbox(messages)
        while outbox.refill():
            if error := (yield from self._flushing(outbox, max_wait, None)):
                index = outbox.sent + outbox.skipped
                if on_error is None:
                    error.add_note(f"At index {index}, after sending {plural(index, 'message')}.")
                    raise error
                on_error(index, error)
                outbox.skip()
            yield TURN
        return outbox.sent

    def _receiving_many(self, count: int, timeout: float | None) -> SocketSteps[list[Received]]:
        count = check_integer("count", count, 1, _MAX_AT_ONCE)
        deadline = time.monotonic() + checked_timeout(timeout)
        # Before the read, never after: a task that is cancelled must not take packets with it.
        yield TURN
        while True:
            with self._receive_lock:
                packets = self._inbox.receive(self._open_socket(), count)
            if packets or (left := deadline - time.monotonic()) <= 0:
                return packets
            yield SocketWait("readable", left)

    def _receiving(self, timeout: float | None) -> SocketSteps[Received]:
        if packets := (yield from self._receiving_many(1, timeout)):
            return packets[0]
        raise TimeoutError(errno.ETIMEDOUT, f"nothing was received in {timeout} s")
