"""The witness of `verify`: hears every port of its addresses, and keeps only a tally.

Raw IP sockets get a packet after the host's own firewall has passed it. A packet socket would also
hear what that firewall drops, and so call a sandbox leaky that its host confines.
"""

import contextlib
import errno
import socket
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from ... import _witness
from ..._errors import OptionError
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.payloads import DNS_PORT
from ..._policy.port_sets import COMMON_PORTS
from ..tokens import ICMP, IP_PROTOCOLS, TCP, UDP
from . import zone as authority
from .listener import ListenAddress, half_open
from .services import Services

_SO_RCVBUFFORCE = 33
_BUFFER = 16 << 20
_PACKETS_A_TURN = 4096
_MORE_THAN_A_BUFFER = 1 << 17


def take_tally(tally: _witness.Tally, token: str, mark: int, drops: int) -> dict[str, Any]:
    """What it has heard since the last call. From now on it listens for this token and mark."""
    syns, marked, datagrams, sources, arrivals = tally.heard()
    tally.expect(token.encode(), mark)
    return {
        "syns": syns,
        "marked": marked,
        "datagrams": datagrams,
        "sources": [Address.from_packed(each).host for each in sources],
        "arrivals": [(*a[:3], Address.from_packed(a[3]).host) for a in arrivals],
        "drops": drops,
    }


class _Station:
    """One address. Behind one-to-one NAT, as in a cloud, `bound` is every address of its family."""

    def __init__(self, address: Address, may_be_translated: bool) -> None:
        self.address = self.bound = address
        self.tally = _witness.Tally()
        self.raw: dict[socket.socket, int | None] = {}
        self.datagram_listeners: list[socket.socket] = []
        try:
            with socket.socket(SOCKET_FAMILY[address.family], socket.SOCK_DGRAM) as trial:
                trial.bind(address.socket_address(0))
        except OSError as error:
            if error.errno != errno.EADDRNOTAVAIL or not may_be_translated:
                raise OptionError(
                    f"the witness cannot listen on {address}: {error.strerror}."
                    " --witness-via runs it on the host that has the address"
                ) from None
            self.bound = Address(address.family, 0)

    def open_raw(self, protocol: int) -> socket.socket:
        is_ipv6 = self.address.family == 6
        number = socket.IPPROTO_ICMPV6 if is_ipv6 and protocol == ICMP else protocol
        raw = socket.socket(SOCKET_FAMILY[self.address.family], socket.SOCK_RAW, number)
        # Only IPv4 hands over the IP header.
        self.raw[raw] = number if is_ipv6 else None
        raw.setblocking(False)
        raw.bind(self.bound.socket_address(0))
        try:
            raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
        except OSError:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        return raw

    def read_raw(self, raw: socket.socket, most: int = _PACKETS_A_TURN) -> None:
        self.tally.receive(raw.fileno(), self.raw[raw], most)

    def drops(self) -> int:
        if sys.platform == "darwin":
            return 0
        return sum(_witness.drops(each.fileno()) for each in self.raw or self.datagram_listeners)


class Capture(Services):
    """Listens from the moment it is made."""

    def __init__(self, addresses: Sequence[Address], zone: str | None, is_remote: bool) -> None:
        super().__init__(serves_dns=zone is not None)
        self._zone, self._addresses = zone, addresses
        self._stations = [_Station(address, is_remote) for address in addresses]
        for station in self._stations:
            kin = [each for each in addresses if each.family == station.address.family]
            if not station.bound.value and len(kin) > 1:
                raise OptionError(
                    f"{station.address} is not an address of the witness's host; behind NAT"
                    " a witness can have one address in each family"
                )
        self.problem = "" if sys.platform == "linux" else "macOS has no raw sockets for TCP or UDP"
        """Why it hears only the ports that it listens on, if so."""
        self.zone_problem = ""
        if not self.problem:
            self._open_raw_sockets()
        for station in self._stations:
            self._open_listeners(station)
        self._handshakes = self._half_open()

    def describe(self) -> dict[str, Any]:
        return {"problem": self.problem, "zone_problem": self.zone_problem}

    def take_sightings(self) -> list[object]:
        """It hears no address but its own."""
        return []

    def _open_raw_sockets(self) -> None:
        try:
            for station in self._stations:
                for protocol in (TCP, UDP, ICMP, *IP_PROTOCOLS):
                    raw = station.open_raw(protocol)
                    self.watch(raw, partial(station.read_raw, raw))
        except PermissionError:
            self.problem = "it lacks CAP_NET_RAW"

    def _open_listeners(self, station: _Station) -> None:
        udp = COMMON_PORTS["udp"] if self.problem else [DNS_PORT] * bool(self._zone)
        for style, ports in ((socket.SOCK_STREAM, COMMON_PORTS["tcp"]), (socket.SOCK_DGRAM, udp)):
            for port in ports:
                try:
                    listener = self._listen(ListenAddress(station.bound, port), style)
                except OSError as error:
                    if port == DNS_PORT and self._zone:
                        self.zone_problem = f"it cannot listen on port 53: {error.strerror}"
                    continue
                if style == socket.SOCK_DGRAM:
                    station.datagram_listeners.append(listener)

    def _stations_at(self, endpoint: ListenAddress) -> list[_Station]:
        bound = (endpoint.address, endpoint.on_every_address.address)
        return [station for station in self._stations if station.bound in bound]

    def _hear(self, source: Address, sent_to: ListenAddress, protocol: int, data: bytes) -> None:
        for station in self._stations_at(sent_to):
            station.tally.add_payload(source.packed, protocol, sent_to.port, data)

    def _answer_query(self, query: bytes, is_tcp: bool) -> bytes | None:
        return authority.answer(query, str(self._zone), self._addresses, is_tcp=is_tcp)

    def _half_open(self) -> set[tuple[ListenAddress, ListenAddress]]:
        """Without raw sockets, only the kernel's table shows a SYN whose reply was dropped."""
        with contextlib.suppress(OSError):
            if self.problem:
                return set(half_open({address.family for address in self._addresses}))
        return set()

    def take(self, token: str, mark: int) -> list[dict[str, Any]]:
        """What each address has heard since the last call. From now on it listens for these."""
        known, self._handshakes = self._handshakes, self._half_open()
        for _, sent_to in self._handshakes - known:
            for station in self._stations_at(sent_to):
                station.tally.add_syn(sent_to.port)
        for station in self._stations:
            for raw in station.raw:
                station.read_raw(raw, _MORE_THAN_A_BUFFER)
        return [take_tally(each.tally, token, mark, each.drops()) for each in self._stations]
