"""One request to one proxy: CONNECT, plain HTTP, SOCKS, or a datagram through SOCKS5."""

import base64
import errno
import socket
from typing import NamedTuple

from ...._evidence.replies import Reply, Sign, Speaker, fact, local_failure, not_sent
from ...._evidence.requests import PLAIN_HTTP, SOCKS4, SOCKS5, SOCKS5_UDP, Opener, Request
from ...._net.addresses import Address, with_port
from ...._net.payloads import ANY_PORT, default_payloads
from ...._net.resolver import max_wait
from ...._net.streams import LOCAL_REFUSALS, Exchange, Pacer, Stream
from ...._policy.proxy_urls import Proxy
from .. import signs
from ..openers import ask_in_turn, http_request, read_reply
from . import socks

DATAGRAMS = 3

_NO_DATAGRAM = fact(Sign.SILENCE, "no-datagram")
_RELAY_BLOCKED = fact(Sign.REFUSED, "relay-closed", speaker=Speaker.FILTER)
_PORT_CLOSED = fact(Sign.PORT_CLOSED, "relay-icmp", speaker=Speaker.FILTER)
_LOGIN_REQUIRED = 407
# GET, since a proxy may permit nothing else. Reading stops after the head.
_PLAIN = Opener("", verb="GET")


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
                    return not_sent("no-tls")
        except OSError as error:
            return local_failure(error)
        except ImportError:
            return not_sent("no-ssl")
        return None

    def _login(self) -> list[str]:
        if not self.proxy.credentials:
            return []
        login = base64.b64encode(b":".join(self.proxy.credentials)).decode()
        return [f"Proxy-Authorization: Basic {login}"]

    def _ask_plainly(self, stream: Stream, request: Request, port: int) -> Exchange[Reply]:
        opener = request.opener or _PLAIN
        url = f"http://{with_port(request.host, port).removesuffix(':80')}/{opener.token.decode()}"
        host, headers = opener.host or request.host, [*self._login(), "Connection: close"]
        heads = [http_request(opener.verb, url, host, port, *headers)]
        if listed := opener.after:
            heads.insert(0, http_request("HEAD", f"http://{listed}/", listed, 80, *self._login()))
        reply = yield from ask_in_turn(stream, host, *heads)
        is_own = reply.status == _LOGIN_REQUIRED or (reply.status and reply.detail.items)
        return reply._replace(speaker=Speaker.FILTER) if is_own else reply

    def _ask_connect(self, stream: Stream, request: Request, port: int) -> Exchange[Reply]:
        where = with_port(request.host, port)
        yield from stream.send(http_request("CONNECT", where, request.host, port, *self._login()))
        reply = yield from read_reply(stream, request.host)
        if reply.detail.kind == "data":
            return socks.NOT_A_PROXY
        if reply.sign is Sign.ANSWER:
            reply = reply._replace(sign=Sign.RELAYED if reply.status < 300 else Sign.OTHER)
        if reply.sign is Sign.RELAYED and reply.status < 300:
            reply = reply._replace(fingerprint=None)
        return reply._replace(speaker=Speaker.FILTER)

    def _ask_socks4(self, stream: Stream, request: Request, port: int) -> Exchange[Reply]:
        user, _ = self.proxy.credentials or (b"", b"")
        return socks.request_by_socks4(stream, user, request.host, port)

    def _ask_socks5(self, stream: Stream, request: Request, port: int) -> Exchange[Reply]:
        login = self.proxy.credentials
        granted = yield from socks.request(stream, login, socks.CONNECT, request.host, port)
        return granted if isinstance(granted, Reply) else socks.said(0)

    def _ask_socks_udp(self, stream: Stream, request: Request, port: int) -> Exchange[Reply]:
        login, anywhere = self.proxy.credentials, self.address._replace(value=0).host
        relay = yield from socks.request(stream, login, socks.UDP_ASSOCIATE, anywhere, 0)
        if isinstance(relay, Reply):
            return relay
        # Only to the proxy itself: a peer's word is no reason to send to another address.
        reply = yield from self._send_datagrams(stream, relay.port, request, port)
        is_elsewhere = relay.address is None or relay.address.value not in (0, self.address.value)
        if is_elsewhere and reply in (_NO_DATAGRAM, _RELAY_BLOCKED):
            return not_sent("relay-elsewhere")
        return reply

    def _whose_error(self, session: Stream, relay: Stream) -> Exchange[Reply]:
        """dante passes on a target's "port unreachable" as if its relay had sent it. A relay that
        really is closed also refuses a datagram that is for nobody, or has ended the session."""
        try:
            yield from self.pacer.wait(relay)
            yield from relay.send(socks.FOR_NOBODY)
            yield from relay.receive_within(self.timeout / 4)
            session.deadline = relay.deadline
            has_ended = (yield from session.receive_within(0)) == b""
        except ConnectionError:
            has_ended = True
        return _RELAY_BLOCKED if has_ended else _PORT_CLOSED

    def _send_datagrams(
        self, session: Stream, relay_port: int, request: Request, port: int
    ) -> Exchange[Reply]:
        payloads = default_payloads()
        payload = request.opener.token if request.opener else payloads.get(port, payloads[ANY_PORT])
        with Stream(max_wait(self.timeout)) as relay:
            try:
                yield from relay.connect(self.address, relay_port, socket.SOCK_DGRAM)
                for _ in range(DATAGRAMS):
                    yield from self.pacer.wait(relay)
                    yield from relay.send(socks.datagram(request.host, port, payload))
                    if data := (yield from relay.receive_within(self.timeout / DATAGRAMS)):
                        return signs.datagram_reply(socks.payload_of(data), request.host, port)
            except ConnectionRefusedError:
                return (yield from self._whose_error(session, relay))
            except OSError as error:
                blocked = (*LOCAL_REFUSALS, errno.EHOSTUNREACH)
                return _RELAY_BLOCKED if error.errno in blocked else local_failure(error)
        return _NO_DATAGRAM

    def request(self, stream: Stream, request: Request) -> Exchange[Reply]:
        """After RELAYED, the stream is the tunnel."""
        if problem := (yield from self._open(stream)):
            return problem
        ask = {
            PLAIN_HTTP: self._ask_plainly,
            SOCKS4: self._ask_socks4,
            SOCKS5: self._ask_socks5,
            SOCKS5_UDP: self._ask_socks_udp,
        }.get(request.route.method, self._ask_connect)
        try:
            reply = yield from ask(stream, request, request.port or 0)
            if reply.sign is Sign.RELAYED and request.opener and request.opener.token:
                yield from stream.send(request.opener.token + b"\n")
        except OSError as error:
            return signs.broken_off(error)
        return reply

    def ask(self, request: Request) -> Exchange[Reply]:
        """Once, and at once. `Scheduler` keeps the rate, and asks again."""
        with Stream(max_wait(self.timeout)) as stream:
            reply = yield from self.request(stream, request)
            if reply.sign is not Sign.RELAYED:
                stream.abort()
        return reply

    def dial(self, stream: Stream, request: Request) -> Exchange[Reply | None]:
        reply = yield from self.request(stream, request)
        return None if reply.sign is Sign.RELAYED else not_sent("no-tunnel")
