"""The ports on which a witness accepts connections and datagrams, wherever it stands.

A proxy or gateway passes a token on only once its own connection has been accepted.
"""

import contextlib
import selectors
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.payloads import DNS_PORT
from ..._net.streams import NO_SIGPIPE
from ..tokens import TCP, UDP
from .listener import REPLY, ListenAddress, listen, receive_datagram

MAX_REQUEST = 4096
_BATCH = 64
_CONNECTION_SECONDS = 5.0

Hear = Callable[[bytes], object]
Talk = Callable[[bytes], tuple[bytes, bool]]
"""Is given what a connection brings next. Returns what to send, and whether to wait for more."""


def answer_once(hear: Hear, data: bytes) -> tuple[bytes, bool]:
    """With no more bytes than came."""
    hear(data)
    return REPLY[: len(data)], False


class _DnsStream:
    def __init__(self, hear: Hear, answer: Callable[[bytes], bytes | None]) -> None:
        self._hear, self._answer, self._got = hear, answer, b""

    def __call__(self, data: bytes) -> tuple[bytes, bool]:
        self._got += data
        self._hear(self._got)
        replies = b""
        while len(self._got) >= (end := 2 + int.from_bytes(self._got[:2])):
            if not (reply := self._answer(self._got[2:end])):
                return replies, False
            replies += len(reply).to_bytes(2) + reply
            self._got = self._got[end:]
        return replies, end <= MAX_REQUEST


class Services:
    """`serve` must be called, or buffers overflow. A subclass says what is kept and answered."""

    max_connections = 128

    def __init__(self, serves_dns: bool) -> None:
        self._serves_dns = serves_dns
        self._selector = selectors.DefaultSelector()
        self._connections: dict[socket.socket, float] = {}

    def _hear(self, source: Address, sent_to: ListenAddress, protocol: int, data: bytes) -> None:
        raise NotImplementedError

    def _answer_query(self, query: bytes, is_tcp: bool) -> bytes | None:
        return None

    def _answer_datagram(self, data: bytes) -> bytes | None:
        return None

    def _talk(self, sent_to: ListenAddress, hear: Hear) -> Talk:
        return partial(answer_once, hear)

    def watch(self, readable: Any, handle: Callable[[], object]) -> None:
        self._selector.register(readable, selectors.EVENT_READ, handle)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.close()
        self._selector.close()

    def _listen(self, endpoint: ListenAddress, style: int) -> socket.socket:
        listener = socket.socket(SOCKET_FAMILY[endpoint.address.family], style)
        try:
            listen(listener, endpoint)
        except OSError:
            listener.close()
            raise
        if style == socket.SOCK_STREAM:
            self.watch(listener, partial(self._accept, listener))
        else:
            self.watch(listener, partial(self._read_datagrams, listener, endpoint))
        return listener

    def _read_datagrams(self, listener: socket.socket, endpoint: ListenAddress) -> None:
        with contextlib.suppress(OSError):
            for _ in range(_BATCH):
                got = receive_datagram(listener, endpoint)
                self._hear(got.source.address, got.destination, UDP, got.data)
                is_dns = endpoint.port == DNS_PORT and self._serves_dns
                reply = is_dns and self._answer_query(got.data, is_tcp=False)
                got.answer(reply or self._answer_datagram(got.data))

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for _ in range(_BATCH):
                connection, peer = listener.accept()
                sent_to = ListenAddress.of(connection.getsockname())
                hear = partial(self._hear, ListenAddress.of(peer).address, sent_to, TCP)
                if sent_to.port == DNS_PORT and self._serves_dns:
                    answer = partial(self._answer_query, is_tcp=True)
                    self._converse(connection, _DnsStream(hear, answer))
                else:
                    self._converse(connection, self._talk(sent_to, hear))

    def _converse(self, connection: socket.socket, talk: Talk) -> None:
        connection.setblocking(False)
        if len(self._connections) >= self.max_connections:
            self._hang_up(next(iter(self._connections)))
        self._connections[connection] = time.monotonic() + _CONNECTION_SECONDS
        self.watch(connection, partial(self._read_stream, connection, talk))
        self._read_stream(connection, talk)

    def _hang_up(self, connection: socket.socket) -> None:
        if self._connections.pop(connection, None):
            self._selector.unregister(connection)
            connection.close()

    def _read_stream(self, connection: socket.socket, talk: Talk) -> None:
        try:
            if data := connection.recv(MAX_REQUEST):
                reply, wants_more = talk(data)
                connection.send(reply, NO_SIGPIPE)
                if wants_more:
                    return
        except BlockingIOError:
            return
        except OSError:
            pass
        self._hang_up(connection)

    def serve(self, seconds: float) -> bool:
        """Handles what has come, after waiting at most this long. True if anything had."""
        ready = self._selector.select(seconds)
        for key, _ in ready:
            key.data()
        now = time.monotonic()
        for connection in [each for each, end in self._connections.items() if end < now]:
            self._hang_up(connection)
        return bool(ready)
