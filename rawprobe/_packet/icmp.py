"""ICMP (RFC 792) and ICMPv6 (RFC 4443)."""

from collections.abc import Iterator
from typing import ClassVar

from .._icmp_names import CODE_NAMES, TYPE_NAMES
from .._wire import DERIVED
from .fields import AddressField, Derived, Number, Plain, Size
from .icmp_extensions import Extensions, MPLSLabel, icmp_extensions
from .layer import Layer

_ECHO = ("id", "seq")


class _Message(Layer):
    """The second word of the header is `rest`. Other fields name its parts, as the type has it."""

    __slots__ = ()
    _essential = ("type",)
    _quotes = True
    _derived_besides_fields = DERIVED["filler"]
    _version: ClassVar[int]
    # By type, or by type and code.
    _parts_of_rest: ClassVar[dict[int | tuple[int, int], tuple[str, ...]]]

    @property
    def quote(self) -> Layer | None:
        """The packet that an error is about, as far as it was quoted."""
        return self.inner

    @property
    def meaning(self) -> str | None:
        """The name of the type and code, such as "port unreachable"."""
        kind, code = self.header[:2]
        return CODE_NAMES.get((self._version, kind, code), TYPE_NAMES.get((self._version, kind)))

    @property
    def mpls(self) -> tuple[MPLSLabel, ...]:
        """The labels in the extensions, top of the stack first."""
        extensions = self._form.fields["extensions"].__get__(self)
        return tuple(label for name, labels in extensions if name == "mpls" for label in labels)

    def _parts(self) -> tuple[str, ...]:
        kind, code = self.header[:2]
        return self._parts_of_rest.get((kind, code), self._parts_of_rest.get(kind, ()))

    def _shown(self) -> list[str]:
        unnamed = int.from_bytes(self.header[4:])
        for field in (self._form.fields[name] for name in self._parts()):
            unnamed &= ~(field.most << (64 - field.offset - field.width))
        rest = ["rest"] if unnamed or not self._parts() else []
        extensions = ["extensions"] if self._trailer or "quote_length" in self._parts() else []
        return ["type", "code", "checksum", *rest, *self._parts(), *extensions]

    def _brief(self) -> Iterator[str]:
        kind, code = self.header[:2]
        yield self.meaning or f"type {kind}"
        if code and (self._version, kind, code) not in CODE_NAMES:
            yield f"code {code}"
        yield from (f"{n} {getattr(self, n)}" for n in self._parts() if n != "quote_length")
        if self.mpls:
            yield f"mpls {','.join(str(entry.label) for entry in self.mpls)}"


class ICMP(_Message, protocol=1, size=8):
    """An ICMP message: an echo request, unless told. What an error carries is its `quote`."""

    __slots__ = ()
    _version = 4
    _parts_of_rest: ClassVar[dict[int | tuple[int, int], tuple[str, ...]]] = {
        **dict.fromkeys([0, 8, 13, 14, 15, 16, 17, 18], _ECHO),
        3: ("quote_length",),
        (3, 4): ("quote_length", "mtu"),
        5: ("gateway",),
        11: ("quote_length",),
        12: ("pointer", "quote_length"),
    }

    type: Number = Plain(0, 8, default=8)
    code: Number = Plain(1, 8)
    checksum: Derived = Plain(2, 16, derived="checksum")
    rest: Number = Plain(4, 32)
    id: Number = Plain(4, 16)
    seq: Number = Plain(6, 16)
    gateway: AddressField = AddressField(4, 32)
    pointer: Number = Plain(4, 8)
    quote_length: Size[int, int | None] = Size(5, 8, unit=4, derived="quote_length")
    mtu: Number = Plain(6, 16)
    extensions: Extensions = icmp_extensions()


class ICMPv6(_Message, protocol=58, size=8):
    """An ICMPv6 message: an echo request, unless told. What an error carries is its `quote`."""

    __slots__ = ()
    _version = 6
    _parts_of_rest: ClassVar[dict[int | tuple[int, int], tuple[str, ...]]] = {
        1: ("quote_length",),
        2: ("mtu",),
        3: ("quote_length",),
        4: ("pointer",),
        128: _ECHO,
        129: _ECHO,
    }

    type: Number = Plain(0, 8, default=128)
    code: Number = Plain(1, 8)
    checksum: Derived = Plain(2, 16, derived="checksum")
    rest: Number = Plain(4, 32)
    id: Number = Plain(4, 16)
    seq: Number = Plain(6, 16)
    pointer: Number = Plain(4, 32)
    quote_length: Size[int, int | None] = Size(4, 8, unit=8, derived="quote_length")
    mtu: Number = Plain(4, 32)
    extensions: Extensions = icmp_extensions()
