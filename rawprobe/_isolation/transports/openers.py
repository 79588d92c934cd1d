"""Gets a peer to say something, so that a service can be told from a filter that accepts all."""

import time
from collections.abc import Callable

from ..._evidence import requests
from ..._evidence.replies import Reply, Sign, not_sent
from ..._evidence.requests import Opener, Request
from ..._net import dns
from ..._net.addresses import with_port
from ..._net.payloads import ANY_PORT, PROBE_NAME, default_payloads
from ..._net.resolver import max_wait
from ..._net.streams import Exchange, Stream
from . import signs
from .greetings import GREETINGS

Dialer = Callable[[Stream, Request], Exchange[Reply | None]]
"""Connects the stream to the peer. Returns a reply only if it could not."""

_MAX_HEAD_BYTES = 16384
_PARTING_WAIT = 0.1
# Neither HTTP nor TLS, and ended so that a parser of either has no reason to wait for more.
_OTHER_BYTES = b"\0\0\0\0rawprobe\r\n\r\n"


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
        return signs.HUNG_UP
    try:
        while True:
            data, has_closed = yield from _read_head(stream, data, room)
            reply = signs.http_reply(data)
            if reply is None or reply.status // 100 != 1:
                break
            # An interim reply says nothing of the outcome.
            room -= len(data)
            if room <= 0 or not (data := (yield from stream.receive())):
                return signs.UNFINISHED
    except OSError:
        # How far a slow reply had got is chance, and would tell a target from a decoy.
        return signs.UNFINISHED
    if reply:
        return reply
    try:
        has_closed = has_closed or (yield from stream.receive_within(_PARTING_WAIT)) == b""
    except OSError:
        has_closed = True
    return signs.opaque_reply(data, host, then_closed=has_closed)


def ask_in_turn(stream: Stream, host: str, *heads: bytes) -> Exchange[Reply]:
    """The last request's reply. Those before it are HEADs, which must succeed."""
    for head in heads:
        yield from stream.send(head)
        reply = yield from read_reply(stream, host)
        is_over = not reply.status or (head is not heads[-1] and reply.status >= 400)
        if is_over and len(heads) > 1:
            return not_sent("not-kept-open")
    return reply


def _ask_http(stream: Stream, opener: Opener, port: int) -> Exchange[Reply]:
    first = [http_request("HEAD", "/", opener.after, port)] if opener.after else []
    last = http_request(opener.verb, "/", opener.host, port, "Connection: close")
    return ask_in_turn(stream, opener.host, *first, last)


def _ask_tls(stream: Stream, opener: Opener, port: int) -> Exchange[Reply]:
    import ssl

    try:
        # Certificates go unchecked: nothing secret is sent, and any peer's reply is evidence.
        if not (yield from stream.start_tls(opener.name or opener.host, verify=False)):
            reply = yield from read_reply(stream, opener.host)
            # A complaint about the hello may quote it, and no two hellos are the same.
            is_complaint = reply.sign is Sign.REFUSED and not reply.status
            return reply._replace(fingerprint="complaint") if is_complaint else reply
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
        return signs.HUNG_UP
    except ssl.SSLError as error:
        return signs.tls_alert(error.reason)
    # A filter that ends TLS itself shakes hands with anyone, so what counts is said inside.
    try:
        inside = yield from _ask_http(stream, opener, port)
    except OSError as error:
        inside = signs.STALLED if isinstance(error, TimeoutError) else signs.HUNG_UP
    if inside in (signs.STALLED, signs.HUNG_UP):
        inside = inside._replace(fingerprint="handshake")
    return inside.with_detail(is_tls=True)


def _ask_dns(stream: Stream, opener: Opener, port: int) -> Exchange[Reply]:
    query = dns.query(PROBE_NAME)
    yield from stream.send(len(query).to_bytes(2) + query)
    data = yield from stream.receive()
    if len(data) == 2:
        data += yield from stream.receive()
    stream.unread(data)
    return signs.dns_reply(data[2:]) or (yield from read_reply(stream, opener.host))


def _ask_udp(stream: Stream, opener: Opener, port: int) -> Exchange[Reply]:
    payloads = default_payloads()
    yield from stream.send(payloads.get(port, payloads[ANY_PORT]))
    return signs.datagram_reply((yield from stream.receive()), opener.host, port)


def _greet(stream: Stream, opener: Opener, port: int) -> Exchange[Reply]:
    yield from stream.send(GREETINGS[port] if opener.kind == requests.GREETING else _OTHER_BYTES)
    return (yield from read_reply(stream, opener.host))


_ASK = {
    requests.HTTP: _ask_http,
    requests.TLS: _ask_tls,
    requests.DNS: _ask_dns,
    requests.DATAGRAM: _ask_udp,
    requests.GREETING: _greet,
    requests.BYTES: _greet,
}


def converse(request: Request, dial: Dialer, timeout: float) -> Exchange[Reply]:
    """One connection, with the request's opener on it unless the peer speaks first."""
    assert request.opener
    opener = request.opener._replace(host=request.opener.host or request.host)
    since, banner = None, None
    with Stream(max_wait(timeout) + timeout / 4 * opener.awaits_banner) as stream:
        try:
            if problem := (yield from dial(stream, request)):
                return problem
            since = time.monotonic()
            if opener.awaits_banner:
                banner = b""  # A reset in this wait is a close before we spoke.
                banner = yield from stream.receive_within(timeout / 4)
            if banner is None:
                since = time.monotonic()
                reply = yield from _ASK[opener.kind](stream, opener, request.port or 0)
            else:
                stream.unread(banner)
                reply = (yield from read_reply(stream, opener.host)) if banner else signs.HUNG_UP
        except OSError as error:
            reply = signs.broken_off(error)
        except ImportError:
            return not_sent("no-ssl")
    if reply.sign in (Sign.HUNG_UP, Sign.TRIED) and since:
        seconds = round(time.monotonic() - since, 3)
        return reply.with_detail(is_after_speaking=banner is None, seconds=seconds)
    return reply
