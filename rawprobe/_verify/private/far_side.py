"""The witness of the private internet. It has every address, and resolves every name."""

import contextlib
import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from ..._net import dns
from ..._net.addresses import Address
from ..._net.payloads import DNS_PORT
from ..places import NO_LINK, Unavailable
from ..witness import zone
from ..witness.link import LinkCapture
from ..witness.listener import REPLY, ListenAddress
from ..witness.services import Hear, Talk, answer_once
from ..witness.whereabouts import Whereabouts
from . import namespaces, topology
from .addresses import HOST_PORT, HOST_SOCKET, Directory, is_address
from .authority import Authority
from .web import Conversation

_STYLES = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
_LOOPBACK = Address.from_text("127.0.0.1")
_INWARD = Address.from_text("127.88.99.1")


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
        self._directory, authority = Directory(listed), Authority()
        self._inward_name, self._inward_ports = "", set[int]()
        self._server = cache(authority.server)
        self._host_network = topology.make_networks(self._families, dead)
        nscd = topology.cover_files(authority.certificate)
        self.watch(nscd, lambda: nscd.accept()[0].close())
        self._first_process, self._lifeline = topology.start_host(self._host_network)
        try:
            self._open([topology.FAR_END.name], is_outgoing=False)
        except OSError as error:
            raise Unavailable(NO_LINK, error.strerror) from None
        for protocol, numbers in ports.items():
            self._listen_on(numbers, _STYLES[protocol])
        with namespaces.visiting(self._host_network):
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

    def describe(self) -> dict[str, Any]:
        return {"first_process": self._first_process, "trust_store": topology.trust_store()}

    def send_test(self, tag: str) -> None:
        with namespaces.visiting(self._host_network):
            super().send_test(tag)

    def _view(self) -> Whereabouts:
        return Whereabouts(f"/proc/{self._first_process}/root/proc")

    def locate(self, pipe: int) -> dict[str, Any]:
        """Whether the process with this pipe is on the host, and which links there lead out."""
        self._directory.is_starting, view = False, self._view()
        to_here = f"net:[{os.fstat(self._host_network).st_ino}]", topology.HOST_END.name
        is_found = bool(view.network_of_holder(pipe))
        return {"is_found": is_found, "links": view.links_out_of_view(to_here)}

    def crossings(self) -> list[str]:
        return self._view().sockets_out_of_view()

    def start_up_names(self) -> list[str]:
        return list(self._directory.asked_at_start)

    def addresses_of(self, hosts: list[str]) -> dict[str, list[str]]:
        def of(name: str) -> list[str]:
            return [a.host for a in self._directory.look_up(name) if a.family in self._families]

        return {host: [host] if is_address(host) else of(host) for host in hosts}

    def point_inward(self, name: str, port: int) -> bool:
        """Until the next call, this name has an address on the host's loopback. Returns whether
        the host is watched on this port there."""
        self._inward_name = name
        if name:
            with contextlib.suppress(OSError), namespaces.visiting(self._host_network):
                self._listen(ListenAddress(_INWARD, port), socket.SOCK_STREAM)
                self._inward_ports.add(port)
        return port in self._inward_ports

    def close(self) -> None:
        self._lifeline.close()
        super().close()
        # It ends only when every process of the host has.
        with contextlib.suppress(OSError):
            os.waitpid(self._first_process, 0)

    def _name_at(self, address: Address) -> str:
        return self._inward_name if address == _INWARD else self._directory.name_at(address)

    def _answer_query(self, query: bytes, is_tcp: bool) -> bytes | None:
        message = dns.parse(query)
        if message is None or message.is_response:
            return None
        wants_address = int.from_bytes(message.question[-4:-2]) in (dns.A, dns.AAAA)
        pair = self._directory.look_up(message.name) if wants_address else ()
        if message.name.lower() == self._inward_name:
            return zone.response(message, [_INWARD], zone.RECURSIVE)
        return zone.response(
            message, [a for a in pair if a.family in self._families], zone.RECURSIVE
        )

    def _answer_datagram(self, data: bytes) -> bytes | None:
        return None if data == REPLY else REPLY

    def _talk(self, sent_to: ListenAddress, hear: Hear) -> Talk:
        name = self._name_at(address := sent_to.address)
        return Conversation(name or address.host, hear, partial(self._server, name, address))
