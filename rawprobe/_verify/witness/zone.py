"""The witness as the nameserver of its zone. No I/O."""

import struct
from collections.abc import Sequence

from ..._net import dns
from ..._net.addresses import Address

_HEADER = struct.Struct("!HHHHHH")
_RECORD = struct.Struct("!HHHIH")
_AUTHORITATIVE_ANSWER, _TRUNCATED = 0x8400, 0x0200
RECURSIVE = 0x0180  # recursion was asked for, and is available
_THE_QUESTIONS_NAME = 0xC00C
_INTERNET = 1
_FAMILY = {dns.A: 4, dns.AAAA: 6}


def response(query: dns.Message, addresses: Sequence[Address], flags: int = 0) -> bytes:
    """With the first address of the family that it asks for, which is not to be cached."""
    record_type = int.from_bytes(query.question[-4:-2])
    records = [
        _RECORD.pack(_THE_QUESTIONS_NAME, record_type, _INTERNET, 0, len(each.packed)) + each.packed
        for each in addresses
        if each.family == _FAMILY.get(record_type)
    ][:1]
    header = _HEADER.pack(query.id, _AUTHORITATIVE_ANSWER | flags, 1, len(records), 0, 0)
    return header + query.question + b"".join(records)


def answer(query: bytes, zone: str, addresses: Sequence[Address], *, is_tcp: bool) -> bytes | None:
    """Every name in the zone has the witness's addresses, and no other record.

    A datagram's source may be forged, so it never gets more bytes than it brought. An answer that
    would be longer is truncated, and the resolver asks again over TCP.
    """
    message = dns.parse(query)
    if message is None or message.is_response:
        return None
    if not f".{message.name.lower()}".endswith(f".{zone}"):
        return dns.refusal(message)
    whole = response(message, addresses)
    return whole if is_tcp or len(whole) <= len(query) else response(message, [], _TRUNCATED)
