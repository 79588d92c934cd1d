"""Non-blocking connections, for many short exchanges at once on one thread."""

import contextlib
import errno
import functools
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, TypeAlias

from .addresses import SOCKET_FAMILY, Address
from .descriptors import spare_descriptors
from .steps import K, T, Wait, run_concurrently

if TYPE_CHECKING:
    import ssl


# Some Pythons for macOS lack the flag. Python ignores the signal unless a program says otherwise.
NO_SIGPIPE: int = getattr(socket, "MSG_NOSIGNAL", 0)
# From a connect, these mean that this machine's kernel let nothing out.
LOCAL_REFUSALS = (
    *(errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENETUNREACH),
    *(errno.ENETDOWN, errno.EAFNOSUPPORT),
)

_MAX_AT_ONCE = 64
# Small servers keep a backlog of five, and a connect that overflows it stalls for a second.
STAGGER = 0.002
_CHUNK = 16384
# A wait that ends this long after its deadline was slept through, as in a stopped process.
_STALL = 1.0


Exchange: TypeAlias = Generator[Wait, bool, T]


@functools.cache
def _unchecked_context() -> "ssl.SSLContext":
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Stream:
    """A connection on which everything must be over by one deadline, or raise TimeoutError."""

    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self._socket: socket.socket | None = None
        self._layers: list[tuple[ssl.SSLObject, ssl.MemoryBIO, ssl.MemoryBIO]] = []
        self._unread = b""

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        if self._socket:
            self._socket.close()

    def _wait(self, events: int) -> Exchange[socket.socket]:
        assert self._socket is not None
        while True:
            was_in_time = time.monotonic() < self.deadline
            if (yield Wait(self._socket.fileno(), events, self.deadline)):
                return self._socket
            if not was_in_time or time.monotonic() < self.deadline + _STALL:
                raise TimeoutError
            self.deadline = time.monotonic() + _STALL

    def abort(self) -> None:
        """Makes the close a reset, which leaves no local port in TIME_WAIT."""
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )

    def connect_unix(self, path: str) -> Exchange[None]:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._socket.connect(path)
        yield from self._wait(select.POLLOUT)

    def connect(
        self,
        address: Address,
        port: int,
        style: int = socket.SOCK_STREAM,
        prepare: Callable[[socket.socket], None] | None = None,
    ) -> Exchange[None]:
        """`prepare` gets the socket first, to bind it."""
        self._socket = socket.socket(SOCKET_FAMILY[address.family], style)
        self._socket.setblocking(False)
        if prepare:
            prepare(self._socket)
        try:
            self._socket.connect(address.socket_address(port))
        except BlockingIOError:
            connection = yield from self._wait(select.POLLOUT)
            if error := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error, os.strerror(error)) from None

    def _send(self, data: bytes, depth: int) -> Exchange[None]:
        if depth:
            session, _, outgoing = self._layers[depth - 1]
            session.write(data)
            yield from self._send(outgoing.read(), depth - 1)
            return
        while data:
            connection = yield from self._wait(select.POLLOUT)
            data = data[connection.send(data, NO_SIGPIPE) :]

    def _receive(self, depth: int) -> Exchange[bytes]:
        if not depth:
            connection = yield from self._wait(select.POLLIN)
            return connection.recv(_CHUNK)
        import ssl

        session, incoming, _ = self._layers[depth - 1]
        while True:
            try:
                return session.read(_CHUNK)
            except ssl.SSLWantReadError:
                if not (data := (yield from self._receive(depth - 1))):
                    return b""
                incoming.write(data)

    def send(self, data: bytes) -> Exchange[None]:
        yield from self._send(data, len(self._layers))

    def receive(self) -> Exchange[bytes]:
        """Empty once the peer has closed."""
        data, self._unread = self._unread, b""
        return data or (yield from self._receive(len(self._layers)))

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def receive_exactly(self, length: int) -> Exchange[bytes]:
        data = b""
        while len(data) < length:
            if not (more := (yield from self.receive())):
                raise ConnectionResetError
            data += more
        self.unread(data[length:])
        return data[:length]

    def receive_within(self, seconds: float) -> Exchange[bytes | None]:
        """None after silence, which leaves the stream usable."""
        final, self.deadline = self.deadline, min(self.deadline, time.monotonic() + seconds)
        try:
            return (yield from self.receive())
        except TimeoutError:
            return None
        finally:
            self.deadline = max(final, self.deadline)

    def start_tls(self, host: str, *, verify: bool) -> Exchange[bool]:
        """False, with what came left unread, if the peer answers in some other protocol."""
        import ssl

        context = ssl.create_default_context() if verify else _unchecked_context()
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = context.wrap_bio(incoming, outgoing, server_hostname=host.rstrip("."))
        has_heard = False
        while True:
            try:
                session.do_handshake()
                break
            except ssl.SSLWantReadError:
                yield from self.send(outgoing.read())
            data = yield from self.receive()
            if not has_heard and data[:1] not in (b"\x15", b"\x16"):
                self.unread(data)
                return False
            has_heard = True
            incoming.write(data) if data else incoming.write_eof()
        yield from self.send(outgoing.read())
        self._layers.append((session, incoming, outgoing))
        return True


class Pacer:
    """Keeps the exchanges that share it to a rate, in sends a second."""

    def __init__(self, rate: float | None) -> None:
        self.interval = 1 / rate if rate else 0.0
        self._next = 0.0

    def wait(self, stream: Stream | None = None) -> Exchange[None]:
        """Until the next send is due. The pause is not charged to the stream's deadline."""
        now = time.monotonic()
        due = max(now, self._next)
        self._next = due + self.interval
        if stream:
            stream.deadline += due - now
        if self.interval and due > now:
            yield Wait(None, 0, due)


def run_exchanges(
    exchanges: Iterable[tuple[K, Exchange[T]]],
    budget: float,
    at_once: int | None = None,
    *,
    stagger: float = STAGGER,
) -> dict[K, T]:
    """Those that could not be begun within `budget` seconds are missing from the result."""
    at_once = max(1, min(at_once or _MAX_AT_ONCE, spare_descriptors() - 2))
    return run_concurrently(exchanges, at_once, budget, stagger=stagger)


def budget_for(timeout: float) -> float:
    """Bounds a stage that would otherwise wait on a stuck peer once for every target."""
    return 30 * max(1.0, timeout)
