"""Sets of integers kept as ranges, for ports and addresses that must never be expanded."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter


class Intervals:
    """Immutable. `ranges` holds sorted, inclusive pairs that neither touch nor overlap."""

    __slots__ = ("ranges",)

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        merged: list[tuple[int, int]] = []
        for first, last in sorted(ranges):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
            else:
                merged.append((first, last))
        self.ranges = tuple(merged)

    @classmethod
    def of(cls, values: Iterable[int]) -> "Intervals":
        return cls((value, value) for value in values)

    @property
    def size(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges)

    def nth(self, position: int) -> int:
        for first, last in self.ranges:
            if 0 <= position <= last - first:
                return first + position
            position -= last - first + 1
        raise IndexError(position)

    def within(self, first: int, last: int) -> list[tuple[int, int]]:
        """The ranges between two values, found without a walk over the others."""
        start = bisect_left(self.ranges, first, key=itemgetter(1))
        stop = bisect_right(self.ranges, last, key=itemgetter(0))
        return [(max(low, first), min(high, last)) for low, high in self.ranges[start:stop]]

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __iter__(self) -> Iterator[int]:
        for first, last in self.ranges:
            yield from range(first, last + 1)

    def __contains__(self, value: int) -> bool:
        return bool(self.within(value, value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Intervals) and self.ranges == other.ranges

    def __hash__(self) -> int:
        return hash(self.ranges)

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals(self.ranges + other.ranges)

    def __and__(self, other: "Intervals") -> "Intervals":
        return self - (self - other)

    def __sub__(self, other: "Intervals") -> "Intervals":
        kept = []
        holes, passed = other.ranges, 0
        for first, last in self.ranges:
            while passed < len(holes) and holes[passed][1] < first:
                passed += 1
            hole = passed
            while hole < len(holes) and holes[hole][0] <= last:
                if first < holes[hole][0]:
                    kept.append((first, holes[hole][0] - 1))
                first = holes[hole][1] + 1
                hole += 1
            if first <= last:
                kept.append((first, last))
        return Intervals(kept)

    def __repr__(self) -> str:
        return f"Intervals({self.ranges})"
