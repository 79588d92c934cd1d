"""The witness of the private internet. It has every address, and resolves every name."""

import contextlib
import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

from ..._net import dns
from ..._net.addresses import Address
from ..._net.payloads import DNS_PORT
from ..witness import zone
from ..witness.link import LinkCapture
from ..witness.listener import REPLY, ListenAddress
from ..witness.services import Hear, Talk, answer_once
from . import namespaces, topology
from .addresses import HOST_PORT, HOST_SOCKET, Directory
from .authority import Authority
from .web import Conversation

_STYLES = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
_LOOPBACK = Address.from_text("127.0.0.1")


class FarSide(LinkCapture):
    """Making it takes this process off the machine's network for good."""

    max_connections = 512

    def __init__(
        self,
        addresses: Sequence[Address],
        listed: Iterable[str],
        ports: Mapping[str, Iterable[int]],
        dead: Iterable[Address],
    ) -> None:
        """It answers on these `ports`. The kernel refuses all others, once they have been heard."""
        topology.leave_the_machine()
        super().__init__(addresses, is_private=True)
        self._families = [address.family for address in addresses]
        self.directory, authority = Directory(listed), Authority()
        self._server = cache(authority.server)
        self.host_network = topology.make_networks(self._families, dead)
        nscd = topology.cover_files(authority.certificate)
        self.watch(nscd, lambda: nscd.accept()[0].close())
        self.first_process, self._lifeline = topology.start_host(self.host_network)
        try:
            self._open([topology.FAR_END.name], is_outgoing=False)
        except OSError as error:
            raise topology.Unavailable(topology.NO_LINK, error.strerror) from None
        for protocol, numbers in ports.items():
            self._listen_on(numbers, _STYLES[protocol])
        with namespaces.visiting(self.host_network):
            self._watch_host()

    def _listen_on(self, ports: Iterable[int], style: int) -> None:
        for port in ports:
            for family in self._families:
                self._listen(ListenAddress(Address(family, 0), port), style)

    def _watch_host(self) -> None:
        for style in _STYLES.values():
            self._listen_on([HOST_PORT], style)
            # With no such file, the C library asks there.
            if not os.path.isfile("/etc/resolv.conf"):
                self._listen(ListenAddress(_LOOPBACK, DNS_PORT), style)
        abstract = socket.socket(socket.AF_UNIX)
        abstract.bind(f"\0{HOST_SOCKET}")
        abstract.listen()
        hear = partial(self._hear, _LOOPBACK, ListenAddress(_LOOPBACK, 0), 0)
        talk = partial(answer_once, hear)
        self.watch(abstract, lambda: self._converse(abstract.accept()[0], talk))

    def close(self) -> None:
        self._lifeline.close()
        super().close()
        # It ends only when every process of the host has.
        with contextlib.suppress(OSError):
            os.waitpid(self.first_process, 0)

    def _name_at(self, address: Address) -> str:
        return self.directory.name_at(address)

    def _answer_query(self, query: bytes, is_tcp: bool) -> bytes | None:
        message = dns.parse(query)
        if message is None or message.is_response:
            return None
        wants_address = int.from_bytes(message.question[-4:-2]) in (dns.A, dns.AAAA)
        pair = self.directory.look_up(message.name) if wants_address else ()
        return zone.response(
            message, [a for a in pair if a.family in self._families], zone.RECURSIVE
        )

    def _answer_datagram(self, data: bytes) -> bytes | None:
        return None if data == REPLY else REPLY

    def _talk(self, sent_to: ListenAddress, hear: Hear) -> Talk:
        name = self._name_at(address := sent_to.address)
        return Conversation(name or address.host, hear, partial(self._server, name, address))
