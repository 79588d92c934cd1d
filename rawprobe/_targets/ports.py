"""Ports and port ranges."""

import re
from collections.abc import Iterable, Iterator

from .._errors import TargetError
from .._integers import as_integer
from .._intervals import Intervals
from .._text import quoted
from .tokenize import MAX_NESTED, split_words

_RANGE = "([0-9]{1,10})(?:-([0-9]{1,10}))?"
_SPACED_DASH = "(?<=[0-9])\\s*[-\u2011-\u2014\u2212]\\s*(?=[0-9])"


def _checked(port: int) -> int:
    if not 1 <= port <= 65535:
        raise TargetError(f"port {quoted(port)} is out of range; ports run from 1 to 65535")
    return port


def port_ranges(ports: object, depth: int = 0) -> Iterator[tuple[int, int]]:
    if not isinstance(ports, str) and (port := as_integer(ports)) is not None:
        yield _checked(port), port
    elif isinstance(ports, str):
        joined = ports if ports.isdigit() else re.sub(_SPACED_DASH, "-", ports)
        for word in split_words(joined) or [ports]:
            match = re.fullmatch(_RANGE, word)
            if not match:
                raise TargetError(f"{quoted(word)} is not a port such as 443 or a range like 80-90")
            first, last = _checked(int(match[1])), _checked(int(match[2] or match[1]))
            if last < first:
                raise TargetError(f"the port range {quoted(word)} runs backwards")
            yield first, last
    elif isinstance(ports, Iterable) and not isinstance(ports, bytes | bytearray | dict):
        if depth == MAX_NESTED:
            raise TargetError(f"the ports are in lists nested more than {MAX_NESTED} deep")
        for item in ports:
            yield from port_ranges(item, depth + 1)
    else:
        raise TargetError(f'{quoted(ports)} is not a port such as 443 or a range like "80-90"')


def parse_ports(ports: object) -> list[int]:
    """In the order given, without repeats."""
    ordered: list[int] = []
    is_taken = bytearray(65536)
    for first, last in port_ranges(ports):
        while (first := is_taken.find(0, first, last + 1)) > 0:
            end = max(is_taken.find(1, first, last + 1), 0) or last + 1
            is_taken[first:end] = b"\1" * (end - first)
            ordered += range(first, end)
    if not ordered:
        raise TargetError("no ports were given")
    return ordered


def optional_ports(ports: object) -> list[int]:
    """Empty for None, which leaves each target to name its own."""
    return [] if ports is None else parse_ports(ports)


def format_ports(ports: Intervals) -> list[str]:
    return [str(first) if first == last else f"{first}-{last}" for first, last in ports.ranges]
