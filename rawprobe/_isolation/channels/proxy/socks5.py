"""The client's side of SOCKS5 (RFC 1928), with its password login (RFC 1929)."""

import socket
from typing import NamedTuple

from ...._net.addresses import Address
from ...._net.streams import Exchange, Stream
from ...middlebox.fingerprint import Reply, ReplyKind

CONNECT, UDP_ASSOCIATE = 1, 3
NOT_A_PROXY = Reply(ReplyKind.FAILURE, "its reply was in some other protocol")
# A fragment that no other follows, so a relay has nothing to pass on.
FOR_NOBODY = bytes([0, 0, 1, 1]) + bytes(6)

_NO_LOGIN, _PASSWORD, _NO_ACCEPTABLE_METHOD = 0, 2, 0xFF
_IPV4, _NAME, _IPV6 = 1, 3, 4
_ADDRESS_SIZES = {_IPV4: 4, _IPV6: 16}
_GOT_NOWHERE, _GOT_RESET = (3, 4, 6), 5
_REFUSALS = {
    1: "general failure",
    2: "not allowed",
    3: "network unreachable",
    4: "host unreachable",
    5: "connection refused",
    6: "TTL expired",
    7: "command not supported",
    8: "address type not supported",
}


class Bound(NamedTuple):
    """Where a proxy that granted a request says it has bound. A name gives no address."""

    address: Address | None
    port: int


def refusal(summary: str) -> Reply:
    return Reply(ReplyKind.DATA, summary, is_refusal=True, is_marked_as_proxy_error=True)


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
        return Reply(ReplyKind.FAILURE, "it wants a kind of login that rawprobe cannot make")
    return refusal("a demand for a login") if outcome else None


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
        return refusal(f"SOCKS5 {_REFUSALS.get(code, f'error {code}')}")._replace(
            is_upstream_failure=code in _GOT_NOWHERE, is_upstream_reset=code == _GOT_RESET
        )
    _, kind = yield from stream.receive_exactly(2)
    size = _ADDRESS_SIZES.get(kind) or (yield from stream.receive_exactly(1))[0]
    bound = yield from stream.receive_exactly(size + 2)
    address = Address.from_packed(bound[:-2]).unmapped() if kind in _ADDRESS_SIZES else None
    return Bound(address, int.from_bytes(bound[-2:]))


def datagram(host: str, port: int, payload: bytes) -> bytes:
    return bytes(3) + _endpoint(host, port) + payload


def payload_of(relayed: bytes) -> bytes:
    kind, length = relayed[3:5].ljust(2, b"\0")
    return relayed[4 + _ADDRESS_SIZES.get(kind, 1 + length) + 2 :]
