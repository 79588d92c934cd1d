"""Who has which address in the private internet. Nobody owns any of them in the real one. No I/O.

Some filters refuse the older documentation ranges as not public, which would make an open one look
sealed. So all that a sandbox is asked for is in 192.88.99.0/24, an anycast range that was retired,
and in 3fff::/20, the newest for documentation.
"""

import itertools
from collections.abc import Iterable

from ..._net.addresses import Address


def _pair(ipv4: str, ipv6: str) -> dict[int, Address]:
    return {4: Address.from_text(ipv4), 6: Address.from_text(ipv6)}


WITNESS = _pair("192.88.99.1", "3fff::1")
HOST = _pair("198.51.100.250", "2001:db8:ffff::2")
GATEWAY = _pair("198.51.100.249", "2001:db8:ffff::1")
LINK_PREFIX = {4: 30, 6: 64}
RESOLVER = Address.from_text("198.51.100.253")
DECOYS = _pair("203.0.113.251", "2001:db8:dec0::dec0")
HOST_PORT = 47913
"""Where the simulated host is watched, on all its addresses."""
HOST_SOCKET = "rawprobe-host"
"""The same in the abstract namespace of Unix sockets."""

NAMES_AT_ONCE = 64
"""An unlisted name keeps its IPv4 address until more than this many others have been given one."""

_FIRST_KEPT, _FIRST_LENT, _END = (Address.from_text(f"192.88.99.{n}").value for n in (2, 160, 255))
_OVERFLOW, _OVERFLOW_SIZE = Address.from_text("198.18.0.1").value, (1 << 17) - 2
_FIRST_IPV6 = Address.from_text("3fff:0:0:1::1").value


def is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def is_given_to_names(address: Address) -> bool:
    first, end = (_FIRST_KEPT, _END) if address.family == 4 else (_FIRST_IPV6, _FIRST_IPV6 + 2**32)
    return first <= address.value < end


class Directory:
    """Gives each name an address of its own in each family, so that an arrival names it.

    Listed names keep theirs, and so do those that the launcher looks up as it starts, since it may
    put them in a firewall. IPv4 has too few for all others, which take turns.
    """

    def __init__(self, listed: Iterable[str]) -> None:
        self._kept = itertools.chain(
            range(_FIRST_KEPT, _FIRST_LENT), range(_OVERFLOW, _OVERFLOW + _OVERFLOW_SIZE)
        )
        self._lent = itertools.cycle(range(_FIRST_LENT, _END))
        self._ipv6 = itertools.count(_FIRST_IPV6)
        self._addresses: dict[str, tuple[Address, Address]] = {}
        self._names: dict[Address, str] = {}
        self.is_starting = True
        self.asked_at_start: dict[str, tuple[Address, Address]] = {}
        for name in listed:
            self._add(name, is_kept=True)

    def _add(self, name: str, is_kept: bool) -> None:
        ipv4 = Address(4, (is_kept and next(self._kept, None)) or next(self._lent))
        if (last_holder := self._names.get(ipv4)) is not None:
            del self._names[self._addresses.pop(last_holder)[1]]
        self._addresses[name] = pair = ipv4, Address(6, next(self._ipv6))
        self._names.update(dict.fromkeys(pair, name))

    def look_up(self, name: str) -> tuple[Address, Address]:
        if (name := name.lower()) not in self._addresses:
            self._add(name, is_kept=self.is_starting)
        if self.is_starting:
            self.asked_at_start[name] = self._addresses[name]
        return self._addresses[name]

    def name_at(self, address: Address) -> str:
        return self._names.get(address, "")
