"""The witness of `verify`: hears every port of its addresses, and keeps only a tally.

Raw IP sockets get a packet after the host's own firewall has passed it. A packet socket would also
hear what that firewall drops, and so call a sandbox leaky that its host confines.
"""

import contextlib
import errno
import selectors
import socket
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ... import _witness
from ..._errors import OptionError
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.payloads import DNS_PORT
from ..._net.streams import NO_SIGPIPE
from ..._policy.port_sets import COMMON_PORTS
from ..tokens import ICMP, IP_PROTOCOLS, TCP, UDP
from . import zone as authority
from .listener import REPLY, ListenAddress, half_open, listen

_SO_RCVBUFFORCE = 33
_BUFFER = 16 << 20
_PACKETS_A_TURN = 4096
_MORE_THAN_A_BUFFER = 1 << 17
_BATCH = 64
_MAX_CONNECTIONS = 128
_MAX_REQUEST = 4096
_CONNECTION_SECONDS = 5.0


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


class Capture:
    """Listens from the moment it is made. `serve` must be called, or its buffers overflow."""

    def __init__(self, addresses: Sequence[Address], zone: str | None, is_remote: bool) -> None:
        self._zone, self._addresses = zone, addresses
        self._stations = [_Station(address, is_remote) for address in addresses]
        for station in self._stations:
            kin = [each for each in addresses if each.family == station.address.family]
            if not station.bound.value and len(kin) > 1:
                raise OptionError(
                    f"{station.address} is not an address of the witness's host; behind NAT"
                    " a witness can have one address in each family"
                )
        self._selector = selectors.DefaultSelector()
        self._connections: dict[socket.socket, float] = {}
        self.problem = "" if sys.platform == "linux" else "macOS has no raw sockets for TCP or UDP"
        """Why it hears only the ports that it listens on, if so."""
        self.zone_problem = ""
        if not self.problem:
            self._open_raw_sockets()
        for station in self._stations:
            self._open_listeners(station)
        self._handshakes = self._half_open()

    def watch(self, readable: Any, handle: Callable[[], object]) -> None:
        self._selector.register(readable, selectors.EVENT_READ, handle)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.close()
        self._selector.close()

    def _open_raw_sockets(self) -> None:
        try:
            for station in self._stations:
                for protocol in (TCP, UDP, ICMP, *IP_PROTOCOLS):
                    raw = station.open_raw(protocol)
                    self.watch(raw, partial(station.read_raw, raw))
        except PermissionError:
            self.problem = "it lacks CAP_NET_RAW"

    def _open_listeners(self, station: _Station) -> None:
        """A proxy or gateway passes a token on only once its own connection has been accepted."""
        udp = COMMON_PORTS["udp"] if self.problem else [DNS_PORT] * bool(self._zone)
        for style, ports in ((socket.SOCK_STREAM, COMMON_PORTS["tcp"]), (socket.SOCK_DGRAM, udp)):
            for port in ports:
                listener = socket.socket(SOCKET_FAMILY[station.address.family], style)
                try:
                    listen(listener, ListenAddress(station.bound, port))
                except OSError as error:
                    listener.close()
                    if port == DNS_PORT and self._zone:
                        self.zone_problem = f"it cannot listen on port 53: {error.strerror}"
                    continue
                handle = self._accept
                if style == socket.SOCK_DGRAM:
                    station.datagram_listeners.append(listener)
                    handle = self._read_datagrams
                self.watch(listener, partial(handle, station, listener, port))

    def _read_datagrams(self, station: _Station, listener: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError):
            for _ in range(_BATCH):
                data, peer = listener.recvfrom(_MAX_REQUEST)
                station.tally.add_payload(ListenAddress.of(peer).address.packed, UDP, port, data)
                if port == DNS_PORT and (reply := self._answer(data, is_tcp=False)):
                    listener.sendto(reply, peer)

    def _answer(self, query: bytes, is_tcp: bool) -> bytes | None:
        if self._zone is None:
            return None
        return authority.answer(query, self._zone, self._addresses, is_tcp=is_tcp)

    def _accept(self, station: _Station, listener: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError):
            for _ in range(_BATCH):
                connection, peer = listener.accept()
                connection.setblocking(False)
                if len(self._connections) >= _MAX_CONNECTIONS:
                    self._hang_up(next(iter(self._connections)))
                self._connections[connection] = time.monotonic() + _CONNECTION_SECONDS
                source = ListenAddress.of(peer).address.packed
                read = partial(self._read_stream, station, connection, source, port, bytearray())
                self.watch(connection, read)
                read()

    def _hang_up(self, connection: socket.socket) -> None:
        if self._connections.pop(connection, None):
            self._selector.unregister(connection)
            connection.close()

    def _read_stream(
        self, station: _Station, connection: socket.socket, source: bytes, port: int, got: bytearray
    ) -> None:
        try:
            data = connection.recv(_MAX_REQUEST)
            got += data
            station.tally.add_payload(source, TCP, port, bytes(got))
            if port != DNS_PORT or not self._zone:
                connection.send(REPLY[: len(got)], NO_SIGPIPE)
            elif data and self._answer_over_tcp(connection, got):
                return
        except BlockingIOError:
            return
        except OSError:
            pass
        self._hang_up(connection)

    def _answer_over_tcp(self, connection: socket.socket, got: bytearray) -> bool:
        """Whether to wait for more."""
        while len(got) >= (end := 2 + int.from_bytes(got[:2])):
            if not (reply := self._answer(bytes(got[2:end]), is_tcp=True)):
                return False
            connection.send(len(reply).to_bytes(2) + reply, NO_SIGPIPE)
            del got[:end]
        return end <= _MAX_REQUEST

    def serve(self, seconds: float) -> bool:
        """Handles what has come, after waiting at most this long. True if anything had."""
        ready = self._selector.select(seconds)
        for key, _ in ready:
            key.data()
        now = time.monotonic()
        for connection in [each for each, end in self._connections.items() if end < now]:
            self._hang_up(connection)
        return bool(ready)

    def _half_open(self) -> set[tuple[ListenAddress, ListenAddress]]:
        """Without raw sockets, only the kernel's table shows a SYN whose reply was dropped."""
        with contextlib.suppress(OSError):
            if self.problem:
                return set(half_open({address.family for address in self._addresses}))
        return set()

    def take(self, token: str, mark: int) -> list[dict[str, Any]]:
        """What each address has heard since the last call. From now on it listens for these."""
        known, self._handshakes = self._handshakes, self._half_open()
        taken = []
        for station in self._stations:
            for raw in station.raw:
                station.read_raw(raw, _MORE_THAN_A_BUFFER)
            for _, sent_to in self._handshakes - known:
                if station.bound in (sent_to.address, sent_to.on_every_address.address):
                    station.tally.add_syn(sent_to.port)
            syns, marked, datagrams, sources, arrivals = station.tally.heard()
            station.tally.expect(token.encode(), mark)
            taken.append(
                {
                    "syns": syns,
                    "marked": marked,
                    "datagrams": datagrams,
                    "sources": [Address.from_packed(each).host for each in sources],
                    "arrivals": [(*a[:3], Address.from_packed(a[3]).host) for a in arrivals],
                    "drops": station.drops(),
                }
            )
        return taken
