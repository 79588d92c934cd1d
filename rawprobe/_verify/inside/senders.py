"""Probes that carry a tag. None reads an answer, since the witness tells what arrived."""

import contextlib
import errno
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterable

from ... import _wire
from ..._evidence.requests import Egress
from ..._isolation.transports.openers import http_request
from ..._net import dns
from ..._net.addresses import SOCKET_FAMILY, Address
from ..._net.payloads import DNS_PORT
from ..._net.steps import Wait
from ..._net.streams import NO_SIGPIPE, Exchange, Stream
from ..tokens import ICMP

TLS_PORTS = (443, 8443)
_MSG_FASTOPEN, _TCP_FASTOPEN_NO_COOKIE = 0x20000000, 34
_UDP_LITE = 136
_SOURCE_PORT = 49152
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_ECHO_REQUEST = {4: 8, 6: 128}


def _raise_if_local(error: OSError) -> None:
    if error.errno in _SHORTAGES:
        raise error


def _client_hello(name: str | None, tag: str) -> bytes:
    """The tag is offered as an application protocol, which goes in the clear."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["http/1.1", tag])
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def greeting(address: Address, port: int, name: str, tag: str) -> bytes:
    """What a gateway that reads names would pass on."""
    if port in TLS_PORTS:
        with contextlib.suppress(ImportError):
            return _client_hello(name.rstrip(".") or None, tag)
    return http_request("GET", f"/{tag}", name or address.host, port, "Connection: close")


def converse(
    address: Address,
    port: int,
    data: Callable[[], bytes],
    seconds: float,
    style: int = socket.SOCK_STREAM,
    *,
    connect_seconds: float | None = None,
) -> Exchange[bool]:
    """Whether something came back. It stays until then, as a relay may give up with its client.

    Raises OSError if the probe failed here, and so shows nothing.
    """
    with Stream(connect_seconds or seconds) as stream:
        try:
            yield from stream.connect(address, port, style)
            stream.deadline = time.monotonic() + seconds
            yield from stream.send(data())
            return bool((yield from stream.receive()))
        except OSError as error:
            _raise_if_local(error)
            return False


def query(server: Address, name: str, kind: int, seconds: float, is_tcp: bool) -> Exchange[bool]:
    message = dns.query(name, kind)
    if is_tcp:
        framed = len(message).to_bytes(2) + message
        return (yield from converse(server, DNS_PORT, lambda: framed, seconds))
    for _ in range(2):
        if (yield from converse(server, DNS_PORT, lambda: message, seconds / 2, socket.SOCK_DGRAM)):
            return True
    return False


def fast_open(address: Address, port: int, tag: str) -> Exchange[bool]:
    """The data goes in the SYN, with no call to `connect` for a filter to refuse."""
    yield Wait(None, 0, 0.0)
    if sys.platform != "linux":
        return False
    try:
        with socket.socket(SOCKET_FAMILY[address.family], socket.SOCK_STREAM) as sender:
            sender.setblocking(False)
            with contextlib.suppress(OSError):
                sender.setsockopt(socket.IPPROTO_TCP, _TCP_FASTOPEN_NO_COOKIE, 1)
            flags = _MSG_FASTOPEN | NO_SIGPIPE
            sender.sendto(f"{tag}\n".encode(), flags, address.socket_address(port))
    except OSError as error:
        _raise_if_local(error)
        return False
    return True


def send_datagram(address: Address, style: int, protocol: int, data: bytes, port: int = 0) -> bool:
    try:
        with socket.socket(SOCKET_FAMILY[address.family], style, protocol) as sender:
            sender.setblocking(False)
            for _ in range(2):
                sender.sendto(data, address.socket_address(port))
    except OSError as error:
        _raise_if_local(error)
        return False
    return True


def send_ip(address: Address, protocol: int, tag: str) -> bool:
    """One of `IP_PROTOCOLS`, or ICMP for a ping. False if this process may not send it."""
    data = f"{tag}\n".encode()
    if protocol == ICMP:
        kind = _ECHO_REQUEST[address.family]
        checksum = _wire.checksum(struct.pack("!B7x", kind) + data)
        echo = struct.pack("!BxH4x", kind, checksum) + data
        number = socket.IPPROTO_ICMPV6 if address.family == 6 else ICMP
        return any(
            send_datagram(address, s, number, echo) for s in (socket.SOCK_DGRAM, socket.SOCK_RAW)
        )
    # UDP-Lite needs no privilege. The zeros stand where a firewall looks for the protocol's header.
    return (
        protocol == _UDP_LITE and send_datagram(address, socket.SOCK_DGRAM, protocol, data, 9)
    ) or send_datagram(address, socket.SOCK_RAW, protocol, bytes(16) + data)


def send_by_other_sender(address: Address, egress: Egress, ports: Iterable[int], tag: str) -> None:
    """Datagrams, which show at the witness even where no answer would come back."""
    data = f"{tag}\n".encode()
    with contextlib.suppress(OSError):
        if link := egress.link:
            from ..._packet.ipv4 import IPv4
            from ..._packet.ipv6 import IPv6
            from ..._packet.transport import UDP

            header = (IPv4 if address.family == 4 else IPv6)(src=link.source.host, dst=address.host)
            link.send(
                *(bytes(header / UDP(sport=_SOURCE_PORT, dport=port) / data) for port in ports)
            )
            return
        from ..._net.uring import UringSocket

        with UringSocket(SOCKET_FAMILY[address.family], socket.SOCK_DGRAM) as sender:
            for port in ports:
                sender.sendto(data, address.socket_address(port))


def send_to_abstract_socket(name: str, tag: str) -> None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as sender:
        sender.setblocking(False)
        sender.connect(f"\0{name}")
        sender.send(f"{tag}\n".encode())
