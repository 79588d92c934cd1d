"""Just enough of the DNS wire format (RFC 1035) to ask for a record and read the answer."""

import os
import struct
from typing import NamedTuple

from .addresses import Address

A, TXT, AAAA = 1, 16, 28
RECORD_TYPES = {A: "A", AAAA: "AAAA", TXT: "TXT"}
REFUSED = 5
RESPONSE_CODES = {
    0: "NOERROR",
    1: "FORMERR",
    2: "SERVFAIL",
    3: "NXDOMAIN",
    4: "NOTIMP",
    5: "REFUSED",
}

_HEADER = struct.Struct("!HHHHHH")
_RECORD = struct.Struct("!HHIH")
_IS_RESPONSE, _IS_TRUNCATED, _WANTS_RECURSION = 0x8000, 0x0200, 0x0100


class Message(NamedTuple):
    id: int
    is_response: bool
    code: int
    name: str
    question: bytes
    addresses: tuple[Address, ...]
    is_truncated: bool
    """By its sender, or because a record that it announces is missing."""
    text_hashes: tuple[int, ...] = ()
    """One for each TXT record. They tell records apart, and no text is kept."""

    @property
    def has_records(self) -> bool:
        return bool(self.addresses or self.text_hashes)

    @property
    def code_name(self) -> str:
        return RESPONSE_CODES.get(self.code, f"code {self.code}")


def query(name: str, record_type: int = A) -> bytes:
    """Its first two bytes are a random ID."""
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b".") if label)
    header = _HEADER.pack(int.from_bytes(os.urandom(2)), _WANTS_RECURSION, 1, 0, 0, 0)
    return header + labels + struct.pack("!BHH", 0, record_type, 1)


def refusal(request: Message) -> bytes:
    """Never longer than the request."""
    flags = _IS_RESPONSE | _WANTS_RECURSION | REFUSED
    return _HEADER.pack(request.id, flags, 1, 0, 0, 0) + request.question


def _read_name(data: bytes, offset: int) -> tuple[list[bytes], int]:
    """Stops at a compression pointer: only the question's name is wanted, and it has none."""
    labels: list[bytes] = []
    while length := data[offset]:
        if length >= 0xC0:
            return labels, offset + 2
        if length > 63:
            raise IndexError(offset)
        labels.append(data[offset + 1 : offset + 1 + length])
        offset += 1 + length
    return labels, offset + 1


def parse(data: bytes) -> Message | None:
    """None if this is not a DNS message. One that is cut short gives the addresses it holds."""
    try:
        message_id, flags, questions, answers, _, _ = _HEADER.unpack_from(data)
        is_response = bool(flags & _IS_RESPONSE)
        if questions > 1 or not (questions or is_response):
            return None
        labels, offset = _read_name(data, _HEADER.size) if questions else ([], _HEADER.size)
    except (struct.error, IndexError):
        return None
    offset += 4 * questions
    if offset > len(data):
        return None
    question, addresses, texts = data[_HEADER.size : offset], [], []
    is_truncated = bool(flags & _IS_TRUNCATED)
    for _ in range(answers):
        try:
            offset = _read_name(data, offset)[1]
            record_type, _, _, length = _RECORD.unpack_from(data, offset)
        except (struct.error, IndexError):
            is_truncated = True
            break
        offset += _RECORD.size + length
        if (record_type, length) in ((A, 4), (AAAA, 16)) and offset <= len(data):
            addresses.append(Address.from_packed(data[offset - length : offset]).unmapped())
        elif record_type == TXT and offset <= len(data):
            texts.append(hash(data[offset - length : offset]))
    name = b".".join(labels).decode("ascii", "backslashreplace") or "."
    is_truncated |= offset > len(data)
    code = flags & 0xF
    return Message(
        message_id, is_response, code, name, question, tuple(addresses), is_truncated, tuple(texts)
    )
