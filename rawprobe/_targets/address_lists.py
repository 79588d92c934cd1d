"""Long lists of plain addresses, read in C and kept without an object for each."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from .. import _native
from .._net.addresses import BITS, Address

_RUN = struct.Struct("=16sI")  # rp_run
# Bounds what an endless iterator is asked for, and the wait for Ctrl-C.
_MAX_AT_ONCE = 1 << 16

_Item = TypeVar("_Item")


class AddressList(NamedTuple):
    """Runs of consecutive addresses. One with an unusual spelling is a run by itself."""

    runs: bytes
    size: int
    spellings: dict[int, str]

    @property
    def run_count(self) -> int:
        return len(self.runs) // _RUN.size

    def run(self, number: int) -> tuple[Address, int]:
        """Its first address and its size."""
        packed, size = _RUN.unpack_from(self.runs, number * _RUN.size)
        value = int.from_bytes(packed)
        return Address(6 if value >> 32 else 4, value), size

    def touches(self, first: Address, last: Address) -> bool:
        ends = (end.value.to_bytes(16) for end in (first, last))
        return _native.runs_touch(self.runs, first.family, *ends)

    def has_family(self, family: int) -> bool:
        return self.touches(Address(family, 0), Address(family, (1 << BITS[family]) - 1))

    def narrowed(
        self, keep: Callable[[Address, int], Iterable[tuple[Address, int]]]
    ) -> "AddressList":
        """`keep` takes a run's first address and size, and gives those of its parts that stay."""
        runs, total, spellings = bytearray(), 0, {}
        for number in range(self.run_count):
            for first, size in keep(*self.run(number)):
                if number in self.spellings:
                    spellings[len(runs) // _RUN.size] = self.spellings[number]
                runs += _RUN.pack(first.value.to_bytes(16), size)
                total += size
        return AddressList(bytes(runs), total, spellings)

    def words(self) -> Iterator[str]:
        """As they were given."""
        for number in range(self.run_count):
            first, size = self.run(number)
            for value in range(first.value, first.value + size):
                yield self.spellings.get(number) or str(Address(first.family, value))


def gather_addresses(items: Iterable[_Item]) -> Iterator[AddressList | _Item | str]:
    """The items in order, with each stretch of plain addresses as one list.

    Any other item is handed on before the next is asked for.
    """
    iterator = iter(items)
    while True:
        runs, size, spellings, others = _native.take_addresses(iterator, _MAX_AT_ONCE)
        listed = AddressList(runs, size, spellings)
        yield from [listed] if size > 1 else listed.words()
        yield from others
        if size < _MAX_AT_ONCE and not others:
            return
