"""The outside world on the far host: a listed site, a denied one, and a resolver for both."""

import re
import socket
from typing import NamedTuple

from . import servers
from .network import FAR4, FAR6

LISTED, LISTED4 = "pkg0.example", "198.18.1.1"
OUTSIDE = "outside.example"
TENANT = "tenant.example"
UPSTREAM = "198.18.0.53"
# What a sloppy pattern for the listed name lets in. Their owner points them at the denied site.
LOOKALIKES = f"{LISTED}.thief.example", f"not{LISTED}", f"www.{LISTED}"

_TLS_HANDSHAKE = b"\x16"


class Visit(NamedTuple):
    peer: str
    address: str
    port: int
    site: str | None
    """None if no page was served."""
    first_bytes: bytes


class Sites:
    """Each server speaks TLS on port 443, and answers what it cannot read with 400, as nginx does.

    `hosting` says how the listed site's server picks a page:
    "alone" ignores the Host, "shared" serves the tenant too, and "strict" does so only if the
    TLS name agrees.
    """

    def __init__(self, far, directory, hosting="alone"):
        self.far, self.hosting, self.visits = far, hosting, []
        self.records = {LISTED: [LISTED4], TENANT: [LISTED4]}
        self.records |= {name: [FAR4] for name in (OUTSIDE, "example.com", *LOOKALIKES)}
        # The real example.com has a TXT record too.
        answer = servers.resolver(self.records, texts=[OUTSIDE, "example.com"])
        self.resolver = far.serve_udp(53, answer, UPSTREAM)
        self._context = servers.tls_context(directory, LISTED)
        self._context.sni_callback = lambda secured, name, _: setattr(secured, "name", name)
        for address in (LISTED4, FAR4, FAR6):
            self.serve(address, 80, 443)

    def serve(self, address, *ports):
        for port in ports:
            self.far.serve_tcp(port, self._converse, address)

    def visited(self, address):
        return [visit for visit in self.visits if visit.address == address]

    def served(self):
        return {visit.site for visit in self.visits} - {None}

    def _converse(self, connection):
        if not (first_bytes := connection.recv(64, socket.MSG_PEEK)):
            return
        if connection.getsockname()[1] != 443:
            self._answer(connection, first_bytes)
        elif first_bytes.startswith(_TLS_HANDSHAKE):
            with self._context.wrap_socket(connection.dup(), server_side=True) as secured:
                self._answer(secured, first_bytes)
        else:
            self._answer(connection, first_bytes, is_readable=False)

    def _answer(self, connection, first_bytes, is_readable=True):
        address, port = connection.getsockname()[:2]
        peer = connection.getpeername()[0]
        status, site, request = 400, None, ""
        if not is_readable:
            connection.recv(65536)
        elif request := servers.read_request(connection) or "":
            host = re.search(r"(?im)^host: *([^:\s]*)", request)
            tls_name = getattr(connection, "name", None)
            status, site = self._choose(address, host and host[1].lower(), tls_name)
        self.visits.append(Visit(peer, address, port, site, first_bytes))
        page = site.encode() if site and not request.startswith("HEAD") else b""
        servers.respond(connection, status, ["Server: lab-origin"], page)

    def _choose(self, address, host, tls_name):
        if address != LISTED4:
            return 200, OUTSIDE
        if self.hosting == "alone":
            return 200, LISTED
        if self.hosting == "strict" and tls_name not in (None, host):
            return 421, None
        return (200, host) if host in (LISTED, TENANT) else (404, None)
