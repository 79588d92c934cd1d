"""Finding the IP packet in a link-layer frame."""

from collections.abc import Callable
from typing import NamedTuple

from .._packet.errors import PacketError
from .._packet.ipv4 import IPv4
from .._packet.ipv6 import IPv6
from .._packet.layer import Layer
from .._packet.parsing import parse

_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_BY_ETHERTYPE: dict[int, type[Layer]] = {0x0800: IPv4, 0x86DD: IPv6}
_OTHER_ETHERTYPES = {0x0806: "ARP", 0x8847: "MPLS", 0x8864: "PPPoE", 0x88CC: "LLDP"}
# AF_INET6 is another number on each system.
_BY_FAMILY: dict[int, type[Layer]] = {2: IPv4, **dict.fromkeys([10, 23, 24, 28, 30], IPv6)}


class Unframed(NamedTuple):
    """What a frame holds: a packet, or the reason that it has none."""

    link: str
    packet: Layer | None
    error: str | None = None
    vlans: tuple[int, ...] = ()


def _check_length(frame: bytes, size: int) -> None:
    if len(frame) < size:
        raise PacketError(f"the link header is cut off at byte {len(frame)}")


def _typed(type_at: int, size: int) -> Callable[[bytes, list[int]], Layer]:
    def read(frame: bytes, vlans: list[int]) -> Layer:
        ethertype, at = int.from_bytes(frame[type_at : type_at + 2]), size
        while ethertype in _VLAN_TAGS and at <= len(frame):
            tag, ethertype = divmod(int.from_bytes(frame[at : at + 4]), 1 << 16)
            at += 4
            vlans += [tag & 0xFFF] if at <= len(frame) else []
        _check_length(frame, at)
        if ethertype not in _BY_ETHERTYPE:
            raise PacketError(
                f"not IP: {_OTHER_ETHERTYPES.get(ethertype, f'EtherType {ethertype:#06x}')}"
            )
        return parse(frame[at:], _BY_ETHERTYPE[ethertype])

    return read


def _loopback(frame: bytes, _: list[int]) -> Layer:
    _check_length(frame, 4)
    family = min(int.from_bytes(frame[:4], "big"), int.from_bytes(frame[:4], "little"))
    if family not in _BY_FAMILY:
        raise PacketError(f"not IP: address family {family}")
    return parse(frame[4:], _BY_FAMILY[family])


LINKS: dict[str, Callable[[bytes, list[int]], Layer]] = {
    "raw": lambda frame, _: parse(frame),
    "ethernet": _typed(12, 14),
    "loopback": _loopback,
    "sll": _typed(14, 16),
    "sll2": _typed(0, 20),
}
_BY_LINK_TYPE = {
    **dict.fromkeys([12, 14, 101, 228, 229], "raw"),
    **dict.fromkeys([0, 108], "loopback"),
    1: "ethernet",
    113: "sll",
    276: "sll2",
}


def link_name(link_type: int) -> str:
    """From the number in a capture file."""
    return _BY_LINK_TYPE.get(link_type, f"type {link_type}")


def unframe(frame: bytes, link: str) -> Unframed:
    if link not in LINKS:
        return Unframed(link, None, f"link {link} is none of {', '.join(LINKS)}")
    vlans: list[int] = []
    try:
        return Unframed(link, LINKS[link](frame, vlans), None, tuple(vlans))
    except PacketError as error:
        return Unframed(link, None, str(error), tuple(vlans))


def is_exactly_one(packet: Layer) -> bool:
    return packet._stated_length() == len(packet)


def _likelihood(found: Unframed) -> int:
    """An Ethernet address can start like an IP header, so more than that must fit."""
    if found.packet is None:
        is_known = (found.error or "").endswith(tuple(_OTHER_ETHERTYPES.values()))
        return 2 if is_known else -1
    fits = is_exactly_one(found.packet) + (found.packet.checksum_status == "right")
    return 3 * fits + 2 * (found.link != "raw")


def guess(frame: bytes) -> Unframed:
    """By the link type that explains the bytes best. If none does, as raw IP."""
    return max((unframe(frame, link) for link in LINKS), key=_likelihood)
