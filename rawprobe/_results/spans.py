"""What was probed: the part of a plan that its results need."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple, overload

from .._net.addresses import Address
from .._targets.address_lists import AddressList


class Span(NamedTuple):
    """Consecutive addresses, or a name that has none and the reason.

    With an empty `target`, each address was given by itself, in its usual spelling.
    """

    target: str
    protocol: str
    first: Address | None
    size: int = 1
    failure: str = ""
    ttl: int = 0
    flow: int = 0


class Spans(Sequence[Span]):
    """Those that come from a list of addresses are made only when asked for."""

    def __init__(self) -> None:
        self._parts: list[tuple[Span, AddressList | None]] = []
        self._starts = [0]

    def append(self, span: Span, listed: AddressList | None = None) -> None:
        self._parts.append((span, listed))
        self._starts.append(len(self) + (1 if listed is None else listed.run_count))

    def replace(self, number: int, span: Span) -> None:
        """For a name whose address has become known, or has changed."""
        self._parts[bisect.bisect(self._starts, number) - 1] = (span, None)

    def describe(self, number: int) -> tuple[int, int, str, str, str]:
        """The first and last of the spans around this one that share its target, its zone and
        its failure, and then those three. Quicker than making the span.
        """
        part = bisect.bisect(self._starts, number) - 1
        span, listed = self._parts[part]
        if listed is None:
            return number, number, span.target, span.first.zone if span.first else "", span.failure
        start = self._starts[part]
        if listed.spellings:
            return number, number, listed.spellings.get(number - start, ""), "", ""
        return start, self._starts[part + 1] - 1, "", "", ""

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, number: int) -> Span: ...
    @overload
    def __getitem__(self, number: slice) -> list[Span]: ...
    def __getitem__(self, number: int | slice) -> Span | list[Span]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        if not 0 <= number < self._starts[-1]:
            number = range(len(self))[number]
        part = bisect.bisect(self._starts, number) - 1
        span, listed = self._parts[part]
        if listed is None:
            return span
        run = number - self._starts[part]
        return Span(listed.spellings.get(run, ""), span.protocol, *listed.run(run))
