"""Gets a service to say something, so that it can be told from a middlebox that accepts all."""

import socket
import time
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from ..._net import dns
from ..._net.addresses import Address, with_port
from ..._net.payloads import ANY_PORT, DNS_PORT, PROBE_NAME, default_payloads
from ..._net.resolver import max_wait
from ..._net.streams import Exchange, Pacer, Stream, budget_for, run_exchanges
from ..observation import Egress, ObservationKind
from ..sending.paths import bind
from . import fingerprint
from .fingerprint import Reply, ReplyKind
from .greetings import GREETINGS

K = TypeVar("K", bound=Hashable)

# Connects the stream to the peer. Returns a Reply only if it could not.
Dialer = Callable[[Stream], Exchange[Reply | None]]

_TLS_PORTS = {443, 465, 636, 853, 993, 995, 2376, 2379, 6443, 8443, 10250}
_MAX_HEAD_BYTES = 16384
_PARTING_WAIT = 0.1
_MAX_SECOND_LOOKS, _GENTLE = 64, 50.0  # and their connections a second


class Peer(NamedTuple):
    host: str
    port: int
    dial: Dialer
    is_udp: bool = False


def direct_peer(
    host: str, address: Address, protocol: str, port: int, egress: Egress | None = None
) -> Peer:
    def dial(stream: Stream) -> Exchange[Reply | None]:
        style = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
        try:
            yield from stream.connect(address, port, style, egress and partial(bind, egress=egress))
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
        return fingerprint.tls_alert(error.reason)
    # A middlebox that ends TLS itself shakes hands with anyone, so what counts is said inside.
    try:
        inside = yield from ask_http(stream, peer)
    except OSError as error:
        inside = fingerprint.SILENT if isinstance(error, TimeoutError) else fingerprint.CLOSED
    if inside.kind is ReplyKind.FAILURE:
        return inside
    if inside.kind is ReplyKind.DATA:
        return inside._replace(summary=f"{inside.summary} over TLS")
    return fingerprint.bare_handshake(inside)


def _ask_udp(stream: Stream, peer: Peer) -> Exchange[Reply]:
    payloads = default_payloads()
    yield from stream.send(payloads.get(peer.port, payloads[ANY_PORT]))
    return fingerprint.datagram_reply((yield from stream.receive()), peer.host, peer.port)


def _greet(stream: Stream, peer: Peer) -> Exchange[Reply]:
    yield from stream.send(GREETINGS[peer.port])
    return (yield from read_reply(stream, peer.host))


_Opener = Callable[[Stream, Peer], Exchange[Reply]]


def _openers(peer: Peer) -> list[_Opener]:
    """The likelier first. A server may hang up on the wrong protocol just as a middlebox does."""
    if peer.is_udp:
        return [_ask_udp, _ask_udp]
    if peer.port == DNS_PORT:
        return [_ask_dns, ask_http]
    usual: list[_Opener] = [ask_tls, ask_http] if peer.port in _TLS_PORTS else [ask_http, ask_tls]
    return [*usual, _greet] if peer.port in GREETINGS else usual


def _talk(peer: Peer, opener: _Opener, timeout: float, pacer: Pacer) -> Exchange[Reply]:
    yield from pacer.wait()
    since, has_spoken = None, False
    with Stream(max_wait(timeout) + timeout / 4) as stream:
        try:
            if problem := (yield from peer.dial(stream)):
                return problem
            since = time.monotonic()
            banner = None if peer.is_udp else (yield from stream.receive_within(timeout / 4))
            if banner is None:
                since, has_spoken = time.monotonic(), True
                reply = yield from opener(stream, peer)
            elif banner:
                stream.unread(banner)
                reply = yield from read_reply(stream, peer.host)
            else:
                reply = fingerprint.CLOSED
        except OSError as error:
            reply = fingerprint.broken_off(error)
        except ImportError:
            return Reply(ReplyKind.FAILURE, "this Python has no ssl module")
    if reply.kind is ReplyKind.CLOSE and since:
        return reply._replace(is_after_speaking=has_spoken, seconds=time.monotonic() - since)
    return reply


def grab_banners(
    peers: Mapping[K, Peer], timeout: float, rate: float | None = None
) -> dict[K, list[Reply]]:
    """Each peer's reply to each way of opening a conversation."""
    pacer = Pacer(rate)
    heard = run_exchanges(
        (
            ((key, turn), _talk(peer, opener, timeout, pacer))
            for key, peer in peers.items()
            for turn, opener in enumerate(_openers(peer))
        ),
        budget_for(timeout) + pacer.interval * 3 * len(peers),
    )
    return {
        key: [
            heard.get((key, turn), fingerprint.OUT_OF_TIME) for turn in range(len(_openers(peer)))
        ]
        for key, peer in peers.items()
    }


def _may_be_chance(target: list[Reply], decoy: list[Reply], kind: ObservationKind) -> bool:
    """Whether load or loss may be all that tells the two apart."""
    if kind is ObservationKind.REACHED:
        spoken = [
            pair for pair in zip(target, decoy, strict=True) if pair[0].kind is ReplyKind.DATA
        ]
        only_refuses = all(mine.is_refusal for mine, _ in spoken)
        return only_refuses and any(theirs.kind is not ReplyKind.DATA for _, theirs in spoken)
    return kind is ObservationKind.UNCLEAR and any(r.kind is ReplyKind.CLOSE for r in target)


def compare_peers(
    pairs: Mapping[K, K], peers: Mapping[K, Peer], timeout: float, rate: float | None = None
) -> dict[K, tuple[ObservationKind, str]]:
    """Talks to each target and its decoy. A few whose difference may be chance are tried again."""
    said = grab_banners(peers, timeout, rate)
    found = {key: fingerprint.compare(said[key], said[decoy]) for key, decoy in pairs.items()}
    again = [key for key in pairs if _may_be_chance(said[key], said[pairs[key]], found[key][0])]
    again = again[:_MAX_SECOND_LOOKS]
    keys = [*(pairs[key] for key in again), *again]
    said = grab_banners({key: peers[key] for key in keys}, timeout, min(rate or _GENTLE, _GENTLE))
    for key in again:
        second = fingerprint.compare(said[key], said[pairs[key]])
        if second[0] is not ObservationKind.FAILED:
            found[key] = second
    return found
