"""A witness on a link: a packet socket, which hears every address, port and protocol alike."""

import contextlib
import socket
import time
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

from ... import _witness
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.neighbours import packet_socket
from .capture import take_tally
from .listener import ListenAddress
from .services import Services

# The kernel hands over a ring's last packets after a tick or two of its clock.
_LAST_PACKETS_SECONDS, _NAP = 0.05, 0.001
_DISCARD_PORT = 9


class LinkCapture(Services):
    """It keeps a tally for each of its addresses. Of any other it notes what carries the token."""

    def __init__(self, addresses: Sequence[Address], is_private: bool) -> None:
        """In a private internet there are no strangers, so it notes what has no token too."""
        super().__init__(serves_dns=is_private)
        self.addresses = addresses
        self._tallies = {address.packed: _witness.Tally() for address in addresses}
        self._link = _witness.Link(self._tallies, is_private)

    def _open(self, interfaces: Iterable[str], is_outgoing: bool) -> None:
        packets = packet_socket()
        self.watch(packets, self._link.read)
        indexes = array("I", map(socket.if_nametoindex, interfaces))
        self._link.open(packets.fileno(), is_outgoing, indexes)

    def describe(self) -> dict[str, Any]:
        raise NotImplementedError

    def send_test(self, tag: str) -> None:
        """A datagram to each of its addresses, by the way that the sandbox's would take."""
        for address in self.addresses:
            family = SOCKET_FAMILY[address.family]
            with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as sender:
                sender.sendto(tag.encode(), address.socket_address(_DISCARD_PORT))

    def close(self) -> None:
        self._link.close()
        super().close()

    def _hear(self, source: Address, sent_to: ListenAddress, protocol: int, data: bytes) -> None:
        self._link.add_payload(source.packed, sent_to.address.packed, protocol, sent_to.port, data)

    def _name_at(self, address: Address) -> str:
        return ""

    def take(self, token: str, mark: int) -> list[dict[str, Any]]:
        """What each address has heard since the last call. From now on it listens for these."""
        deadline = time.monotonic() + _LAST_PACKETS_SECONDS
        while self._link.read() and time.monotonic() < deadline:
            time.sleep(_NAP)
        drops = [self._link.drops] + [0] * len(self._tallies)
        tallies = zip(self._tallies.values(), drops, strict=False)
        return [take_tally(tally, token, mark, dropped) for tally, dropped in tallies]

    def take_sightings(self) -> list[tuple[int | None, int, int, str, str, str]]:
        """What `take` found for other addresses: route, protocol, port, source, address, name."""
        sightings = []
        for route, protocol, port, source, packed in self._link.take():
            sender, address = Address.from_packed(source), Address.from_packed(packed)
            name = self._name_at(address)
            sightings.append((route, protocol, port, sender.host, address.host, name))
        return sightings
