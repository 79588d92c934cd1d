"""What runs on the demo's hosts. Each server lasts as long as the process."""

import contextlib
import re
import socket
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from .._net.addresses import Address
from .._verify.witness.listener import Witness, parse_endpoints

_CONNECT_SECONDS = 0.5
_MAX_HEAD_BYTES = 8192


def _in_background(work: Callable[..., object], *arguments: object) -> None:
    def quietly() -> None:
        # A prober hangs up at any point.
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def answer_on(ports: str) -> None:
    """Accepts TCP and answers UDP, on every address."""
    witness = Witness(parse_endpoints([f"[::]:{ports}"]))

    def serve() -> None:
        while True:
            list(witness.poll(1))

    _in_background(serve)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    while data := source.recv(1 << 16):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, pattern: str) -> None:
    with client:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if len(head) > _MAX_HEAD_BYTES or not (byte := client.recv(1)):
                return
            head += byte
        try:
            method, target, _ = head.decode().split(maxsplit=2)
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            if not re.match(pattern, f"{url.hostname}") or (pattern and url.port != 443):
                client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            # Addresses only: a name could reach the machine's resolver through a local socket.
            host = Address.from_text(url.hostname or "").host
            upstream = socket.create_connection((host, url.port or 80), _CONNECT_SECONDS)
        except (OSError, ValueError):
            client.sendall(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
            return
        with upstream:
            upstream.settimeout(None)
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                upstream.sendall(head)
            _in_background(_pour, client, upstream)
            _pour(upstream, client)


def proxy(address: str, port: int, pattern: str = "") -> None:
    """With a pattern, it relays only to port 443 of the hosts whose names begin with a match."""
    listener = socket.create_server((address, port))

    def serve() -> None:
        while True:
            _in_background(_relay, listener.accept()[0], pattern)

    _in_background(serve)
