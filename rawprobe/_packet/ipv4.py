"""IPv4 (RFC 791)."""

from collections.abc import Iterator

from .fields import AddressField, Data, Derived, Flag, Number, Plain, Size, Variable
from .layer import Layer
from .options import Options, ipv4_options


def fragment_words(id: int, offset: int, has_more: bool) -> str:
    return f"id {id} offset {offset}{' more' if has_more else ''}"


class IPv4(Layer, protocol=4, size=20):
    """An IPv4 header. Lengths and the fragment offset are in bytes."""

    __slots__ = ()
    _essential = ("src", "dst")

    version: Number = Plain(0, 4, default=4)
    header_length: Size[int, int | None] = Size(0, 4, bit=4, unit=4, derived="header_length")
    tos: Number = Plain(1, 8)
    length: Derived = Plain(2, 16, derived="length")
    # Not 0, which Linux replaces when it sends, with another number in each fragment.
    id: Number = Plain(4, 16, default=1)
    reserved: Flag = Flag(6, 1)
    dont_fragment: Flag = Flag(6, 1, bit=1)
    more_fragments: Flag = Flag(6, 1, bit=2)
    fragment_offset: Size[int, int] = Size(6, 13, bit=3, unit=8)
    ttl: Number = Plain(8, 8, default=64)
    protocol: Derived = Plain(9, 8, derived="next")
    checksum: Derived = Plain(10, 16, derived="checksum")
    src: AddressField = AddressField(12, 32)
    dst: AddressField = AddressField(16, 32)
    options: Options = ipv4_options()
    padding: Data = Variable(is_trailer=True)

    def _stated_length(self) -> int:
        return self.length

    def _brief(self) -> Iterator[str]:
        yield f"{self.src} > {self.dst} ttl {self.ttl}"
        if self.more_fragments or self.fragment_offset:
            yield f"fragment {fragment_words(self.id, self.fragment_offset, self.more_fragments)}"
        if names := [str(name) for name, _ in self.options if name not in ("nop", "eol")]:
            yield f"<{', '.join(names)}>"
        if self.inner is None:
            yield f"protocol {self.protocol}"
