"""Listens outside a sandbox, and so sees packets that get out even when no reply gets back in.

Anyone may send to a witness, so it keeps no payload and is useless as a reflector.
"""

import contextlib
import errno
import functools
import selectors
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

from ..._errors import OptionError, PrivilegeError, RawprobeError, TargetError
from ..._net import dns
from ..._net.addresses import SOCKET_FAMILY, Address, with_port
from ..._net.routes import read_network
from ..._net.streams import NO_SIGPIPE
from ..._targets.ports import parse_ports
from ..._targets.syntax import parse_target
from ..._targets.tokenize import refuse_url
from ..._text import quoted

MAX_ENDPOINTS = 256
REPLY = b"witness\n"

_IP_PKTINFO = 26 if sys.platform == "darwin" else 8
_SYN_RECV, _LISTEN = "03", "0A"
_SCAN_SECONDS = 0.1
_BATCH = 64
_LAST_BATCH = 8192  # more than a socket's queue holds
_EVERYWHERE = {"0.0.0.0": [Address(4, 0)], "[::]": [Address(4, 0), Address(6, 0)]}


class ListenAddress(NamedTuple):
    address: Address
    port: int

    @classmethod
    def of(cls, socket_address: tuple[Any, ...]) -> "ListenAddress":
        return cls(Address.from_text(socket_address[0].partition("%")[0]), socket_address[1])

    @property
    def on_every_address(self) -> "ListenAddress":
        return ListenAddress(Address(self.address.family, 0), self.port)

    def __str__(self) -> str:
        return with_port(self.address, self.port)


class Arrival(NamedTuple):
    time: float
    protocol: str
    kind: str
    """One of connection, half-open and datagram."""
    source: ListenAddress
    destination: ListenAddress
    size: int | None = None
    dns_name: str | None = None


_Handshake = tuple[ListenAddress, ListenAddress]  # source, destination


def _parse_addresses(text: str, host: str) -> list[Address]:
    if host in _EVERYWHERE:
        return _EVERYWHERE[host]
    if host and (":" not in host or host.endswith("]")):
        target = parse_target(host)
        if target.first and target.size == 1:
            return [target.first]
    raise TargetError(
        f"{quoted(text)} is not ADDRESS:PORT, as in 192.0.2.1:53, [2001:db8::1]:53 or [::]:53"
    )


def parse_endpoints(texts: Iterable[str]) -> list[ListenAddress]:
    """`[::]` stands for both families, so that nobody overlooks IPv4 by choosing it."""
    given: dict[ListenAddress, None] = {}
    for text in texts:
        refuse_url(text, with_port=True)
        host, _, ports = text.rpartition(":")
        for address in _parse_addresses(text, host):
            given |= dict.fromkeys(ListenAddress(address, port) for port in parse_ports(ports))
    endpoints = [e for e in given if not e.address.value or e.on_every_address not in given]
    if len(endpoints) > MAX_ENDPOINTS:
        raise TargetError(
            f"{len(endpoints):,} addresses and ports are over the limit of {MAX_ENDPOINTS}"
        )
    return endpoints


def _table_endpoint(text: str) -> ListenAddress:
    """The kernel prints an address as 32-bit words in its own byte order."""
    address, _, port = text.partition(":")
    words = (int(address[start : start + 8], 16) for start in range(0, len(address), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return ListenAddress(Address.from_packed(packed).unmapped(), int(port, 16))


def _connections(families: Iterable[int], wanted_state: str) -> Iterator[_Handshake]:
    if sys.platform == "darwin":
        raise OSError(errno.ENOSYS, "it has no table of them to read", "macOS")
    for family in families:
        with open(f"/proc/thread-self/net/{'tcp' if family == 4 else 'tcp6'}") as table:
            for line in table:
                _, local, remote, state, _ = line.split(maxsplit=4)
                if state == wanted_state:
                    yield _table_endpoint(remote), _table_endpoint(local)


def half_open(families: Iterable[int]) -> Iterator[_Handshake]:
    return _connections(families, _SYN_RECV)


@functools.cache
def _own_addresses() -> set[Address]:
    try:
        return read_network().own_addresses()
    except OSError:
        return set()


def _listen_error(endpoint: ListenAddress, protocol: str, error: OSError) -> RawprobeError:
    problem = f"cannot listen on {endpoint}/{protocol}"
    if error.errno == errno.EADDRNOTAVAIL:
        return OptionError(f"{problem}: it is not this machine's address")
    if error.errno == errno.EACCES and endpoint.port < 1024:
        return PrivilegeError(f"{problem}: use a port from 1024 up, or CAP_NET_BIND_SERVICE")
    return RawprobeError(f"{problem}: {error.strerror}")


def listen(listener: socket.socket, endpoint: ListenAddress) -> None:
    is_stream = listener.type == socket.SOCK_STREAM
    if endpoint.address.family == 6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    if is_stream:
        # Not for UDP, where it would let another program take the datagrams.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    elif endpoint.address.family == 6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    else:
        listener.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    listener.setblocking(False)
    listener.bind(endpoint.address.socket_address(endpoint.port))
    if is_stream:
        listener.listen(socket.SOMAXCONN)


def _reply_to(data: bytes, message: dns.Message | None) -> bytes | None:
    """Answering an answer could set two servers talking for ever."""
    if message:
        return None if message.is_response else dns.refusal(message)
    return None if REPLY.startswith(data) else REPLY[: len(data)]


class Datagram(NamedTuple):
    data: bytes
    source: ListenAddress
    destination: ListenAddress
    answer: Callable[[bytes | None], None]
    """From the address that it was sent to, unless that is a broadcast or multicast one."""


def receive_datagram(listener: socket.socket, endpoint: ListenAddress) -> Datagram:
    data, controls, _, peer = listener.recvmsg(1 << 16, 256)
    destination, is_unicast = endpoint.address, True
    for _, _, info in controls:
        if destination.family == 4:
            _, own, addressed = struct.unpack("=i4s4s", info)
            destination = Address.from_packed(addressed)
            # macOS leaves out the address that a reply would come from.
            if not any(own) and destination in _own_addresses():
                own = addressed
            is_unicast = own == addressed
            # Without the interface, the reply follows the routing table.
            controls = [(socket.IPPROTO_IP, _IP_PKTINFO, struct.pack("=i4s4x", 0, own))]
        else:
            destination = Address.from_packed(info[:16])

    def answer(reply: bytes | None) -> None:
        if reply and is_unicast and not destination.is_multicast:
            with contextlib.suppress(OSError):
                listener.sendmsg([reply], controls, 0, peer)

    return Datagram(data, ListenAddress.of(peer), ListenAddress(destination, endpoint.port), answer)


def _receive(listener: socket.socket, endpoint: ListenAddress) -> Arrival:
    data, source, sent_to, answer = receive_datagram(listener, endpoint)
    message = dns.parse(data)
    answer(_reply_to(data, message))
    name = message.name if message and not message.is_response else None
    return Arrival(time.time(), "udp", "datagram", source, sent_to, len(data), name)


def _accept(listener: socket.socket) -> Arrival:
    connection, peer = listener.accept()
    with connection:
        sent_to = ListenAddress.of(connection.getsockname())
        # To a check behind a transparent proxy, a close with no data would look like a refusal.
        with contextlib.suppress(OSError):
            connection.send(REPLY, socket.MSG_DONTWAIT | NO_SIGPIPE)
    return Arrival(time.time(), "tcp", "connection", ListenAddress.of(peer), sent_to)


class Witness:
    """Listens on TCP and UDP at each endpoint from the moment it is made."""

    def __init__(self, endpoints: Iterable[ListenAddress]) -> None:
        wanted = list(endpoints)
        self._unzoned = {ListenAddress(e.address._replace(zone=""), e.port) for e in wanted}
        self._families = {endpoint.address.family for endpoint in wanted}
        self._last_scan = time.monotonic()
        self._suspects: dict[_Handshake, float] = {}
        self.blindness: str | None = None
        """Why half-open connections cannot be seen, if they cannot."""
        # Handshakes with an earlier listener stay in the table for a while after it has gone.
        self._known = self._handshakes()
        with contextlib.ExitStack() as opened:
            self._selector = opened.enter_context(selectors.DefaultSelector())
            for endpoint in wanted:
                for protocol, style in (("tcp", socket.SOCK_STREAM), ("udp", socket.SOCK_DGRAM)):
                    try:
                        family = SOCKET_FAMILY[endpoint.address.family]
                        listener = opened.enter_context(socket.socket(family, style))
                        listen(listener, endpoint)
                    except OSError as error:
                        raise _listen_error(endpoint, protocol, error) from None
                    self._selector.register(listener, selectors.EVENT_READ, (listener, endpoint))
            if not self.blindness and wanted and not self._sees_own_listener():
                self.blindness = "the kernel's table of connections is empty"
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def poll(self, seconds: float) -> Iterator[Arrival]:
        """What has arrived, after waiting at most this long for something to."""
        yield from self._read(min(seconds, _SCAN_SECONDS), _BATCH)
        if time.monotonic() - self._last_scan >= _SCAN_SECONDS:
            yield from self._still_half_open()
            self._scan()

    def drain(self) -> Iterator[Arrival]:
        """Whatever has arrived and has not been reported yet."""
        self._scan()
        yield from self._read(0, _LAST_BATCH)
        yield from self._still_half_open()

    def _read(self, seconds: float, most: int) -> Iterator[Arrival]:
        for key, _ in self._selector.select(seconds):
            listener, endpoint = key.data
            for _ in range(most):
                try:
                    if listener.type == socket.SOCK_DGRAM:
                        arrival = _receive(listener, endpoint)
                    else:
                        arrival = _accept(listener)
                        self._suspects.pop((arrival.source, arrival.destination), None)
                except BlockingIOError:
                    break
                yield arrival

    def _sees_own_listener(self) -> bool:
        try:
            return any(_connections(self._families, _LISTEN))
        except OSError:
            return False

    def _handshakes(self) -> set[_Handshake]:
        try:
            return {
                (source, sent_to)
                for source, sent_to in half_open(self._families)
                if sent_to in self._unzoned or sent_to.on_every_address in self._unzoned
            }
        except OSError as error:
            self.blindness = f"{error.filename}: {error.strerror}"
            return set()

    def _scan(self) -> None:
        """A new handshake is only a suspect, as it may be about to complete."""
        current = self._handshakes()
        self._suspects |= dict.fromkeys(current - self._known, time.time())
        self._known, self._last_scan = current, time.monotonic()

    def _still_half_open(self) -> Iterator[Arrival]:
        suspects, self._suspects = self._suspects, {}
        for (source, sent_to), seen in sorted(suspects.items()):
            yield Arrival(seen, "tcp", "half-open", source, sent_to)
