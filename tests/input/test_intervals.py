"""`Intervals` behaves like the set that it stands for."""

import itertools
import operator
import random

import pytest

from rawprobe._intervals import Intervals


def random_pair(rng):
    starts = [rng.randrange(60) for _ in range(rng.randrange(7))]
    ranges = [(start, start + rng.randrange(12)) for start in starts]
    return Intervals(ranges), {n for first, last in ranges for n in range(first, last + 1)}


@pytest.mark.parametrize("operation", [operator.or_, operator.and_, operator.sub])
def test_against_sets(operation):
    rng = random.Random(1)
    for _ in range(1000):
        (a, a_set), (b, b_set) = random_pair(rng), random_pair(rng)
        result, expected = operation(a, b), operation(a_set, b_set)
        assert list(result) == [result.nth(n) for n in range(result.size)] == sorted(expected)
        assert {n for n in range(-1, 75) if n in result} == expected
        assert bool(result) == bool(expected)
        assert len({result, Intervals.of(expected)}) == 1
        assert all(x[1] + 1 < y[0] for x, y in itertools.pairwise(result.ranges))


def test_huge_ranges_are_not_expanded():
    rest = Intervals([(0, 1 << 128)]) - Intervals.of([5])
    assert (rest.size, rest.nth(5), 5 in rest) == (1 << 128, 6, False)


@pytest.mark.parametrize("position", [-1, 3])
def test_a_position_outside_is_refused(position):
    with pytest.raises(IndexError):
        Intervals([(10, 12)]).nth(position)
