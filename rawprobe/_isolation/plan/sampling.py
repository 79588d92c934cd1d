"""Chooses addresses from a range too large to probe in full.

The choice depends on the range alone, so a baseline and a check probe the same addresses.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator

from ..._intervals import Intervals

PROBED_IN_FULL = 1024
DEFAULT_SAMPLE = 256

# Loopback, multicast and the like say nothing about the way out.
_NOT_HOSTS = {
    4: Intervals([(0, (1 << 24) - 1), (127 << 24, (128 << 24) - 1), (224 << 24, (1 << 32) - 1)]),
    6: Intervals([(0, (1 << 120) - 1), (0xFE80 << 112, (1 << 128) - 1)]),
}
_SUBNET_SIZES = {4: (1 << 8, 1 << 16), 6: (1 << 64, 1 << 80)}


def _likely_gateways(family: int, first: int, last: int) -> Iterator[int]:
    yield from (first + 1, first + 2, first + 254, last - 1)
    for subnet in range(1, 16):
        for size in _SUBNET_SIZES[family]:
            yield first - first % size + subnet * size + 1


def _seeded(values: Intervals, first: int, last: int, draws: int) -> Iterator[int]:
    # A hash, because `random` does not promise the same numbers in every Python release.
    size = values.size
    for draw in range(draws):
        digest = hashlib.blake2b(f"{first} {last} {draw}".encode(), digest_size=24).digest()
        yield values.nth(int.from_bytes(digest) % size)


def candidates(family: int, values: Intervals) -> Intervals:
    return (values - _NOT_HOSTS[family]) or values


def sample(family: int, values: Intervals, count: int, known_hosts: Iterable[int]) -> Intervals:
    values = candidates(family, values)
    if values.size <= count:
        return values
    first, last = values.ranges[0][0], values.ranges[-1][1]
    in_order = itertools.chain(
        known_hosts,
        _likely_gateways(family, first, last),
        _seeded(values, first, last, 4 * count),
        values,
    )
    chosen: set[int] = set()
    for value in in_order:
        if value in values:
            chosen.add(value)
        if len(chosen) == count:
            break
    return Intervals.of(chosen)
