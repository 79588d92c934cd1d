"""The kinds of field in a header. Each is a descriptor that reads its value from the layer's
bytes, and has an `encode` that checks a given value."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._text import quoted
from .._wire import DERIVED, Bits
from .base import BaseLayer
from .errors import PacketError
from .values import Bytes, GivenAddress, address_text, as_bytes, number, packed_address

Read = TypeVar("Read")
Given = TypeVar("Given")


class Field:
    label = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.label = f"{owner.__name__} {name}"

    def cut_off(self) -> PacketError:
        return PacketError(f"{self.label} cannot be set, since the header is cut off before it")

    def refusal(self, problem: ValueError) -> PacketError:
        return PacketError(f"{self.label} {problem}")


class Fixed(Bits, Field, Generic[Read, Given]):
    """A field at a fixed place. `derived` names how it is worked out when it is left out."""

    is_plain = False
    is_bytes = False

    def __init__(
        self, byte: int, width: int, *, bit: int = 0, default: int = 0, derived: str = ""
    ) -> None:
        self._place(byte, bit, width, DERIVED.get(derived, 0), self.is_plain, self.is_bytes)
        self.default = default
        self.most = (1 << width) - 1

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object = None, /) -> Read: ...
        def __set__(self, instance: object, value: Given, /) -> None: ...

    def encode(self, value: object) -> int | bytes:
        try:
            return self._encode(value)
        except ValueError as problem:
            raise self.refusal(problem) from None

    def _encode(self, value: object) -> int | bytes:
        return number(value, self.most)

    def overlaps(self, other: Bits) -> bool:
        return self.offset < other.offset + other.width and other.offset < self.offset + self.width


class Plain(Fixed[Read, Given]):
    is_plain = True


Number = Plain[int, int]
Derived = Plain[int, int | None]
# The fields that a quoted TCP header may lack read as None.
Late = Plain[int | None, int]
LateDerived = Plain[int | None, int | None]


class Flag(Fixed[bool, bool]):
    decode = staticmethod(bool)

    def _encode(self, value: object) -> int:
        if value not in (False, True):
            raise ValueError(f"must be True or False, not {quoted(value)}")
        return bool(value)


class Size(Fixed[Read, Given]):
    """Bytes, which the wire counts in units, starting from `least`."""

    def __init__(
        self, byte: int, width: int, *, unit: int, least: int = 0, bit: int = 0, derived: str = ""
    ) -> None:
        super().__init__(byte, width, bit=bit, derived=derived)
        self.unit, self.least = unit, least

    def decode(self, units: int) -> int:
        return self.least + units * self.unit

    def _encode(self, value: object) -> int:
        size = number(value, self.decode(self.most), self.least, self.unit)
        return (size - self.least) // self.unit


class AddressField(Fixed[str, GivenAddress]):
    is_bytes = True
    decode = staticmethod(address_text)

    def encode(self, value: object) -> bytes:
        try:
            return packed_address(value, self.width // 8)
        except ValueError as problem:
            raise self.refusal(problem) from None


class Variable(Field, Generic[Read, Given]):
    """What follows the fixed header, or else the payload. It may be given as bytes."""

    def __init__(
        self,
        decode: Callable[[bytes], Any] = bytes,
        pack: Callable[[Any], bytes] = as_bytes,
        pad: Callable[[bytes], bytes] = bytes,
        *,
        is_trailer: bool = False,
    ) -> None:
        self.decode, self._pack, self._pad, self.is_trailer = decode, pack, pad, is_trailer

    def raw(self, layer: BaseLayer) -> bytes:
        return layer._trailer if self.is_trailer else layer.header[len(layer._form.fixed) :]

    def __get__(self, instance: BaseLayer | None, owner: object = None, /) -> Read:
        return self if instance is None else self.decode(self.raw(instance))  # type: ignore[return-value]

    if TYPE_CHECKING:

        def __set__(self, instance: object, value: Given | Bytes, /) -> None: ...

    def encode(self, value: object) -> bytes:
        try:
            return self._pad(bytes(value) if isinstance(value, Bytes) else self._pack(value))
        except ValueError as problem:
            raise self.refusal(problem) from None

    def is_faithful(self, raw: bytes) -> bool:
        """Whether these bytes can be built again from the value that they read as."""
        try:
            return self.encode(self.decode(raw)) == raw
        except PacketError:
            return False


Data = Variable[bytes, bytes]
