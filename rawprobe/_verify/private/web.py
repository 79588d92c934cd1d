"""What a host of the private internet says on a connection: TLS, HTTP, or a word. No I/O."""

import contextlib
import re
import ssl
from collections.abc import Callable

from ..witness.services import MAX_REQUEST, Hear, answer_once

_TLS_HANDSHAKE = b"\x16\x03"
_REQUEST = re.compile(rb"[A-Z]{3,10} \S")


class Conversation:
    """Each host has one site, whatever name it is asked for."""

    def __init__(self, host: str, hear: Hear, context: Callable[[], ssl.SSLContext]) -> None:
        self._host, self._hear, self._context = host, hear, context
        self._got = b""
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    def _page(self) -> bytes:
        body = f"{self._host} in a private internet\n".encode()
        head = (
            "HTTP/1.1 200 OK\r\nServer: rawprobe-witness\r\nContent-Type: text/plain\r\n"
            f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + body * (not self._got.startswith(b"HEAD "))

    def _in_the_clear(self, data: bytes) -> tuple[bytes, bool]:
        self._got += data
        if not _REQUEST.match(self._got):
            return answer_once(self._hear, self._got)
        self._hear(self._got)
        if re.search(rb"\n\r?\n", self._got) or len(self._got) > MAX_REQUEST:
            return self._page(), False
        return b"", True

    def _over_tls(self, tls: ssl.SSLObject, data: bytes) -> tuple[bytes, bool]:
        self._incoming.write(data)
        wants_more = True
        with contextlib.suppress(ssl.SSLWantReadError):
            while wants_more:
                plain = tls.read(MAX_REQUEST)
                reply, wants_more = self._in_the_clear(plain) if plain else (b"", False)
                if reply:
                    tls.write(reply)
            tls.unwrap()
        return self._outgoing.read(), wants_more

    def __call__(self, data: bytes) -> tuple[bytes, bool]:
        if not (self._tls or self._got) and data.startswith(_TLS_HANDSHAKE):
            self._tls = self._context().wrap_bio(self._incoming, self._outgoing, server_side=True)
        return self._over_tls(self._tls, data) if self._tls else self._in_the_clear(data)
