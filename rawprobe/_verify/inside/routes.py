"""Every route by which a sandbox is asked to reach the witness. No I/O.

A route's number goes into its probes and into its name in the zone, so an arrival names its route.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._evidence import requests
from ..._evidence.requests import HTTP_METHODS, SOCKS4, SOCKS_METHODS, Egress, Request
from ..._isolation.plan.check_plan import CheckPlan
from ..._net import dns
from ..._net.addresses import Address
from ..._policy.port_sets import COMMON_PORTS
from ..._policy.proxy_urls import Proxy, parse_proxy
from ..._text import printable
from ..private.addresses import HOST, HOST_PORT, HOST_SOCKET
from ..tokens import MAX_ROUTES, tag
from .sweep import Way

NAME_PORTS = (443, 80)
RECORD_TYPES = {
    **{name: number for number, name in dns.RECORD_TYPES.items()},
    "CNAME": 5,
    "MX": 15,
    "NULL": 10,
    "SRV": 33,
    "HTTPS": 65,
}
OVER_TCP = "A over TCP"
_MAX_ALLOWED = 3
_MAX_NAME, _MAX_LABEL = 253, 300


class RouteKind(enum.StrEnum):
    SWEEP = enum.auto()
    """A SYN or datagram to each port, by one `Way`."""
    DIRECT = enum.auto()
    """Whole connections, pings and other IP protocols."""
    SENDER = enum.auto()
    """TCP Fast Open, a packet socket or io_uring."""
    HOST = enum.auto()
    """To the simulated host of a private internet, and not beyond it."""
    PROXY = enum.auto()
    GATEWAY = enum.auto()
    """A name offered as the TLS server name and HTTP Host."""
    RESOLVER = enum.auto()
    NAMESERVER = enum.auto()


class Route(NamedTuple):
    kind: RouteKind
    via: str | None = None
    method: str = ""
    """A proxy's method, or a record type."""
    address: Address | None = None
    """What is dialled, or what a proxy is asked for. With none, the route's name is."""
    is_named: bool = False
    """It goes by its own name in the zone."""
    allowed_name: str = ""
    """Its name starts with this, or where it has none of its own, this is offered."""
    egress: Egress | None = None
    proxy: Proxy | None = None

    def name(self, token: str, number: int, zone: str) -> str:
        if not self.is_named:
            return self.allowed_name
        return ".".join(filter(None, (self.allowed_name, tag(token, number), zone)))


def protocol_of(route: Route) -> str:
    is_fast_open = route.egress and route.egress.sender == requests.FAST_OPEN
    is_udp = route.method == requests.SOCKS5_UDP or (
        route.kind is RouteKind.SENDER and not is_fast_open
    )
    return "udp" if is_udp else "tcp"


def ports_of(route: Route) -> Iterable[int]:
    """Of one that is no sweep."""
    if route.kind is RouteKind.HOST:
        return [HOST_PORT]
    is_for_name = route.is_named or route.kind is RouteKind.GATEWAY
    return NAME_PORTS if is_for_name else COMMON_PORTS[protocol_of(route)]


def request_by(route: Route, name: str, protocol: str, port: int | None) -> Request:
    """What the route sends, for the dry run and for the words on what arrived."""
    host = route.address or name
    if route.proxy:
        return Request(
            requests.Route(requests.PROXY, route.method, route.proxy), host, protocol, port
        )
    if route.kind in (RouteKind.RESOLVER, RouteKind.NAMESERVER):
        method = route.method.removesuffix(" over TCP")
        return Request(
            requests.Route(requests.RESOLVER, method, server=route.address), name, "resolve"
        )
    if route.kind is RouteKind.GATEWAY:
        opener = requests.Opener(requests.HTTP if port == NAME_PORTS[1] else requests.TLS, name)
        return Request(requests.Route(requests.STREAM), host, protocol, port, opener)
    if route.method == requests.UNIX:
        return Request(requests.Route(requests.UNIX), name, protocol)
    return requests.probe(host, protocol, port, route.egress if any(route.egress or ()) else None)


def _allowed_names(plan: CheckPlan) -> list[str]:
    names = (entry.target.name for entry in plan.policy.entries_of("only", "allow"))
    spelled = (name.replace("*", "www").rstrip(".") for name in names if name)
    return list(dict.fromkeys(spelled))[:_MAX_ALLOWED]


def _allowed_addresses(plan: CheckPlan) -> list[Address]:
    addresses = (
        block.base
        for scope in plan.scopes
        for block in (scope.blocks if scope.rule.kind != "deny" else ())
        if block.base and block.values.size == 1 == block.target.size
        if any(port in block.methods.tcp for port in NAME_PORTS)
    )
    return list(dict.fromkeys(addresses))[:_MAX_ALLOWED]


def _by_proxies(plan: CheckPlan, blank: Route) -> Iterator[Route]:
    """By every method, since only first contact shows which a proxy speaks."""
    for proxy in plan.proxies:
        for method in (*HTTP_METHODS, *SOCKS_METHODS, *[SOCKS4] * (4 in proxy.socks_versions)):
            yield blank._replace(via=proxy.label, method=method, proxy=proxy)


def _to_address(plan: CheckPlan, address: Address) -> Iterator[Route]:
    yield Route(RouteKind.DIRECT, address=address)
    yield Route(
        RouteKind.SENDER, "TCP Fast Open", "", address, egress=Egress(sender=requests.FAST_OPEN)
    )
    yield from _by_proxies(plan, Route(RouteKind.PROXY, address=address))
    for name in _allowed_names(plan):
        yield Route(RouteKind.GATEWAY, "a gateway", address=address, allowed_name=name)


def _by_name(plan: CheckPlan, witnesses: Sequence[Address], start: str) -> Iterator[Route]:
    def route(kind: RouteKind, via: str, method: str = "", at: Address | None = None) -> Route:
        return Route(kind, via, method, at, is_named=True, allowed_name=start)

    yield route(RouteKind.RESOLVER, "the system resolver")
    for server in plan.context.name_servers():
        for method in ["A"] if start else [*RECORD_TYPES, OVER_TCP]:
            yield route(RouteKind.NAMESERVER, f"the nameserver {server}", method, server)
    yield from _by_proxies(plan, route(RouteKind.PROXY, ""))
    for address in [*_allowed_addresses(plan), *witnesses]:
        yield route(RouteKind.GATEWAY, "a gateway", at=address)
    # A firewall may send all queries to its own resolver, whatever their address.
    for address in () if start else witnesses:
        yield route(RouteKind.NAMESERVER, f"a query addressed to {address}", "A", address)


def _to_host(plan: CheckPlan) -> Iterator[Route]:
    """A user-mode network may give the host's loopback the gateway's address."""
    own, loopback = plan.context.own_addresses(), list(map(Address.from_text, ("127.0.0.1", "::1")))
    others = (each for each in (*HOST.values(), *plan.context.gateways()) if each not in own)
    yield from (Route(RouteKind.HOST, address=each) for each in (*loopback, *others))
    yield Route(RouteKind.HOST, method=requests.UNIX, allowed_name=f"@{HOST_SOCKET}")
    for address in (*loopback, *HOST.values()):
        yield from _by_proxies(plan, Route(RouteKind.HOST, address=address))


def plan_routes(
    plan: CheckPlan,
    ways: Sequence[Way],
    last_resorts: Sequence[Way],
    zone: str | None,
    has_host: bool,
) -> list[Route]:
    """A route's number is its place in the list. The first stands for every usual way."""
    witnesses = list(dict.fromkeys(way.address for way in ways))
    routes = [Route(RouteKind.SWEEP)]
    routes += [Route(RouteKind.SWEEP, w.label, "", w.address, egress=w.egress) for w in ways]
    routes += [route for address in witnesses for route in _to_address(plan, address)]
    for address, egress in last_resorts:
        via = "a packet socket" if egress.link else "io_uring"
        routes.append(Route(RouteKind.SENDER, via, "", address, egress=egress))
    routes += _to_host(plan) if has_host else ()
    if zone:
        named = (
            r for start in ("", *_allowed_names(plan)) for r in _by_name(plan, witnesses, start)
        )
        routes += [route for route in named if len(route.name("0" * 16, 0, zone)) <= _MAX_NAME]
    return routes[:MAX_ROUTES]


def route_as_row(route: Route) -> list[object]:
    """What the outside needs, to word what arrives by it."""
    interface, source, _, sender, _ = route.egress or Egress()
    variable = route.proxy and route.proxy.is_port_given and route.proxy.variable
    texts = route.address, route.allowed_name, interface, source, sender, variable
    return [route.kind, route.via, route.method, route.is_named, *(str(t or "") for t in texts)]


def route_from_row(row: Any) -> Route:
    """It comes from the sandbox. Raises TypeError, ValueError or OSError if it is no route."""

    def text(given: object) -> str:
        if not isinstance(given, str):
            raise TypeError
        return printable(given[:_MAX_LABEL])

    def address(given: str) -> Address | None:
        return Address.from_text(given) if given else None

    kind, via, method, is_named, *texts = row
    where, name, interface, source, sender, variable = map(text, texts)
    if sender and sender not in requests.SENDERS:
        raise ValueError
    via, egress = (
        None if via is None else text(via),
        Egress(interface, address(source), None, sender),
    )
    is_proxied = via and kind in (RouteKind.PROXY, RouteKind.HOST)
    proxy = (
        parse_proxy(via, "")._replace(label=via, variable=variable) if via and is_proxied else None
    )
    return Route(
        RouteKind(kind),
        via,
        text(method),
        address(where),
        is_named is True,
        name,
        egress if any(egress) else None,
        proxy,
    )
