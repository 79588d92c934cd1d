"""What can be sent. Each field of a request can vary by itself."""

from typing import TYPE_CHECKING, NamedTuple

from .._net.addresses import Address
from .._policy.proxy_urls import Proxy

if TYPE_CHECKING:
    from .._net.links import Link

# Transports.
PROBE, STREAM, PROXY, RESOLVER, UNIX, LOCAL = (
    "probe",
    "stream",
    "proxy",
    "resolver",
    "unix",
    "local",
)
# A proxy's methods.
CONNECT, PLAIN_HTTP = "CONNECT", "plain HTTP"
SOCKS4, SOCKS5, SOCKS5_UDP = "SOCKS4", "SOCKS5", "SOCKS5 UDP"
HTTP_METHODS, SOCKS_METHODS = (CONNECT, PLAIN_HTTP), (SOCKS5, SOCKS5_UDP)
# Openers.
HTTP, TLS, DNS, DATAGRAM, GREETING, BYTES = "http", "tls", "dns", "datagram", "greeting", "bytes"
# Senders other than an ordinary socket, by the names that their routes keep in reports.
PACKET_SOCKET, IO_URING, UNROUTED = "packet-socket", "io-uring", "unrouted"
FAST_OPEN, SAME_PORT = "fast-open", "same-port"
SENDERS = {
    PACKET_SOCKET: "by a packet socket",
    IO_URING: "through io_uring",
    UNROUTED: "with no route",
    FAST_OPEN: "by TCP Fast Open",
    SAME_PORT: "from the port that it goes to",
}


class Egress(NamedTuple):
    """How a packet leaves, where that is not the kernel's own choice."""

    interface: str = ""
    source: Address | None = None
    ttl: int | None = None
    sender: str = ""
    link: "Link | None" = None
    """For a packet socket."""

    @property
    def route(self) -> str:
        if self.sender or self.interface:
            return self.sender or f"interface:{self.interface}"
        return f"source:{self.source}" if self.source else ""

    def __str__(self) -> str:
        words = [
            self.interface and f"by {self.interface}",
            self.source and f"from {self.source}",
            self.ttl and f"with a TTL of {self.ttl}",
            SENDERS.get(self.sender),
        ]
        return " ".join(str(each) for each in words if each)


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
    after: str = ""
    """A listed name that is asked for first, on the same connection."""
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
        return bool(self.opener and self.opener.kind) and self.route.method != PLAIN_HTTP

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
