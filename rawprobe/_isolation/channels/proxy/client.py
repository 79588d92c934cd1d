"""One request to one proxy: CONNECT, plain HTTP, SOCKS5, or a datagram through SOCKS5."""

import base64
import errno
import re
import socket
from typing import NamedTuple

from ...._net.addresses import Address, with_port
from ...._net.payloads import ANY_PORT, default_payloads
from ...._net.resolver import max_wait
from ...._net.streams import LOCAL_REFUSALS, Exchange, Pacer, Stream
from ...._policy.proxy_urls import Proxy
from ...middlebox import fingerprint
from ...middlebox.banner_grab import Peer, http_request, read_reply
from ...middlebox.fingerprint import Reply, ReplyKind
from . import socks5

CONNECT, PLAIN_HTTP, SOCKS5, SOCKS5_UDP = "CONNECT", "plain HTTP", "SOCKS5", "SOCKS5 UDP"
HTTP_METHODS, SOCKS_METHODS = (CONNECT, PLAIN_HTTP), (SOCKS5, SOCKS5_UDP)
DATAGRAMS = 3

NO_DATAGRAM = Reply(ReplyKind.SILENCE, "nothing came back through its UDP relay")
_RELAY_BLOCKED = socks5.refusal("a UDP relay that is closed")
_PORT_CLOSED = socks5.refusal("its UDP relay passed on an ICMP error")._replace(
    is_upstream_reset=True
)
_PROXY_AUTHENTICATION_REQUIRED = 407
_OTHER_LOGIN = re.compile(rb"(?im)^proxy-authenticate:[ \t]*(?!basic\b)([a-z][a-z0-9-]{0,19})")


class ProxyRequest(NamedTuple):
    """A `token` is the path of a plain request, a line sent through a tunnel, or a UDP payload."""

    method: str
    host: str
    port: int
    token: bytes = b""


class ProxyClient(NamedTuple):
    """A proxy at one of its addresses, with the methods that it speaks."""

    proxy: Proxy
    address: Address
    timeout: float
    pacer: Pacer
    methods: tuple[str, ...] = ()

    def connect(self, stream: Stream) -> Exchange[None]:
        if self.proxy.path:
            return stream.connect_unix(self.proxy.path)
        return stream.connect(self.address, self.proxy.port)

    def _open(self, stream: Stream) -> Exchange[Reply | None]:
        try:
            yield from self.connect(stream)
            if self.proxy.scheme == "https" and self.proxy.host:
                name = self.proxy.host.name or self.address.host
                # Credentials go only to a proxy whose certificate checks out.
                if not (yield from stream.start_tls(name, verify=bool(self.proxy.credentials))):
                    return Reply(ReplyKind.FAILURE, "it does not speak TLS")
        except OSError as error:
            return fingerprint.failed(error)
        except ImportError:
            return Reply(ReplyKind.FAILURE, "this Python has no ssl module")
        return None

    def _ask_http(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        verb, where, headers = "CONNECT", with_port(request.host, request.port), []
        if self.proxy.credentials:
            login = base64.b64encode(b":".join(self.proxy.credentials)).decode()
            headers.append(f"Proxy-Authorization: Basic {login}")
        if request.method == PLAIN_HTTP:
            # GET, since a proxy may permit nothing else. Reading stops after the head.
            verb, where = "GET", f"http://{where.removesuffix(':80')}/{request.token.decode()}"
            headers.append("Connection: close")
        yield from stream.send(http_request(verb, where, request.host, request.port, *headers))
        reply = yield from read_reply(stream, request.host)
        wants_login = reply.status == _PROXY_AUTHENTICATION_REQUIRED and self.proxy.credentials
        if wants_login and (other := _OTHER_LOGIN.search(reply.head)):
            summary = f"it wants a {other[1].decode()} login, which rawprobe cannot make"
            return Reply(ReplyKind.FAILURE, summary)
        if request.method == PLAIN_HTTP:
            return reply
        if reply.kind is ReplyKind.DATA and not reply.status:
            return socks5.NOT_A_PROXY
        return reply._replace(kind=ReplyKind.TUNNEL) if reply.status // 100 == 2 else reply

    def _ask_socks(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        login, wanted = self.proxy.credentials, (request.host, request.port)
        granted = yield from socks5.request(stream, login, socks5.CONNECT, *wanted)
        return granted if isinstance(granted, Reply) else Reply(ReplyKind.TUNNEL, "SOCKS5 success")

    def _ask_socks_udp(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        login, anywhere = self.proxy.credentials, self.address._replace(value=0).host
        relay = yield from socks5.request(stream, login, socks5.UDP_ASSOCIATE, anywhere, 0)
        if isinstance(relay, Reply):
            return relay
        # Only to the proxy itself: a peer's word is no reason to send to another address.
        reply = yield from self._send_datagrams(stream, relay.port, request)
        is_elsewhere = relay.address is None or relay.address.value not in (0, self.address.value)
        if is_elsewhere and reply in (NO_DATAGRAM, _RELAY_BLOCKED):
            return Reply(ReplyKind.FAILURE, "it names a UDP relay at another address")
        return reply

    def _whose_error(self, session: Stream, relay: Stream) -> Exchange[Reply]:
        """dante passes on a target's "port unreachable" as if its relay had sent it. A relay that
        really is closed also refuses a datagram that is for nobody, or has ended the session."""
        try:
            yield from self.pacer.wait(relay)
            yield from relay.send(socks5.FOR_NOBODY)
            yield from relay.receive_within(self.timeout / 4)
            session.deadline = relay.deadline
            has_ended = (yield from session.receive_within(0)) == b""
        except ConnectionError:
            has_ended = True
        return _RELAY_BLOCKED if has_ended else _PORT_CLOSED

    def _send_datagrams(
        self, session: Stream, relay_port: int, request: ProxyRequest
    ) -> Exchange[Reply]:
        payloads = default_payloads()
        payload = request.token or payloads.get(request.port, payloads[ANY_PORT])
        with Stream(max_wait(self.timeout)) as relay:
            try:
                yield from relay.connect(self.address, relay_port, socket.SOCK_DGRAM)
                for _ in range(DATAGRAMS):
                    yield from self.pacer.wait(relay)
                    yield from relay.send(socks5.datagram(request.host, request.port, payload))
                    if data := (yield from relay.receive_within(self.timeout / DATAGRAMS)):
                        answer = socks5.payload_of(data)
                        return fingerprint.datagram_reply(answer, request.host, request.port)
            except ConnectionRefusedError:
                return (yield from self._whose_error(session, relay))
            except OSError as error:
                blocked = (*LOCAL_REFUSALS, errno.EHOSTUNREACH)
                return _RELAY_BLOCKED if error.errno in blocked else fingerprint.failed(error)
        return NO_DATAGRAM

    def _request(self, stream: Stream, request: ProxyRequest) -> Exchange[Reply]:
        if problem := (yield from self._open(stream)):
            return problem
        socks = {SOCKS5: self._ask_socks, SOCKS5_UDP: self._ask_socks_udp}
        try:
            reply = yield from socks.get(request.method, self._ask_http)(stream, request)
            if request.token and reply.kind is ReplyKind.TUNNEL:
                yield from stream.send(request.token + b"\n")
        except OSError as error:
            return fingerprint.broken_off(error)
        return reply

    def ask(self, request: ProxyRequest) -> Exchange[Reply]:
        """Once, and at once. `Scheduler` keeps the rate, and asks again."""
        with Stream(max_wait(self.timeout)) as stream:
            reply = yield from self._request(stream, request)
            if reply.kind is not ReplyKind.TUNNEL:
                stream.abort()
        return reply

    def tunnel_peer(self, request: ProxyRequest) -> Peer:
        def dial(stream: Stream) -> Exchange[Reply | None]:
            yield from self.pacer.wait(stream)
            reply = yield from self._request(stream, request)
            if reply.kind is ReplyKind.TUNNEL:
                return None
            return Reply(ReplyKind.FAILURE, f"asked again, the proxy gave {reply.summary}")

        return Peer(request.host, request.port, dial)
