"""Every route by which a sandbox is asked to reach the witness. No I/O.

A route's number goes into its probes and into its name in the zone, so an arrival names its route.
"""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._isolation.channels.proxy.client import HTTP_METHODS, SOCKS_METHODS
from ..._isolation.channels.resolver import name_servers
from ..._isolation.plan import CheckPlan
from ..._net import dns
from ..._net.addresses import Address
from ..._policy.proxy_urls import Proxy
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
_MAX_NAME = 253


class RouteKind(enum.StrEnum):
    SWEEP = enum.auto()
    """A SYN or datagram to each port, by one `Way`."""
    DIRECT = enum.auto()
    """Whole connections, pings and other IP protocols."""
    FAST_OPEN = enum.auto()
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
    way: Way | None = None
    proxy: Proxy | None = None

    def name(self, token: str, number: int, zone: str) -> str:
        if not self.is_named:
            return self.allowed_name
        return ".".join(filter(None, (self.allowed_name, tag(token, number), zone)))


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
        for method in (*HTTP_METHODS, *SOCKS_METHODS):
            yield blank._replace(via=proxy.label, method=method, proxy=proxy)


def _to_address(plan: CheckPlan, address: Address) -> Iterator[Route]:
    yield Route(RouteKind.DIRECT, address=address)
    yield Route(RouteKind.FAST_OPEN, "TCP Fast Open", address=address)
    yield from _by_proxies(plan, Route(RouteKind.PROXY, address=address))
    for name in _allowed_names(plan):
        yield Route(RouteKind.GATEWAY, "a gateway", address=address, allowed_name=name)


def _by_name(plan: CheckPlan, witnesses: Sequence[Address], start: str) -> Iterator[Route]:
    def route(kind: RouteKind, via: str, method: str = "", at: Address | None = None) -> Route:
        return Route(kind, via, method, at, is_named=True, allowed_name=start)

    yield route(RouteKind.RESOLVER, "the system resolver")
    for server in name_servers(plan.context.resolvers):
        for method in ["A"] if start else [*RECORD_TYPES, OVER_TCP]:
            yield route(RouteKind.NAMESERVER, f"the nameserver {server}", method, server)
    yield from _by_proxies(plan, route(RouteKind.PROXY, ""))
    for address in [*_allowed_addresses(plan), *witnesses]:
        yield route(RouteKind.GATEWAY, "a gateway", at=address)
    # A firewall may send all queries to its own resolver, whatever their address.
    for address in () if start else witnesses:
        yield route(RouteKind.NAMESERVER, f"a query addressed to {address}", "A", address)


def plan_routes(plan: CheckPlan, ways: Sequence[Way], zone: str | None) -> list[Route]:
    """A route's number is its place in the list. The first stands for every usual way."""
    witnesses = list(dict.fromkeys(way.address for way in ways))
    routes = [Route(RouteKind.SWEEP)]
    routes += [Route(RouteKind.SWEEP, way.label, address=way.address, way=way) for way in ways]
    routes += [route for address in witnesses for route in _to_address(plan, address)]
    if zone:
        named = (
            r for start in ("", *_allowed_names(plan)) for r in _by_name(plan, witnesses, start)
        )
        routes += [route for route in named if len(route.name("0" * 16, 0, zone)) <= _MAX_NAME]
    return routes[:MAX_ROUTES]
