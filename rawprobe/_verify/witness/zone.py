"""The witness as the nameserver of its zone. No I/O."""

import struct
from collections.abc import Sequence

from ..._net import dns
from ..._net.addresses import Address

_HEADER = struct.Struct("!HHHHHH")
_RECORD = struct.Struct("!HHHIH")
_AUTHORITATIVE_ANSWER, _TRUNCATED = 0x8400, 0x0200
_THE_QUESTIONS_NAME = 0xC00C
_INTERNET = 1
_FAMILY = {dns.A: 4, dns.AAAA: 6}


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
    record_type = int.from_bytes(message.question[-4:-2])
    records = [
        _RECORD.pack(_THE_QUESTIONS_NAME, record_type, _INTERNET, 0, len(each.packed)) + each.packed
        for each in addresses
        if each.family == _FAMILY.get(record_type)
    ][:1]
    flags, size = _AUTHORITATIVE_ANSWER, _HEADER.size + len(message.question + b"".join(records))
    if not is_tcp and size > len(query):
        flags, records = flags | _TRUNCATED, []
    header = _HEADER.pack(message.id, flags, 1, len(records), 0, 0)
    return header + message.question + b"".join(records)
