"""Sets of IPv4 and IPv6 addresses as one `Intervals`, and their CIDR blocks."""

import ipaddress
from collections.abc import Iterable, Iterator

from ...._intervals import Intervals
from ...._text import quoted
from ...values import Field

Block = ipaddress.IPv4Network | ipaddress.IPv6Network
_IPV6_OFFSET = 1 << 128


def addresses_in(blocks: Iterable[Block]) -> Intervals:
    firsts = ((int(b.network_address) + _IPV6_OFFSET * (b.version == 6), b) for b in blocks)
    return Intervals((first, first + block.num_addresses - 1) for first, block in firsts)


def union(sets: Iterable[Intervals]) -> Intervals:
    return Intervals(ends for each in sets for ends in each.ranges)


def _block(field: Field) -> Block:
    text = field.literal()
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise field.error(
            f"must be a CIDR block such as 192.0.2.0/24, not {quoted(text)}"
        ) from None


def read_addresses(fields: Iterable[Field]) -> Intervals:
    return addresses_in(map(_block, fields))


def blocks_in(addresses: Intervals) -> Iterator[Block]:
    for first, last in addresses.ranges:
        family = ipaddress.IPv4Address if first < _IPV6_OFFSET else ipaddress.IPv6Address
        yield from ipaddress.summarize_address_range(
            family(first % _IPV6_OFFSET), family(last % _IPV6_OFFSET)
        )


def target_of(block: Block) -> str:
    """As in a SPEC, where ports may follow."""
    if block.num_addresses > 1:
        return str(block)
    return f"[{block.network_address}]" if block.version == 6 else str(block.network_address)


EVERYWHERE = addresses_in(map(ipaddress.ip_network, ["0.0.0.0/0", "::/0"]))
LINK_LOCAL = addresses_in(map(ipaddress.ip_network, ["169.254.0.0/16", "fe80::/10"]))
