"""Numbers, addresses and bytes as users give them. Each check raises a ValueError whose text
follows the name of what was given: "TCP dport" + " must be ..."."""

import operator
import socket
from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from .._text import quoted

Bytes = bytes | bytearray | memoryview
GivenAddress = str | bytes | IPv4Address | IPv6Address

_FAMILIES = {4: socket.AF_INET, 16: socket.AF_INET6}


def number(value: Any, most: int, least: int = 0, step: int = 1) -> int:
    if hasattr(value, "__index__") and operator.index(value) in range(least, most + 1, step):
        return operator.index(value)
    kind = "a whole number" if step == 1 else f"a multiple of {step}"
    raise ValueError(f"must be {kind} from {least:,} to {most:,}, not {quoted(value)}")


def packed_number(value: object, size: int) -> bytes:
    return number(value, 256**size - 1).to_bytes(size)


def packed_address(value: object, size: int) -> bytes:
    hint = ""
    if isinstance(value, str):
        try:
            # A header has no room for a zone, and inet_pton need not refuse one.
            if "%" not in value:
                return socket.inet_pton(_FAMILIES[size], value)
            hint = " with no zone"
        except (OSError, ValueError):
            pass
    elif isinstance(value, IPv4Address | IPv6Address):
        return packed_address(str(value), size)
    elif isinstance(value, bytes) and len(value) == size:
        return value
    raise ValueError(f"must be an IPv{4 if size == 4 else 6} address{hint}, not {quoted(value)}")


def address_text(packed: bytes) -> str:
    return socket.inet_ntop(_FAMILIES[len(packed)], packed)


def as_bytes(value: Any) -> bytes:
    try:
        return bytes(memoryview(value))
    except TypeError:
        raise ValueError(f"must be bytes, not {quoted(value)}") from None


def as_list(value: object, of: str, length: int | None = None) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | Bytes):
        items = list(value.items() if isinstance(value, Mapping) else value)
        if length in (None, len(items)):
            return items
    raise ValueError(f"must be {of}, not {quoted(value)}")


def written_pairs(pairs: object, write: Callable[[object, object, int], bytes]) -> bytes:
    """`write` takes a name, its value and the bytes so far. A name alone has the value None."""
    data = b""
    for pair in as_list(pairs, "a list of (name, value) pairs, or bytes"):
        name, value = (
            (pair, None) if isinstance(pair, str) else as_list(pair, "(name, value) pairs", 2)
        )
        try:
            data += write(name, value, len(data))
        except ValueError as problem:
            raise ValueError(f"entry {quoted(name)} {problem}") from None
    return data


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]
