"""From bytes to layers."""

from typing import TYPE_CHECKING, TypeVar, overload

from .._text import quoted
from .._wire import split
from . import icmp, transport  # noqa: F401 - defining a layer enters it in CLASSES
from .errors import PacketError, unreadable
from .ipv4 import IPv4
from .ipv6 import IPv6
from .layer import CLASSES, Layer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_Layer = TypeVar("_Layer", bound=Layer)
_BY_VERSION: dict[int, type[Layer]] = {4: IPv4, 6: IPv6}


@overload
def parse(data: "ReadableBuffer") -> IPv4 | IPv6: ...
@overload
def parse(data: "ReadableBuffer", first: type[_Layer]) -> _Layer: ...
def parse(data: "ReadableBuffer", first: type[Layer] | None = None) -> Layer:
    """The packet in some bytes, which start with an IP header or with the layer `first`.

    Raises PacketError if that header cannot be read. A later one that cannot is left in the
    payload, and `problem` says why. `bytes` of the result always gives `data` back.
    """
    if type(data) is not bytes:
        try:
            data = bytes(memoryview(data))
        except TypeError:
            hint = "; for hex, use bytes.fromhex" if isinstance(data, str) else ""
            raise TypeError(f"parse takes bytes, not {quoted(data)}{hint}") from None
    if first is None:
        first = _BY_VERSION.get(data[0] >> 4) if data else None
        if first is None:
            found = f"its version field is {data[0] >> 4}" if data else "it is empty"
            raise PacketError(f"this is not an IPv4 or IPv6 packet: {found}")
    elif not isinstance(first, type) or not hasattr(first, "_form"):
        raise TypeError(f"first must be a layer's class, such as ICMPv6, not {quoted(first)}")
    packet = split(data, first._form[0], CLASSES)
    if isinstance(packet, int):
        raise PacketError(unreadable(first.__name__, packet, data))
    return packet
