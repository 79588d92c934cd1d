"""Names for formats that lose or refuse a second item of the same name."""

from collections import Counter
from collections.abc import Iterable, Iterator

from .._text import printable


def unique(names: Iterable[tuple[str, str]], numbered: str = "{} #{}") -> Iterator[str]:
    """Takes each name with its group, and numbers those that look like an earlier one there."""
    used = Counter[tuple[str, str]]()
    for group, name in names:
        while used[key := (group, printable(name))]:
            used[key] += 1
            name = numbered.format(name, used[key])
        used[key] = 1
        yield name
