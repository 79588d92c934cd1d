"""HTTP, SOCKS5 and transparent proxies, as handlers for `Host.serve_tcp`.

tests/programs/test_mock_proxies.py holds the first two to what squid, tinyproxy and dante answer.
"""

import base64
import contextlib
import errno
import select
import socket
import struct
from urllib.parse import urlsplit

from .servers import read_exactly, read_request, respond

_CONNECT_TIMEOUT = 0.2
_SO_ORIGINAL_DST = 80


def relay(client, upstream):
    """Returns whether `upstream` said anything."""
    upstream.settimeout(None)
    has_answered = False
    poller = select.poll()
    routes = {client.fileno(): (client, upstream), upstream.fileno(): (upstream, client)}
    for descriptor in routes:
        poller.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            source, sink = routes[descriptor]
            if not (data := source.recv(65536)):
                return has_answered
            has_answered |= source is upstream
            sink.sendall(data)


class _Proxy:
    """`permits(host, port)` is the access list and `names` the only DNS that the proxy has.

    `asked` lists each (method, host, port) and `logins` each "user:password" that it was given.
    """

    def __init__(self, *, permits=lambda host, port: True, names=None, login=None):
        self.asked, self.logins = [], []
        self._permits, self._names, self._login = permits, names or {}, login

    def _resolve(self, host):
        address = self._names.get(host.lower().removesuffix("."), host)
        socket.getaddrinfo(address.encode(), None, flags=socket.AI_NUMERICHOST)
        return address

    def _connect(self, host, port):
        return socket.create_connection((self._resolve(host), port), _CONNECT_TIMEOUT)


class HttpProxy(_Proxy):
    """`connect` and `plain` say which kinds of request it relays; the others get 403.

    It names its errors as squid does. Without `labels` they are as vague as tinyproxy's.
    """

    def __init__(self, *, connect=True, plain=True, labels=True, **options):
        super().__init__(**options)
        self._labels = labels
        self._relays_connect, self._relays_plain = connect, plain

    def __call__(self, client):
        if (request := read_request(client)) is None:
            return self._refuse(client, 400, "ERR_INVALID_REQ 0")
        first, *headers = request.split("\r\n")
        method, target, version = first.split()
        tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if tunnel else target)
        if not url.hostname:
            return self._refuse(client, 400, "ERR_INVALID_URL 0")
        host, port = url.hostname, url.port or 80
        self.asked.append((method, host, port))
        logins = [
            base64.b64decode(header.split()[-1]).decode()
            for header in headers
            if header.lower().startswith("proxy-authorization:")
        ]
        self.logins += logins
        if self._login and self._login not in logins:
            challenge = 'Proxy-Authenticate: Basic realm="lab"'
            return self._refuse(client, 407, "ERR_CACHE_ACCESS_DENIED 0", challenge)
        relays = self._relays_connect if tunnel else self._relays_plain
        if not (relays and self._permits(host, port)):
            return self._refuse(client, 403, "ERR_ACCESS_DENIED 0")
        try:
            upstream = self._connect(host, port)
        except socket.gaierror:
            said = (500, "ERR_CANNOT_FORWARD 0") if tunnel else (502, "ERR_READ_ERROR 0")
            return self._refuse(client, *said)
        except OSError as error:
            return self._refuse(client, 503, f"ERR_CONNECT_FAIL {error.errno or errno.ETIMEDOUT}")
        with upstream:
            if tunnel:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                kept = [header for header in headers if not header.lower().startswith("proxy-")]
                upstream.sendall("\r\n".join([f"{method} / {version}", *kept]).encode("latin-1"))
            if not relay(client, upstream) and self._labels and not tunnel:
                self._refuse(client, 502, "ERR_ZERO_SIZE_OBJECT 0")
        return None

    def _refuse(self, client, status, error, *headers):
        if self._labels:
            respond(client, status, ["Server: lab-proxy", f"X-Squid-Error: {error}", *headers])
        else:
            respond(client, min(status, 500), ["Server: lab-proxy", *headers])


class Socks5Proxy(_Proxy):
    """As dante does, it resolves a name before it applies its rules. It relays no UDP."""

    def __call__(self, client):
        if read_exactly(client, 1) != b"\x05" or not self._authenticate(client):
            return None
        _, command, _, address_type = read_exactly(client, 4)
        if address_type == 3:
            host = self._read_counted(client).decode()
        else:
            family, size = (socket.AF_INET, 4) if address_type == 1 else (socket.AF_INET6, 16)
            host = socket.inet_ntop(family, read_exactly(client, size))
        port = int.from_bytes(read_exactly(client, 2))
        if command != 1:
            return self._reply(client, 2)
        self.asked.append(("SOCKS5", host, port))
        try:
            self._resolve(host)
        except socket.gaierror:
            return self._reply(client, 4)
        if not self._permits(host, port):
            return self._reply(client, 2)
        try:
            upstream = self._connect(host, port)
        except OSError as error:
            return self._reply(client, 5 if isinstance(error, ConnectionRefusedError) else 4)
        with upstream:
            self._reply(client, 0)
            return relay(client, upstream)

    def _authenticate(self, client):
        method = 2 if self._login else 0
        offered = method in self._read_counted(client)
        client.sendall(bytes([5, method if offered else 0xFF]))
        if not (offered and self._login):
            return offered
        read_exactly(client, 1)
        login = f"{self._read_counted(client).decode()}:{self._read_counted(client).decode()}"
        self.logins.append(login)
        client.sendall(bytes([1, login != self._login]))
        return login == self._login

    def _read_counted(self, client):
        return read_exactly(client, read_exactly(client, 1)[0])

    def _reply(self, client, code):
        client.sendall(bytes([5, code, 0, 1]) + bytes(6))


class TransparentProxy(_Proxy):
    """Sits behind an nftables `redirect`. What it does not relay goes to `otherwise`."""

    def __init__(self, *, otherwise=lambda client: None, **options):
        super().__init__(**options)
        self._otherwise = otherwise

    def __call__(self, client):
        host, port = original_destination(client)
        self.asked.append(("redirect", host, port))
        upstream = None
        if self._permits(host, port):
            with contextlib.suppress(OSError):
                upstream = self._connect(host, port)
        if upstream is None:
            return self._otherwise(client)
        with upstream:
            return relay(client, upstream)


def original_destination(client):
    if "." in client.getsockname()[0]:
        raw = client.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16)
        port, address = struct.unpack_from("!2xH4s", raw)
        return socket.inet_ntop(socket.AF_INET, address), port
    raw = client.getsockopt(socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
    port, address = struct.unpack_from("!2xH4x16s", raw)
    return socket.inet_ntop(socket.AF_INET6, address), port
