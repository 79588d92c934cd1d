"""The three ways of asking a proxy for a host: CONNECT, plain HTTP and SOCKS5 (RFC 1928, 1929)."""

import base64
from typing import NamedTuple

from ..._net.addresses import Address, with_port
from ..._net.resolver import max_wait
from ..._net.streams import Exchange, Stream
from ..middlebox import fingerprint
from ..middlebox.banner_grab import Peer, http_request, read_reply
from ..middlebox.fingerprint import Reply, ReplyKind
from ..policy.proxy_urls import Proxy

CONNECT, PLAIN_HTTP, SOCKS5 = "CONNECT", "plain HTTP", "SOCKS5"

_NO_LOGIN, _PASSWORD = 0, 2
_SOCKS_GOT_NOWHERE, _SOCKS_GOT_RESET = (3, 4, 6), 5
_SOCKS_REFUSALS = {
    1: "general failure",
    2: "not allowed",
    3: "network unreachable",
    4: "host unreachable",
    5: "connection refused",
    6: "TTL expired",
}
_NOT_A_PROXY = Reply(ReplyKind.FAILURE, "its reply was in some other protocol")


class ProxyRequest(NamedTuple):
    method: str
    host: str
    port: int


class ProxyClient(NamedTuple):
    proxy: Proxy
    address: Address
    timeout: float

    def _connect(self, stream: Stream) -> Exchange[None]:
        yield from stream.connect(self.address, self.proxy.port)
        if self.proxy.scheme == "https" and self.proxy.host:
            name = self.proxy.host.name or self.address.host
            # Credentials go only to a proxy whose certificate checks out.
            if not (yield from stream.start_tls(name, verify=self.proxy.credentials is not None)):
                raise OSError(0, "it does not speak TLS")

    def _ask_http(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        authority, headers = with_port(request.host, request.port), []
        if self.proxy.credentials:
            token = base64.b64encode(b":".join(self.proxy.credentials)).decode()
            headers.append(f"Proxy-Authorization: Basic {token}")
        if request.method == PLAIN_HTTP:
            # GET, since a proxy may permit nothing else. Reading stops after the head.
            url = f"http://{authority.removesuffix(':80')}/"
            headers.append("Connection: close")
            yield from stream.send(http_request("GET", url, request.host, request.port, *headers))
            return (yield from read_reply(stream, request.host))
        yield from stream.send(
            http_request("CONNECT", authority, request.host, request.port, *headers)
        )
        reply = yield from read_reply(stream, request.host)
        if reply.kind is ReplyKind.DATA and not reply.status:
            return _NOT_A_PROXY
        return reply._replace(kind=ReplyKind.TUNNEL) if reply.status // 100 == 2 else reply

    def _greet_socks(self, stream: Stream) -> Exchange[Reply | None]:
        offered = [_NO_LOGIN, _PASSWORD] if self.proxy.credentials else [_NO_LOGIN]
        yield from stream.send(bytes([5, len(offered), *offered]))
        version, method = yield from stream.receive_exactly(2)
        if version != 5:
            return _NOT_A_PROXY
        if method == _PASSWORD and self.proxy.credentials:
            fields = (bytes([len(field[:255])]) + field[:255] for field in self.proxy.credentials)
            yield from stream.send(b"\x01" + b"".join(fields))
            method = (yield from stream.receive_exactly(2))[1]
        return (
            None if method == 0 else Reply(ReplyKind.DATA, "a demand for a login", is_refusal=True)
        )

    def _ask_socks(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        if problem := (yield from self._greet_socks(stream)):
            return problem
        try:
            address = Address.from_text(request.host)
            wanted = bytes([1 if address.family == 4 else 4]) + address.packed
        except OSError:
            wanted = bytes([3, len(request.host)]) + request.host.encode()
        yield from stream.send(b"\x05\x01\x00" + wanted + request.port.to_bytes(2))
        version, code = yield from stream.receive_exactly(2)
        if version != 5:
            return _NOT_A_PROXY
        if code:
            summary = f"SOCKS5 {_SOCKS_REFUSALS.get(code, f'error {code}')}"
            return Reply(
                ReplyKind.DATA,
                summary,
                is_refusal=True,
                is_upstream_failure=code in _SOCKS_GOT_NOWHERE,
                is_upstream_reset=code == _SOCKS_GOT_RESET,
            )
        _, address_type, first_byte = yield from stream.receive_exactly(3)
        yield from stream.receive_exactly({1: 3, 4: 15}.get(address_type, first_byte) + 2)
        return Reply(ReplyKind.TUNNEL, "SOCKS5 success")

    def _request(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        try:
            yield from self._connect(stream)
        except OSError as error:
            return fingerprint.failed(error)
        except ImportError:
            return Reply(ReplyKind.FAILURE, "this Python has no ssl module")
        try:
            return (
                yield from (self._ask_socks if request.method == SOCKS5 else self._ask_http)(
                    stream, request
                )
            )
        except OSError as error:
            return fingerprint.broken_off(error)

    def ask(self, request: ProxyRequest) -> Exchange[Reply]:
        """A second time if no answer came, since a busy proxy's silence or close is no refusal."""
        for _ in range(2):
            with Stream(max_wait(self.timeout)) as stream:
                reply = yield from self._request(stream, request)
            if reply.kind not in (ReplyKind.FAILURE, ReplyKind.CLOSE):
                break
        return reply

    def tunnel_peer(self, request: ProxyRequest) -> Peer:
        def dial(stream: Stream) -> Exchange[Reply | None]:
            reply = yield from self._request(stream, request)
            if reply.kind is ReplyKind.TUNNEL:
                return None
            return Reply(ReplyKind.FAILURE, f"asked again, the proxy gave {reply.summary}")

        return Peer(request.host, request.port, dial)

    def try_connect(self) -> Exchange[OSError | None]:
        """Why the proxy cannot be connected to, or None if it can."""
        with Stream(max_wait(self.timeout)) as stream:
            try:
                yield from stream.connect(self.address, self.proxy.port)
            except OSError as error:
                return error
        return None

    def methods(self) -> Exchange[list[str]]:
        """Those of its scheme, and the others if the same port turns out to speak them too."""
        is_socks = self.proxy.scheme.startswith("socks")
        speaks_both = False
        with Stream(self.timeout / 4) as stream:
            try:
                if self.proxy.scheme != "https":
                    yield from self._connect(stream)
                    yield from stream.send(
                        b"OPTIONS * HTTP/1.0\r\n\r\n" if is_socks else b"\x05\x01\x00"
                    )
                    opening = yield from stream.receive()
                    speaks_both = opening.startswith(b"HTTP/" if is_socks else b"\x05")
            except OSError:
                speaks_both = False
        if speaks_both:
            return [CONNECT, PLAIN_HTTP, SOCKS5]
        return [SOCKS5] if is_socks else [CONNECT, PLAIN_HTTP]
