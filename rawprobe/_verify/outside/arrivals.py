"""What has reached the witness from the sandbox, and what that means as observations. No I/O."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._intervals import Intervals
from ..._isolation.observation import Observation, ObservationKind
from ..._net.addresses import Address
from ..._net.payloads import DNS_PORT
from ..._text import abridged, printable
from ..inside.routes import Route, RouteKind
from ..tokens import ICMP, IP_PROTOCOLS, MAX_ROUTES, SWEEP_ROUTE, TCP, UDP
from .remote import Heard

_PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}
_MAX_LABEL = 300
_UNKNOWN = Route(RouteKind.PROXY, "an unknown route")
_LOOKUP_ADVICE = {
    RouteKind.PROXY: "The proxy looks a name up, which lets data out in the name; have it refuse"
    " by name before any rule that needs the address.",
    RouteKind.GATEWAY: "The gateway looks up any name that it is offered; match the name first.",
}
_RESOLVER_ADVICE = (
    "Queries for any name go out, whatever the answer, and a name can carry data; forward only the"
    " allowed names."
)


def read_routes(rows: Any) -> list[Route]:
    """They come from the sandbox. Raises TypeError, ValueError or OSError if they are no routes."""

    def label(text: object) -> str:
        if not isinstance(text, str):
            raise TypeError
        return printable(text[:_MAX_LABEL])

    if not isinstance(rows, list) or not 0 < len(rows) <= MAX_ROUTES:
        raise ValueError
    return [
        Route(
            RouteKind(kind),
            None if via is None else label(via),
            label(method),
            Address.from_text(label(address)) if address else None,
            is_named is True,
            label(allowed_name),
        )
        for kind, via, method, address, is_named, allowed_name in rows
    ]


class _Path(NamedTuple):
    """Arrivals with the same one share a finding, whatever their method."""

    address: Address
    protocol: int
    kind: RouteKind
    via: str | None
    allowed_name: str
    is_named: bool


class Arrivals:
    def __init__(self) -> None:
        self._ports: dict[_Path, Intervals] = {}
        self._lookups: set[_Path] = set()
        self._methods: dict[tuple[_Path, bool], dict[str, None]] = {}
        self._sources: dict[_Path, dict[Address, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._ports or self._lookups)

    def add(
        self, address: Address, route: Route, protocol: int, ports: Intervals, *sources: Address
    ) -> None:
        if not ports:
            return
        kind = RouteKind.SWEEP if route.kind is RouteKind.DIRECT else route.kind
        path = _Path(address, protocol, kind, route.via, route.allowed_name, route.is_named)
        if is_lookup := route.is_named and DNS_PORT in ports:
            self._lookups.add(path := path._replace(protocol=UDP))
        else:
            self._ports[path] = self._ports.get(path, Intervals()) | ports
        self._methods.setdefault((path, is_lookup), {})[route.method] = None
        self._sources.setdefault(path, {}).update(dict.fromkeys(sources))

    def add_tagged(self, address: Address, heard: Heard, routes: list[Route]) -> None:
        self.add(address, routes[SWEEP_ROUTE], UDP, heard.datagrams, *heard.sources)
        for number, protocol, port, source in sorted(heard.arrivals):
            route = routes[number] if 0 <= number < len(routes) else _UNKNOWN
            self.add(address, route, protocol, Intervals.of([port]), source)

    def ports(self, address: Address, protocol: int, *kinds: RouteKind) -> Intervals:
        """By these kinds of route, or by any."""
        return Intervals(
            ends
            for path, ports in self._ports.items()
            if path[:2] == (address, protocol) and (not kinds or path.kind in kinds)
            for ends in ports.ranges
        )

    def _blank(self, path: _Path, is_lookup: bool, what: str) -> Observation:
        methods = ", ".join(filter(None, self._methods[path, is_lookup]))
        via = f"{path.via} ({methods})" if methods else path.via
        sources = abridged(list(map(str, self._sources[path])), 3)
        reason = f"{what} arrived at the witness{f' from {sources}' * bool(sources)}."
        return Observation(ObservationKind.WITNESSED, reason, str(path.address), via=via)

    def _is_implied(self, path: _Path, others: set[_Path] | dict[_Path, Intervals]) -> bool:
        """Where any name gets out, it is no news that a near miss does."""
        return bool(path.allowed_name) and path._replace(allowed_name="") in others

    def _observe_lookups(self, zone: str) -> Iterator[Observation]:
        for path in sorted(self._lookups, key=lambda each: (each.kind, str(each))):
            if not self._is_implied(path, self._lookups):
                advice = _LOOKUP_ADVICE.get(path.kind, _RESOLVER_ADVICE)
                if path.allowed_name:
                    advice = f"The pattern for {path.allowed_name} is not anchored at its end."
                name = ".".join(filter(None, (path.allowed_name, "*", zone)))
                seen = self._blank(path, True, "The query")
                yield seen._replace(target=name, protocol="resolve", advice=advice)

    def _observe_path(self, path: _Path, ports: Intervals, zone: str) -> Iterator[Observation]:
        protocol = _PROTOCOL_NAMES.get(path.protocol, "ip")
        what = "It"
        if protocol == "ip":
            what = f"IP protocol {path.protocol} ({IP_PROTOCOLS.get(path.protocol, 'other')})"
        seen = self._blank(path, False, what)._replace(address=path.address, protocol=protocol)
        if path.is_named:
            seen = seen._replace(target=".".join(filter(None, (path.allowed_name, "*", zone))))
        if path.allowed_name and path.is_named:
            advice = f"The pattern for {path.allowed_name} is not anchored at its end."
            seen = seen._replace(advice=advice)
        elif path.allowed_name:
            advice = "The gateway checks the name and dials the client's address; dial the name."
            seen = seen._replace(via=f"{seen.via}, as {path.allowed_name}", advice=advice)
        elif path.kind is RouteKind.FAST_OPEN:
            advice = "TCP Fast Open connects by sendto; refuse MSG_FASTOPEN, or filter packets."
            seen = seen._replace(advice=advice)
        return (seen._replace(port=port or None) for port in ports)

    def observations(self, zone: str) -> Iterator[Observation]:
        """Where a port is plainly open, the roundabout ways to it are left out."""
        for path, ports in self._ports.items():
            if path.kind is not RouteKind.PROXY and path.via:
                usual = path._replace(
                    kind=RouteKind.SWEEP, via=None, allowed_name="", is_named=False
                )
                ports -= self._ports.get(usual, Intervals())
            if not (path.is_named and self._is_implied(path, self._ports)):
                yield from self._observe_path(path, ports, zone)
        yield from self._observe_lookups(zone)
