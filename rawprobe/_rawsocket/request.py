"""One packet and its answer, for both kinds of `RawSocket`."""

import contextlib
import socket
import time
from collections.abc import Iterator

from .._errors import OptionError, TargetError
from .._packet.errors import PacketError
from .._packet.ipv4 import IPv4
from .._packet.ipv6 import IPv6
from .._packet.layer import Layer
from .._packet.matching import answers, protocol_of
from .._packet.parsing import parse
from .._packet.transport import TCP, UDP
from . import system
from .base import (
    SEND_TIMEOUT,
    BaseRawSocket,
    Data,
    Destination,
    Received,
    SocketSteps,
    SocketWait,
    checked_timeout,
)

_BATCH = 128


def _ip_packet(protocol: int, source: str, destination: str, payload: Data) -> IPv4 | IPv6:
    header: IPv4 | IPv6
    if ":" in destination:
        header = IPv6(src=source, dst=destination, next_header=protocol)
    else:
        header = IPv4(src=source, dst=destination, protocol=protocol)
    carried = payload if isinstance(payload, Layer) else bytes(payload)
    return parse(bytes(header / carried), type(header))


class RequestingSocket(BaseRawSocket):
    """Listens for an answer on sockets of its own, so that other receivers miss nothing."""

    def _as_sent(self, packet: Data, address: Destination | None) -> tuple[IPv4 | IPv6, Data]:
        """The whole IP packet that will leave, and what the kernel is given of it."""
        if self._header_included:
            data = self._with_source(packet, address)
            raw = bytes(data)
            return parse(raw, IPv4) if self._version == 4 else parse(raw, IPv6), raw
        if isinstance(packet, IPv4 | IPv6):
            raise OptionError("a packet with its IP header needs a socket with header_included")
        if address is None:
            raise TargetError("a packet needs an address, unless the socket has header_included")
        destination = socket.inet_ntop(self.family, self._locate(address)[0])
        sent = _ip_packet(self._protocol, self._source_for(address), destination, packet)
        # Only under an IP header could its checksum be worked out.
        return sent, sent.payload if isinstance(packet, TCP | UDP) else packet

    def _heard(self, listener: BaseRawSocket, sent: IPv4 | IPv6) -> Iterator[Layer]:
        received: Received
        for received in listener._inbox.receive(listener._socket, _BATCH):
            with contextlib.suppress(PacketError):
                if self._version == 4:
                    yield parse(received.data)
                else:
                    sender = received.address.partition("%")[0]
                    rebuilt = _ip_packet(listener.protocol, sender, sent.src, received.data)
                    yield rebuilt.replace(hop_limit=received.ttl or 0)

    def _requesting(
        self, packet: Data, address: Destination | None, timeout: float | None
    ) -> SocketSteps[Layer | None]:
        seconds = checked_timeout(timeout)
        sent, data = self._as_sent(packet, address)
        with contextlib.ExitStack() as stack:
            listeners = [
                stack.enter_context(BaseRawSocket(self._version, each, interface=self._interface))
                for each in {protocol_of(sent), system.ICMP[self._version]} - {0}
            ]
            yield from self._sending(data, address, SEND_TIMEOUT, None)
            deadline = time.monotonic() + seconds
            while True:
                self._open_socket()
                for listener in listeners:
                    for reply in self._heard(listener, sent):
                        if answers(reply, sent):
                            return reply
                if (left := deadline - time.monotonic()) <= 0:
                    return None
                yield SocketWait("readable", left, tuple(each.fileno() for each in listeners))
