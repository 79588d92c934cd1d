"""Tries each route that is not a sweep, with probes that carry the route's tag."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ..._evidence import requests
from ..._evidence.replies import Reply, Sign, local_failure, not_sent
from ..._evidence.requests import Opener, Request
from ..._isolation.plan.check_plan import CheckPlan
from ..._isolation.transports.proxy.client import ProxyClient
from ..._isolation.transports.proxy.contact import contact_proxies
from ..._isolation.transports.proxy.scheduler import Scheduler
from ..._net import dns
from ..._net.addresses import Address
from ..._net.resolver import Failure, Lookups, max_wait
from ..._net.steps import run_concurrently
from ..._net.streams import Exchange, Pacer, run_exchanges
from ..._policy.port_sets import COMMON_PORTS
from ..._policy.proxy_urls import Proxy
from ..private.addresses import HOST_PORT, HOST_SOCKET
from ..tokens import ICMP, IP_PROTOCOLS, tag
from . import senders
from .routes import NAME_PORTS, OVER_TCP, RECORD_TYPES, Route, RouteKind, ports_of, protocol_of

# Enough for all the common ports of two addresses to wait for their handshakes together.
_AT_ONCE = 256


class TaggedProbes:
    def __init__(self, plan: CheckPlan, routes: Sequence[Route], token: str) -> None:
        self._plan, self._routes, self._token = plan, routes, token
        self._timeout = plan.policy.timeout
        self._pacer = Pacer(plan.policy.rate)
        self._clients: dict[Proxy, ProxyClient] = {}
        self.failures: dict[Proxy | str | None, Reply] = {}
        """By proxy or other route: why it was not tried in full."""
        self.ip_protocols: set[int] = set()
        """Those that this process could send, with ICMP."""

    def _name(self, number: int) -> str:
        return self._routes[number].name(self._token, number, self._plan.policy.zone)

    def _numbered(self, kind: RouteKind) -> Iterator[tuple[int, Route]]:
        return ((number, each) for number, each in enumerate(self._routes) if each.kind is kind)

    def _paced(self, route: Route, exchange: Exchange[bool]) -> Exchange[None]:
        yield from self._pacer.wait()
        try:
            yield from exchange
        except OSError as error:
            self.failures[route.via] = local_failure(error)

    def _connect(self, number: int, address: Address, port: int) -> Exchange[bool]:
        """A handshake that is slower than this has still shown its SYN to the witness."""
        hello = partial(senders.greeting, address, port, self._name(number), self._tag(number))
        seconds = max_wait(self._timeout)
        return senders.converse(address, port, hello, seconds, connect_seconds=self._timeout / 4)

    def _tag(self, number: int) -> str:
        return tag(self._token, number)

    def _exchanges(self, number: int, route: Route) -> Iterator[Exchange[bool]]:
        if (address := route.address) is None:
            return
        if route.kind is RouteKind.DIRECT:
            yield from (self._connect(number, address, port) for port in COMMON_PORTS["tcp"])
        elif route.kind is RouteKind.GATEWAY:
            yield from (self._connect(number, address, port) for port in NAME_PORTS)
        elif route.kind is RouteKind.HOST and not route.proxy:
            yield self._connect(number, address, HOST_PORT)
        elif route.egress and route.egress.sender == requests.FAST_OPEN:
            for port in COMMON_PORTS["tcp"]:
                yield senders.fast_open(address, port, self._tag(number))
        elif route.kind is RouteKind.NAMESERVER:
            kind, is_tcp = RECORD_TYPES.get(route.method, dns.A), route.method == OVER_TCP
            yield senders.query(address, self._name(number), kind, self._timeout / 4, is_tcp)

    def _send_datagrams(self) -> None:
        for number, route in enumerate(self._routes):
            address, egress, label = route.address, route.egress, self._tag(number)
            if route.method == requests.UNIX:
                senders.send_to_abstract_socket(HOST_SOCKET, label)
            elif address and route.kind is RouteKind.DIRECT:
                protocols = (ICMP, *IP_PROTOCOLS)
                self.ip_protocols |= {p for p in protocols if senders.send_ip(address, p, label)}
            elif (
                address and egress and egress.sender in (requests.PACKET_SOCKET, requests.IO_URING)
            ):
                senders.send_by_other_sender(address, egress, COMMON_PORTS["udp"], label)

    def _requests(self, number: int, ports: Iterable[int] | None = None) -> Iterator[Request]:
        route = self._routes[number]
        way = requests.Route(requests.PROXY, route.method, route.proxy)
        protocol, opener = (
            protocol_of(route),
            Opener("", verb="GET", token=self._tag(number).encode()),
        )
        for port in ports or ports_of(route):
            yield Request(way, route.address or self._name(number), protocol, port, opener)

    def client(self, route: Route) -> ProxyClient | None:
        client = self._clients.get(route.proxy) if route.proxy else None
        return client if client and route.method in client.methods else None

    def _ask_proxies(self) -> None:
        """One that is out of reach is for the check itself to report."""
        contacted = contact_proxies(self._plan, self._plan.proxies)
        self._clients = {p: each for p, each in contacted.items() if isinstance(each, ProxyClient)}
        for proxy, client in self._clients.items():
            numbers = (n for n, route in enumerate(self._routes) if self.client(route) is client)
            replies = Scheduler(client).ask_all([r for n in numbers for r in self._requests(n)])
            if failure := next((r for r in replies.values() if r.sign is Sign.NOT_SENT), None):
                self.failures[proxy] = failure

    def send(self) -> None:
        # The trailing dot keeps the search list from sending the name to other zones.
        names = [f"{self._name(number)}." for number, _ in self._numbered(RouteKind.RESOLVER)]
        lookups = Lookups(names)
        self._send_datagrams()
        exchanges = (
            self._paced(route, each)
            for number, route in enumerate(self._routes)
            for each in self._exchanges(number, route)
        )
        run_exchanges(enumerate(exchanges), math.inf, _AT_ONCE)
        self._ask_proxies()
        lookups.wait(names, self._timeout / 4)
        for name in names:
            if (lookup := lookups[name]).failure is Failure.LOCAL:
                self.failures["the system resolver"] = not_sent("lookup-failed", lookup.detail)

    def ask_again(self, numbers: Iterable[int], ports: Sequence[int], seconds: float) -> None:
        """For proxies whose connection never completes, so that only a bare SYN arrives."""
        asks = (
            client.ask(request)
            for number in numbers
            if (client := self.client(self._routes[number]))
            for request in self._requests(number, ports)
        )
        run_concurrently(enumerate(asks), _AT_ONCE, seconds, cuts_short=True)
