"""TCP (RFC 9293) and UDP (RFC 768). Their checksums cover the addresses of the IP layer above."""

from collections.abc import Iterator

from .._text import quoted
from . import views
from .fields import Data, Derived, Fixed, Late, LateDerived, Number, Plain, Size, Variable
from .layer import Layer
from .options import Options, tcp_options

_FIRST_DYNAMIC_PORT = 49152
# FIN, SYN, RST, PSH, ACK, URG, ECE, CWR and NS, from the lowest bit up.
_LETTERS = "FSRPAUECN"
_BITS = {letter: 1 << place for place, letter in enumerate(_LETTERS)}
_SPELLINGS = [""]
for _letter in _LETTERS:
    _SPELLINGS += [spelling + _letter for spelling in _SPELLINGS]
_USUAL = {spelling: bits for bits, spelling in enumerate(_SPELLINGS)}


class TCPFlags(str):
    """Letters such as "SA" that also act as their bits: `flags & 0x02`, `flags == 0x12`."""

    __slots__ = ()

    def __index__(self) -> int:
        return _USUAL[self]

    def __eq__(self, other: object) -> bool:
        return _USUAL[self] == other if isinstance(other, int) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __and__(self, bits: int) -> int:
        return _USUAL[self] & bits

    def __or__(self, bits: int) -> int:
        return _USUAL[self] | bits

    __rand__, __ror__, __int__ = __and__, __or__, __index__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """As plain text, so that no pickle names this module."""
        return str, (str(self),)


class _Flags(Fixed[TCPFlags | None, str | int]):
    decode = list(map(TCPFlags, _SPELLINGS)).__getitem__

    def _encode(self, value: object) -> int | bytes:
        if not isinstance(value, str):
            return super()._encode(value)
        if value in _USUAL:
            return _USUAL[value]
        letters = set(value.upper())
        if not letters <= _BITS.keys():
            raise ValueError(f"must be letters from {_LETTERS}, such as 'SA', not {quoted(value)}")
        return sum(_BITS[letter] for letter in letters)


class TCP(Layer, protocol=6, size=20):
    """A TCP header. In one that is cut off, as in a quote, the missing fields are None."""

    __slots__ = ()
    _essential = ("sport", "dport", "flags")

    sport: Number = Plain(0, 16, default=_FIRST_DYNAMIC_PORT)
    dport: Number = Plain(2, 16)
    seq: Number = Plain(4, 32)
    ack: Late = Plain(8, 32)
    header_length: Size[int | None, int | None] = Size(12, 4, unit=4, derived="header_length")
    reserved: Late = Plain(12, 3, bit=4)
    flags: _Flags = _Flags(12, 9, bit=7, default=_BITS["S"])
    window: Late = Plain(14, 16, default=8192)
    checksum: LateDerived = Plain(16, 16, derived="checksum")
    urgent: Late = Plain(18, 16)
    options: Options = tcp_options()

    def _stated_length(self) -> int:
        return max(self.header_length or 0, len(self._form.fixed))

    def _problems(self) -> Iterator[str]:
        yield from super()._problems()
        if (self.header_length or 0) < len(self._form.fixed):
            yield f"TCP states a header length of {self.header_length} bytes, less than 20"

    def _brief(self) -> Iterator[str]:
        yield f"{self.sport} > {self.dport}"
        if self.flags is not None:
            yield f"[{self.flags}]"
        yield f"seq {self.seq}"
        if "A" in (self.flags or ""):
            yield f"ack {self.ack}"
        if self.window is not None:
            yield f"window {self.window}"
        if options := tuple(pair for pair in self.options if pair[0] not in ("nop", "eol")):
            yield f"<{views.listed(options)}>"


class UDP(Layer, protocol=17, size=8):
    """A UDP header. A checksum that comes to 0 is sent as 0xffff, since 0 means none."""

    __slots__ = ()
    _essential = ("sport", "dport")

    sport: Number = Plain(0, 16, default=_FIRST_DYNAMIC_PORT)
    dport: Number = Plain(2, 16)
    length: Derived = Plain(4, 16, derived="length")
    checksum: Derived = Plain(6, 16, derived="checksum")
    padding: Data = Variable(is_trailer=True)

    def _stated_length(self) -> int:
        return self.length

    def _brief(self) -> Iterator[str]:
        yield f"{self.sport} > {self.dport}"
