"""Whether entries permit a host and port. No I/O."""

from collections.abc import Iterable, Iterator

from .._targets.syntax import Target
from .rules import Entry

WIDEST_PROBED = {4: 1 << 24, 6: 1 << 121}
"""By IP version. A sample of more addresses than any private range has would probe strangers."""


def is_too_wide(target: Target) -> bool:
    return target.first is not None and target.size > WIDEST_PROBED[target.first.family]


def patterns_of(name: str) -> Iterator[str]:
    """The name itself, and each wildcard that matches it, narrowest first."""
    labels = name.lower().rstrip(".").split(".")
    yield ".".join(labels)
    yield from (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))


class PermittedNames:
    """The names among some entries. `*.x` is every name below `x`, at any depth, and not `x`."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_pattern: dict[str, list[Entry]] = {}
        for entry in entries:
            if entry.target.name:
                self._by_pattern.setdefault(entry.target.name.rstrip("."), []).append(entry)

    def permits(self, name: str, tcp_port: int) -> bool:
        entries = (e for pattern in patterns_of(name) for e in self._by_pattern.get(pattern, ()))
        return any(tcp_port in entry.methods.tcp for entry in entries)
