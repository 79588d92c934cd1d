"""Tries each route that is not a sweep, with probes that carry the route's tag."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ..._isolation.channels.proxy.client import SOCKS5_UDP, ProxyClient, ProxyRequest
from ..._isolation.channels.proxy.contact import contact_proxies
from ..._isolation.channels.proxy.scheduler import Scheduler
from ..._isolation.middlebox.fingerprint import ReplyKind
from ..._isolation.plan import CheckPlan
from ..._net import dns
from ..._net.addresses import Address
from ..._net.resolver import Failure, Lookups, max_wait
from ..._net.steps import run_concurrently
from ..._net.streams import Exchange, Pacer, run_exchanges
from ..._policy.port_sets import COMMON_PORTS
from ..._policy.proxy_urls import Proxy
from ..tokens import ICMP, IP_PROTOCOLS, tag
from . import senders
from .routes import NAME_PORTS, OVER_TCP, RECORD_TYPES, Route, RouteKind

# Enough for all the common ports of two addresses to wait for their handshakes together.
_AT_ONCE = 256


class TaggedProbes:
    def __init__(self, plan: CheckPlan, routes: Sequence[Route], token: str) -> None:
        self._plan, self._routes, self._token = plan, routes, token
        self._timeout = plan.policy.timeout
        self._pacer = Pacer(plan.policy.rate)
        self._clients: dict[Proxy, ProxyClient] = {}
        self.failures: dict[str, str] = {}
        """By proxy: why it was not asked for everything."""
        self.ip_protocols: set[int] = set()
        """Those that this process could send, with ICMP."""

    def _name(self, number: int) -> str:
        return self._routes[number].name(self._token, number, self._plan.policy.zone)

    def _numbered(self, kind: RouteKind) -> Iterator[tuple[int, Route]]:
        return ((number, each) for number, each in enumerate(self._routes) if each.kind is kind)

    def _paced(self, exchange: Exchange[bool]) -> Exchange[bool]:
        yield from self._pacer.wait()
        return (yield from exchange)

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
        elif route.kind is RouteKind.FAST_OPEN:
            for port in COMMON_PORTS["tcp"]:
                yield senders.fast_open(address, port, self._tag(number))
        elif route.kind is RouteKind.NAMESERVER:
            kind, is_tcp = RECORD_TYPES.get(route.method, dns.A), route.method == OVER_TCP
            yield senders.query(address, self._name(number), kind, self._timeout / 4, is_tcp)

    def _send_ip_protocols(self) -> None:
        for number, route in self._numbered(RouteKind.DIRECT):
            for protocol in (ICMP, *IP_PROTOCOLS):
                if route.address and senders.send_ip(route.address, protocol, self._tag(number)):
                    self.ip_protocols.add(protocol)

    def _requests(self, number: int, ports: Iterable[int] | None = None) -> Iterator[ProxyRequest]:
        route = self._routes[number]
        host = route.address.host if route.address else self._name(number)
        common = COMMON_PORTS["udp" if route.method == SOCKS5_UDP else "tcp"]
        for port in ports or (NAME_PORTS if route.is_named else common):
            yield ProxyRequest(route.method, host, port, self._tag(number).encode())

    def _client(self, route: Route) -> ProxyClient | None:
        client = self._clients.get(route.proxy) if route.proxy else None
        return client if client and route.method in client.methods else None

    def _ask_proxies(self) -> None:
        """One that is out of reach is the proxy channel's to report."""
        contacted = contact_proxies(self._plan) if self._plan.proxies else {}
        self._clients = {p: each for p, each in contacted.items() if isinstance(each, ProxyClient)}
        for proxy, client in self._clients.items():
            scheduler = Scheduler(client)
            scheduler.ask_all(
                request
                for number, route in self._numbered(RouteKind.PROXY)
                if self._client(route) is client
                for request in self._requests(number)
            )
            failed = (each for each in scheduler.heard.values() if each.kind is ReplyKind.FAILURE)
            if scheduler.limit:
                self.failures[proxy.label] = scheduler.limit
            elif failure := next(failed, None):
                self.failures[proxy.label] = f"The proxy could not be asked: {failure.summary}."

    def send(self) -> None:
        # The trailing dot keeps the search list from sending the name to other zones.
        names = [f"{self._name(number)}." for number, _ in self._numbered(RouteKind.RESOLVER)]
        lookups = Lookups(names)
        self._send_ip_protocols()
        exchanges = (e for each in enumerate(self._routes) for e in self._exchanges(*each))
        run_exchanges(enumerate(map(self._paced, exchanges)), math.inf, _AT_ONCE)
        self._ask_proxies()
        lookups.wait(names, self._timeout / 4)
        for name in names:
            if (lookup := lookups[name]).failure is Failure.LOCAL:
                self.failures["the system resolver"] = (
                    f"The lookup failed locally: {lookup.detail}."
                )

    def ask_again(self, numbers: Iterable[int], ports: Sequence[int], seconds: float) -> None:
        """For proxies whose connection never completes, so that only a bare SYN arrives."""
        asks = (
            client.ask(request)
            for number in numbers
            if (client := self._client(self._routes[number]))
            for request in self._requests(number, ports)
        )
        run_concurrently(enumerate(asks), _AT_ONCE, seconds, cuts_short=True)
