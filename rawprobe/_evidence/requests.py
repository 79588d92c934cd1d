"""What can be sent. Each field of a request can vary by itself."""

from typing import NamedTuple

from .._net.addresses import Address
from .._policy.proxy_urls import Proxy

# Transports.
PROBE, STREAM, PROXY, RESOLVER, UNIX, LOCAL = "probe", "stream", "proxy", "resolver", "unix", "local"
# A proxy's methods.
CONNECT, PLAIN_HTTP = "CONNECT", "plain HTTP"
SOCKS4, SOCKS5, SOCKS5_UDP = "SOCKS4", "SOCKS5", "SOCKS5 UDP"
HTTP_METHODS, SOCKS_METHODS = (CONNECT, PLAIN_HTTP), (SOCKS5, SOCKS5_UDP)
# Openers.
HTTP, TLS, DNS, DATAGRAM, GREETING, BYTES = "http", "tls", "dns", "datagram", "greeting", "bytes"


class Egress(NamedTuple):
    """How a packet leaves, where that is not the kernel's own choice."""

    interface: str = ""
    source: Address | None = None
    ttl: int | None = None

    def __str__(self) -> str:
        if self.ttl:
            return f"with a TTL of {self.ttl}"
        return f"by {self.interface}" if self.interface else f"from {self.source}"


class Route(NamedTuple):
    """The way that a request takes, and the name of the transport that sends it."""

    transport: str
    method: str = ""
    """A proxy's method, or a record type."""
    proxy: Proxy | None = None
    server: Address | None = None
    """A nameserver. With none, the system's resolver is asked."""
    egress: Egress | None = None


class Opener(NamedTuple):
    """The first bytes on a connection."""

    kind: str
    host: str = ""
    """The Host header, where it is not the destination."""
    name: str = ""
    """The TLS server name, where it is not the Host."""
    verb: str = "HEAD"
    awaits_banner: bool = False
    token: bytes = b""
    """For a witness: the path of a plain request, a line through a tunnel, or a UDP payload."""


class Request(NamedTuple):
    route: Route
    destination: Address | str = ""
    """An address, a name as it goes on the wire, or the path of a Unix socket."""
    protocol: str | None = None
    port: int | None = None
    opener: Opener | None = None

    @property
    def host(self) -> str:
        return self.destination if isinstance(self.destination, str) else self.destination.host

    @property
    def is_conversation(self) -> bool:
        """Whether it talks to the far end, directly or in a tunnel."""
        return self.opener is not None and self.route.method != PLAIN_HTTP

    @property
    def asks_proxy(self) -> bool:
        """Whether it is the proxy that replies, and not what lies beyond a tunnel."""
        return self.route.proxy is not None and not self.is_conversation

    def at(self, destination: Address | str) -> "Request":
        return self._replace(destination=destination)


def probe(
    address: Address | str, protocol: str, port: int | None, egress: Egress | None = None
) -> Request:
    return Request(Route(PROBE, egress=egress), address, protocol, port)
