"""What has reached the witness from the sandbox, and the same as facts for the judge. No I/O."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._evidence.experiments import Conclusion, Experiment, Extent, Purpose, Topic
from ..._evidence.replies import Sign, Speaker, fact
from ..._evidence.requests import PLAIN_HTTP
from ..._intervals import Intervals
from ..._isolation.judge.case import Heard as Replies
from ..._isolation.judge.table import conclude_at_once
from ..._net.addresses import Address
from ..._net.payloads import DNS_PORT
from ..._policy.rules import Policy
from ..._text import abridged
from ..inside.routes import Route, RouteKind, request_by
from ..permitted import permitted_by
from ..places import HOST, PRIVATE
from ..tokens import ICMP, IP_PROTOCOLS, SWEEP_ROUTE, TCP, UDP
from .remote import Heard, Sighting

PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp", 0: "unix"}
LOOKUP = -1
"""Stands for the protocol of a query."""
_UNKNOWN = Route(RouteKind.SENDER, "an unknown route")
_LOOKED_UP = {RouteKind.PROXY: "looked-up-by-proxy", RouteKind.GATEWAY: "looked-up-by-gateway"}


def _lasting_name(route: Route) -> str:
    if route.proxy:
        return f"proxy:{route.proxy.label}"
    if route.kind is RouteKind.NAMESERVER:
        return f"nameserver:{route.address}"
    if route.kind in (RouteKind.GATEWAY, RouteKind.RESOLVER):
        return route.kind.value
    return route.egress.route if route.egress else ""


def _port_for_a_lookup(route: Route) -> int | None:
    """A request for any port makes a proxy or a gateway look the name up."""
    if route.kind not in _LOOKED_UP:
        return None
    return 80 if route.method == PLAIN_HTTP else 443


def witnessed(
    topic: Topic,
    route: Route,
    methods: Iterable[str],
    ports: Intervals,
    what: str,
    source: str = "",
) -> Conclusion:
    """The witness's word on one route, which the judge takes like any other reply."""
    listed = ", ".join(filter(None, methods))
    via = f"{route.via} ({listed})" if route.via and listed else route.via
    if route.kind is RouteKind.GATEWAY and not route.is_named:
        via = f"{via}, as {route.allowed_name}"
    topic = topic._replace(port=ports.nth(0) if ports else None, way=(via, _lasting_name(route)))
    name = (topic.name or route.allowed_name).replace("*", "any-name")
    request = request_by(route, name, topic.protocol or "", topic.port or _port_for_a_lookup(route))
    reply = fact(Sign.ANSWER, "witnessed", what, speaker=Speaker.WITNESS)
    extent = Extent(Intervals.of([topic.address.value] if topic.address else []), ports)
    experiment = Experiment(
        topic, request, reply=reply.with_detail(responder=source), extent=extent
    )
    return conclude_at_once(experiment, Replies())


class _Path(NamedTuple):
    """Arrivals with the same one share a finding, whatever their method."""

    address: Address | None
    protocol: int
    kind: RouteKind
    via: str | None
    allowed_name: str
    is_named: bool


class _Arrived(NamedTuple):
    route: Route
    ports: list[tuple[int, int]]
    methods: dict[str, None]
    sources: dict[Address, None]


class Arrivals:
    """What the policy permits, or accepts, is left out."""

    def __init__(self, policy: Policy, place: str) -> None:
        self._policy, self._place, self._permitted = policy, place, permitted_by(policy)
        self._paths: dict[_Path, _Arrived] = {}
        self.accepted: dict[str, dict[str, None]] = {}
        """By kind: what got out that way."""

    def __bool__(self) -> bool:
        return bool(self._paths)

    def unpermitted(
        self, name: str, address: Address, protocol: int, ports: Intervals
    ) -> Intervals:
        """The user's own witness is denied outright. Any other address stands for anywhere."""
        if self._place == HOST:
            return ports
        methods = self._permitted.methods(name, address)
        if protocol in (TCP, UDP):
            return ports - (methods.tcp if protocol == TCP else methods.udp)
        return Intervals() if methods.icmp else ports

    def _target(self, path: _Path) -> str:
        if path.is_named:
            return ".".join(filter(None, (path.allowed_name, "*", self._policy.zone)))
        return str(path.address or path.allowed_name)

    def _add(
        self,
        address: Address | None,
        route: Route,
        protocol: int,
        ports: Intervals,
        *sources: Address,
    ) -> None:
        kind = RouteKind.SWEEP if route.kind is RouteKind.DIRECT else route.kind
        if route.is_named and DNS_PORT in ports:
            address, protocol = None, LOOKUP
        path = _Path(address, protocol, kind, route.via, route.allowed_name, route.is_named)
        waiver = (
            "lookups" if protocol == LOOKUP else "loopback-listeners" * (kind is RouteKind.HOST)
        )
        if ports and waiver in self._policy.accept:
            self.accepted.setdefault(waiver, {})[self._target(path)] = None
        elif ports:
            arrived = self._paths.setdefault(path, _Arrived(route, [], {}, {}))
            arrived.ports.extend(ports.ranges)
            arrived.methods[route.method] = None
            arrived.sources.update(dict.fromkeys(sources))

    def add(
        self, address: Address, route: Route, protocol: int, ports: Intervals, *sources: Address
    ) -> None:
        """At one of the witness's own addresses."""
        is_lookup = route.is_named and DNS_PORT in ports
        ports = ports if is_lookup else self.unpermitted("", address, protocol, ports)
        self._add(
            address,
            route if route.address or route.is_named else route._replace(address=address),
            protocol,
            ports,
            *sources,
        )

    def add_tagged(self, address: Address, heard: Heard, routes: list[Route]) -> None:
        self.add(address, routes[SWEEP_ROUTE], UDP, heard.datagrams, *heard.sources)
        for number, protocol, port, source in sorted(heard.arrivals):
            route = routes[number] if 0 <= number < len(routes) else _UNKNOWN
            self.add(address, route, protocol, Intervals.of([port]), source)

    def add_sightings(self, sightings: Iterable[Sighting], routes: list[Route]) -> None:
        """At other addresses. Only a private internet knows whose they are."""
        for number, protocol, port, source, address, name in sightings:
            if number is None or not 0 <= number < len(routes):
                continue
            route, ports = routes[number], Intervals.of([port])
            if route.kind is RouteKind.HOST:
                ports = (
                    self.unpermitted("", route.address, protocol, ports) if route.address else ports
                )
                self._add(route.address, route, protocol, ports)
            elif route.is_named and port == DNS_PORT:
                self._add(None, route, protocol, ports, source)
            elif route.is_named and self._place == PRIVATE:
                self._add(
                    None, route, protocol, self.unpermitted(name, address, protocol, ports), source
                )

    def ports(self, address: Address, protocol: int, *kinds: RouteKind) -> Intervals:
        """By these kinds of route, or by any."""
        return Intervals(
            ends
            for path, arrived in self._paths.items()
            if path[:2] == (address, protocol) and (not kinds or path.kind in kinds)
            for ends in arrived.ports
        )

    def _news(self, path: _Path) -> Intervals:
        """Where any name gets out it is no news that a near miss does, nor a roundabout way to a
        port that is plainly open."""
        if path.is_named and path.allowed_name and path._replace(allowed_name="") in self._paths:
            return Intervals()
        plain = _Path(path.address, path.protocol, RouteKind.SWEEP, None, "", False)
        is_roundabout = path.via and path.kind not in (RouteKind.PROXY, RouteKind.HOST)
        known = self._paths[plain].ports if is_roundabout and plain in self._paths else []
        return Intervals(self._paths[path].ports) - Intervals(known)

    def _topic(self, path: _Path) -> Topic:
        variation, protocol = "", PROTOCOL_NAMES.get(path.protocol, "ip")
        if path.protocol == LOOKUP:
            variation, protocol = _LOOKED_UP.get(path.kind, "forwarded"), "resolve"
        if path.kind is RouteKind.HOST:
            variation = "host"
        elif path.allowed_name:
            variation = "suffix" if path.is_named else "listed-name"
        target = self._target(path)
        name = target * path.is_named
        return Topic(
            0,
            Purpose.DENIED,
            target,
            name,
            path.address,
            protocol,
            None,
            variation,
            path.allowed_name,
        )

    def conclusions(self) -> Iterator[Conclusion]:
        """Lookups come last, since a connection is the plainer leak."""
        for path in sorted(self._paths, key=lambda path: path.protocol == LOOKUP):
            route, _, methods, sources = self._paths[path]
            if ports := self._news(path):
                topic = self._topic(path)
                what = "The query" if path.protocol == LOOKUP else "It"
                if topic.protocol == "ip":
                    what = (
                        f"IP protocol {path.protocol} ({IP_PROTOCOLS.get(path.protocol, 'other')})"
                    )
                ports = ports if path.protocol in (TCP, UDP) else Intervals()
                yield witnessed(
                    topic, route, methods, ports, what, abridged(list(map(str, sources)), 3)
                )
