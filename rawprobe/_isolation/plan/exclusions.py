"""What `allow`, `only` and `except` take out of a rule's blocks. No I/O."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..._intervals import Intervals
from ..._policy.allow_list import patterns_of
from ..._policy.rules import EVERY_METHOD, Methods
from .blocks import ProbeBlock, same_link


class Exclusion:
    """`varies` if it depends on where the check runs, or on what a resolver says.

    One that `is_permission` comes from `allow` or `only`, and gives way to a narrower deny.
    """

    def __init__(
        self, block: ProbeBlock, label: str, varies: bool, is_permission: bool = False
    ) -> None:
        self.block = block
        self.label = label
        self.varies = varies
        self.is_permission = is_permission
        self.is_whole = block.methods == EVERY_METHOD

    def gives_way_to(self, denied: ProbeBlock) -> bool:
        mine, theirs = self.block.target, denied.target
        if not self.is_permission:
            return False
        if denied.base is None:
            return mine.name.startswith("*.")
        if not (mine.first and theirs.first):
            return False
        is_inside = mine.first.value <= theirs.first.value and theirs.last <= mine.last
        return is_inside and theirs.size < mine.size


class Exclusions:
    """Indexed, since a policy may hold tens of thousands of them, and as many targets."""

    def __init__(self, exclusions: Iterable[Exclusion]) -> None:
        self._all = list(exclusions)
        self._by_name: dict[str, list[Exclusion]] = {}
        self._by_width: dict[int, list[tuple[int, int]]] = {}
        for position, each in enumerate(self._all):
            if each.block.base:
                first, last = each.block.values.ranges[0][0], each.block.values.ranges[-1][1]
                width = 1 << (last - first + 1).bit_length()
                self._by_width.setdefault(width, []).append((first, position))
            else:
                self._by_name.setdefault(each.block.target.name.rstrip("."), []).append(each)
        for starts in self._by_width.values():
            starts.sort()
        self.partial_names = [
            each.block.target.name
            for each in self._all
            if each.block.base is None and not each.is_whole and "*" not in each.block.target.name
        ]

    def touching(self, block: ProbeBlock) -> list[Exclusion]:
        """In the order given. The block is one range of addresses, or a name."""
        if block.base is None:
            patterns = patterns_of(block.target.name)
            return [each for pattern in patterns for each in self._by_name.get(pattern, ())]
        ((first, last),), positions = block.values.ranges, []
        for width, starts in self._by_width.items():
            near = starts[bisect_left(starts, (first - width,)) : bisect_left(starts, (last + 1,))]
            positions += [position for _, position in near]
        return [
            each
            for each in map(self._all.__getitem__, sorted(positions))
            if same_link(block.base, each.block.base) and each.block.values.ranges[-1][1] >= first
        ]


def _stretches(holes: list[Exclusion]) -> Iterator[tuple[int, int, frozenset[Methods]]]:
    """Each run of addresses that the same holes cover, with their methods, in one sweep."""
    changes: dict[int, list[tuple[Methods, int]]] = defaultdict(list)
    for hole in holes:
        for first, last in hole.block.values.ranges:
            changes[first].append((hole.block.methods, 1))
            changes[last + 1].append((hole.block.methods, -1))
    depths: dict[Methods, int] = {}
    for start, end in itertools.pairwise(sorted(changes)):
        for methods, change in changes[start]:
            depths[methods] = depths.get(methods, 0) + change
            if not depths[methods]:
                del depths[methods]
        if depths:
            yield start, end - 1, frozenset(depths)


def subtract(block: ProbeBlock, holes: list[Exclusion]) -> list[ProbeBlock]:
    """What is left of a block, as one block for each set of methods."""
    if block.base is None:
        left = block.methods.without(*(hole.block.methods for hole in holes))
        return [block._replace(methods=left)] if left.size else []
    by_methods: dict[Methods, list[tuple[int, int]]] = defaultdict(list)
    for first, last, taken in _stretches(holes):
        if (left := block.methods.without(*taken)) != block.methods:
            by_methods[left] += block.values.within(first, last)
    untouched = block.values - Intervals(ends for each in by_methods.values() for ends in each)
    parts = {block.methods: untouched, **{m: Intervals(each) for m, each in by_methods.items()}}
    return [
        block._replace(values=values, methods=methods)
        for methods, values in parts.items()
        if values and methods.size
    ]


def takes_from(hole: Exclusion, block: ProbeBlock) -> bool:
    ranges = hole.block.values.ranges
    overlaps = block.base is None or any(block.values.within(*ends) for ends in ranges)
    return overlaps and block.methods.without(hole.block.methods) != block.methods
