"""The client's side of SOCKS5 (RFC 1928), with its password login (RFC 1929), and of SOCKS4a."""

import socket
from typing import NamedTuple

from ...._evidence.replies import Reply, Sign, Speaker, fact, not_sent
from ...._net.addresses import Address
from ...._net.streams import Exchange, Stream

CONNECT, UDP_ASSOCIATE = 1, 3
NOT_A_PROXY = not_sent("not-a-proxy")
# A fragment that no other follows, so a relay has nothing to pass on.
FOR_NOBODY = bytes([0, 0, 1, 1]) + bytes(6)

_NO_LOGIN, _PASSWORD, _NO_ACCEPTABLE_METHOD = 0, 2, 0xFF
_IPV4, _NAME, _IPV6 = 1, 3, 4
_ADDRESS_SIZES = {_IPV4: 4, _IPV6: 16}
_GRANTED_BY_SOCKS4 = 90
# "General failure", and SOCKS4's "rejected or failed", say nothing.
_SIGNS = {
    0: Sign.RELAYED,
    **dict.fromkeys((2, 7, 8), Sign.REFUSED),
    **dict.fromkeys((3, 4, 6), Sign.TRIED),
    5: Sign.PORT_CLOSED,
}


class Bound(NamedTuple):
    """Where a proxy that granted a request says it has bound. A name gives no address."""

    address: Address | None
    port: int


def said(code: int) -> Reply:
    return fact(_SIGNS.get(code, Sign.OTHER), "socks", code=code, speaker=Speaker.FILTER)


def _endpoint(host: str, port: int) -> bytes:
    try:
        family, kind = (socket.AF_INET6, _IPV6) if ":" in host else (socket.AF_INET, _IPV4)
        address = bytes([kind]) + socket.inet_pton(family, host)
    except OSError:
        address = bytes([_NAME, len(host)]) + host.encode()
    return address + port.to_bytes(2)


def _log_in(stream: Stream, credentials: tuple[bytes, bytes] | None) -> Exchange[Reply | None]:
    offered = [_NO_LOGIN, _PASSWORD] if credentials else [_NO_LOGIN]
    yield from stream.send(bytes([5, len(offered), *offered]))
    version, outcome = yield from stream.receive_exactly(2)
    if version != 5:
        return NOT_A_PROXY
    if credentials and outcome == _PASSWORD:
        fields = (bytes([len(field[:255])]) + field[:255] for field in credentials)
        yield from stream.send(b"\x01" + b"".join(fields))
        outcome = (yield from stream.receive_exactly(2))[1]
    elif credentials and outcome == _NO_ACCEPTABLE_METHOD:
        return not_sent("other-login", "SOCKS5")
    return not_sent("login") if outcome else None


def request(
    stream: Stream, credentials: tuple[bytes, bytes] | None, command: int, host: str, port: int
) -> Exchange[Bound | Reply]:
    """A Reply says why it was not granted."""
    if problem := (yield from _log_in(stream, credentials)):
        return problem
    yield from stream.send(bytes([5, command, 0]) + _endpoint(host, port))
    version, code = yield from stream.receive_exactly(2)
    if version != 5:
        return NOT_A_PROXY
    if code:
        return said(code)
    _, kind = yield from stream.receive_exactly(2)
    size = _ADDRESS_SIZES.get(kind) or (yield from stream.receive_exactly(1))[0]
    bound = yield from stream.receive_exactly(size + 2)
    address = Address.from_packed(bound[:-2]).unmapped() if kind in _ADDRESS_SIZES else None
    return Bound(address, int.from_bytes(bound[-2:]))


def request_by_socks4(stream: Stream, user: bytes, host: str, port: int) -> Exchange[Reply]:
    try:
        address, name = socket.inet_pton(socket.AF_INET, host), b""
    except OSError:
        address, name = bytes([0, 0, 0, 1]), host.encode() + b"\0"
    yield from stream.send(bytes([4, CONNECT]) + port.to_bytes(2) + address + user + b"\0" + name)
    version, code, *_ = yield from stream.receive_exactly(8)
    return NOT_A_PROXY if version else said(0 if code == _GRANTED_BY_SOCKS4 else code | 0x100)


def datagram(host: str, port: int, payload: bytes) -> bytes:
    return bytes(3) + _endpoint(host, port) + payload


def payload_of(relayed: bytes) -> bytes:
    kind, length = relayed[3:5].ljust(2, b"\0")
    return relayed[4 + _ADDRESS_SIZES.get(kind, 1 + length) + 2 :]
