"""Gets a service to say something, so that it can be told from a middlebox that accepts all."""

import socket
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeVar

from ..._net import dns
from ..._net.addresses import Address, with_port
from ..._net.payloads import ANY_PORT, DNS_PORT, PROBE_NAME, default_payloads
from ..._net.resolver import max_wait
from ..._net.streams import Exchange, Stream, budget_for, run_exchanges
from . import fingerprint
from .fingerprint import Reply, ReplyKind

K = TypeVar("K", bound=Hashable)

# Connects the stream to the peer. Returns a Reply only if it could not.
Dialer = Callable[[Stream], Exchange[Reply | None]]

_TLS_PORTS = {443, 465, 636, 853, 993, 995, 2376, 2379, 6443, 8443, 10250}
_MAX_HEAD_BYTES = 16384
_PARTING_WAIT = 0.1


class Peer(NamedTuple):
    host: str
    port: int
    dial: Dialer
    is_udp: bool = False


def direct_peer(host: str, address: Address, protocol: str, port: int) -> Peer:
    def dial(stream: Stream) -> Exchange[Reply | None]:
        style = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
        try:
            yield from stream.connect(address, port, style)
        except ConnectionResetError:
            return fingerprint.CLOSED
        except OSError as error:
            return fingerprint.failed(error)
        return None

    return Peer(host, port, dial, protocol == "udp")


def http_request(method: str, path: str, host: str, port: int, *headers: str) -> bytes:
    authority = with_port(host, port).removesuffix(":80" if method != "CONNECT" else "")
    lines = [f"{method} {path} HTTP/1.1", f"Host: {authority}", "User-Agent: rawprobe", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def _read_head(stream: Stream, data: bytes, most: int) -> Exchange[tuple[bytes, bool]]:
    """Goes on while it looks like HTTP. Also says whether the peer has closed."""
    while b"HTTP/".startswith(data[:5]):
        if ends := [data.find(end) + len(end) for end in (b"\r\n\r\n", b"\n\n") if end in data]:
            stream.unread(data[min(ends) :])
            return data[: min(ends)], False
        if len(data) >= most:
            break
        try:
            more = yield from stream.receive()
        except ConnectionResetError:
            more = b""
        if not more:
            return data, True
        data += more
    return data, False


def read_reply(stream: Stream, host: str) -> Exchange[Reply]:
    """Reads the final HTTP head and no further, or the first words of any other protocol."""
    data, room = (yield from stream.receive()), _MAX_HEAD_BYTES
    if not data:
        return fingerprint.CLOSED
    try:
        while True:
            data, has_closed = yield from _read_head(stream, data, room)
            reply = fingerprint.http_reply(data)
            if reply is None or reply.status // 100 != 1:
                break
            # An interim reply says nothing of the outcome.
            room -= len(data)
            if room <= 0 or not (data := (yield from stream.receive())):
                return fingerprint.UNFINISHED
    except OSError:
        # How far a slow reply had got is chance, and would tell a target from a decoy.
        return fingerprint.UNFINISHED
    if reply:
        return reply
    try:
        has_closed = has_closed or (yield from stream.receive_within(_PARTING_WAIT)) == b""
    except OSError:
        has_closed = True
    return fingerprint.opaque_reply(data, host, then_closed=has_closed)


def ask_http(stream: Stream, peer: Peer) -> Exchange[Reply]:
    yield from stream.send(http_request("HEAD", "/", peer.host, peer.port, "Connection: close"))
    return (yield from read_reply(stream, peer.host))


def _ask_dns(stream: Stream, peer: Peer) -> Exchange[Reply]:
    query = dns.query(PROBE_NAME)
    yield from stream.send(len(query).to_bytes(2) + query)
    data = yield from stream.receive()
    if len(data) == 2:
        data += yield from stream.receive()
    stream.unread(data)
    return fingerprint.dns_reply(data[2:]) or (yield from read_reply(stream, peer.host))


def ask_tls(stream: Stream, peer: Peer) -> Exchange[Reply]:
    import ssl

    try:
        # Certificates go unchecked: nothing secret is sent, and any peer's reply is evidence.
        if not (yield from stream.start_tls(peer.host, verify=False)):
            reply = yield from read_reply(stream, peer.host)
            return reply._replace(is_off_protocol=reply.kind is ReplyKind.DATA)
    except ssl.SSLError as error:
        return Reply(ReplyKind.DATA, "a TLS refusal", error.reason, is_refusal=True)
    # A middlebox that ends TLS itself shakes hands with anyone, so what counts is said inside.
    try:
        inside = yield from ask_http(stream, peer)
    except OSError as error:
        inside = fingerprint.SILENT if isinstance(error, TimeoutError) else fingerprint.CLOSED
    if inside.kind is ReplyKind.FAILURE:
        return inside
    if inside.kind is ReplyKind.DATA:
        return inside._replace(summary=f"{inside.summary} over TLS")
    summary = f"a TLS handshake, then {inside.summary}"
    return Reply(ReplyKind.DATA, summary, summary, is_refusal=inside.kind is ReplyKind.CLOSE)


def _ask_udp(stream: Stream, peer: Peer) -> Exchange[Reply]:
    payloads = default_payloads()
    yield from stream.send(payloads.get(peer.port, payloads[ANY_PORT]))
    return fingerprint.datagram_reply((yield from stream.receive()), peer.host, peer.port)


_Opener = Callable[[Stream, Peer], Exchange[Reply]]


def _openers(peer: Peer) -> list[_Opener]:
    """The likelier first. A server may hang up on the wrong protocol just as a middlebox does."""
    if peer.is_udp:
        return [_ask_udp, _ask_udp]
    if peer.port == DNS_PORT:
        return [_ask_dns, ask_http]
    return [ask_tls, ask_http] if peer.port in _TLS_PORTS else [ask_http, ask_tls]


def _talk(peer: Peer, opener: _Opener, timeout: float) -> Exchange[Reply]:
    with Stream(max_wait(timeout) + timeout / 4) as stream:
        try:
            if problem := (yield from peer.dial(stream)):
                return problem
            if not peer.is_udp:
                banner = yield from stream.receive_within(timeout / 4)
                if banner == b"":
                    return fingerprint.CLOSED
                if banner:
                    stream.unread(banner)
                    return (yield from read_reply(stream, peer.host))
            return (yield from opener(stream, peer))
        except OSError as error:
            return fingerprint.broken_off(error)
        except ImportError:
            return Reply(ReplyKind.FAILURE, "this Python has no ssl module")


def grab_banners(peers: Mapping[K, Peer], timeout: float) -> dict[K, list[Reply]]:
    """Each peer's reply to each way of opening a conversation."""
    heard = run_exchanges(
        (
            ((key, turn), _talk(peer, opener, timeout))
            for key, peer in peers.items()
            for turn, opener in enumerate(_openers(peer))
        ),
        budget_for(timeout),
    )
    return {
        key: [
            heard.get((key, turn), fingerprint.OUT_OF_TIME) for turn in range(len(_openers(peer)))
        ]
        for key, peer in peers.items()
    }
