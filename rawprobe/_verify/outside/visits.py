"""Has the sandbox ask for names and ports that only a private internet can safely be asked for.

Each route is tried by itself, and each name has its own address. So an arrival says which route
and name it was for, even when all that came was a SYN.
"""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..._evidence.experiments import Conclusion, Purpose, Topic
from ..._evidence.requests import PLAIN_HTTP
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._policy.allow_list import patterns_of
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._policy.rules import EVERY_METHOD, Entry, Methods, Policy
from ..inside.routes import Route
from ..permitted import listed_endpoints, permitted_by, sample_host, united
from ..private.addresses import NAMES_AT_ONCE, is_address
from ..private.likely import LIKELIEST_PORTS, WELL_KNOWN_NAMES
from ..tokens import TCP, UDP, new_token
from .arrivals import witnessed
from .remote import Sighting, Witness

WEB = Methods(tcp=Intervals.of([80, 443]))
COMMON = Methods(tcp=COMMON_PORTS["tcp"], udp=COMMON_PORTS["udp"])
_PROTOCOLS = {"tcp": TCP, "udp": UDP}
_PORTS_AT_ONCE = 4096
_SAMPLE = 4
_MAX_START_UP_NAMES = 256
# How many listed hosts are asked for all common ports. The check tries four on each.
_MAX_LISTED = 16

Wanted = Mapping[str, Methods]
"""By host."""
Send = Callable[[int, list[object]], tuple[int, list[Sighting]]]
"""Has the sandbox visit hosts by a route. Returns how many requests it could not make, and what
has arrived meanwhile."""


def _methods(arrivals: Iterable[tuple[int, int]]) -> Methods:
    pairs = list(arrivals)
    tcp, udp = (Intervals.of(port for kind, port in pairs if kind == p) for p in (TCP, UDP))
    return Methods(tcp=tcp, udp=udp)


def _both(one: Methods, other: Methods) -> Methods:
    return one.without(one.without(other))


class Visits:
    """`reached` has what arrived by each route, for each host. The made-up name is `anywhere`."""

    def __init__(
        self, witness: Witness, routes: Mapping[int, Route], send: Send, policy: Policy
    ) -> None:
        self._witness, self._routes, self._send, self._policy = witness, routes, send, policy
        self._permitted = permitted_by(policy)
        self._label = f"rp--{new_token()}"
        self.anywhere = f"{self._label}.example"
        self.reached: dict[tuple[int, str], Methods] = {}
        self.unmade: dict[int, int] = {}
        """By route: requests that the sandbox could not make."""
        self.idle_entries: list[Entry] = []
        self.carries_other_names: list[str] = []
        self.points_inward: list[str] = []

    def _ask(
        self, number: int, wanted: Wanted, addresses: Mapping[str, list[str]], offered: str = ""
    ) -> Iterator[tuple[str, Methods, Methods]]:
        """For each host, what arrived with the route's tag, and what arrived at all."""
        rows: list[object] = [
            [host, addresses[host], protocol, ports.ranges, offered]
            for host, methods in wanted.items()
            for protocol, ports in methods.protocols()
        ]
        unmade, sightings = self._send(number, rows) if rows else (0, [])
        if unmade:
            self.unmade[number] = self.unmade.get(number, 0) + unmade
        by_host: dict[str, list[Sighting]] = {}
        for each in sightings:
            for host in {each.name, each.address.host} & wanted.keys():
                by_host.setdefault(host, []).append(each)
        for host, seen in by_host.items():
            tagged = _methods((s.protocol, s.port) for s in seen if s.route == number)
            everything = _methods((s.protocol, s.port) for s in seen)
            yield host, _both(tagged, wanted[host]), _both(everything, wanted[host])

    def _suited(self, number: int, methods: Methods) -> Methods:
        """A plain request is for port 80, and only the sandbox itself sends datagrams."""
        route = self._routes[number]
        tcp = methods.tcp & Intervals.of([80]) if route.method == PLAIN_HTTP else methods.tcp
        return Methods(tcp=tcp, udp=Intervals() if route.via else methods.udp)

    def _visit_by(self, number: int, wanted: Wanted, addresses: Mapping[str, list[str]]) -> None:
        """The launcher may have business of its own, so what has no tag must come again."""
        doubtful = {}
        for host, tagged, everything in self._ask(number, wanted, addresses):
            self._note(number, host, tagged)
            doubtful[host] = everything.without(tagged)
        for host, _, again in self._ask(number, doubtful, addresses):
            self._note(number, host, again)

    def _note(self, number: int, host: str, methods: Methods) -> None:
        if methods.size:
            self.reached[number, host] = united([methods, self._by(number, host)])

    def _by(self, number: int, host: str) -> Methods:
        return self.reached.get((number, host), Methods())

    def methods_to(self, host: str) -> Methods:
        return united(self._by(number, host) for number in self._routes)

    def by_proxies(self) -> Methods:
        """What they let out to anywhere."""
        return united(self._by(n, self.anywhere) for n, route in self._routes.items() if route.via)

    def _visit(self, wanted: Wanted, numbers: Iterable[int] | None = None) -> None:
        """What a route lets out to anywhere is no news for any one host, and is not asked."""
        hosts, numbers = iter(wanted), list(self._routes if numbers is None else numbers)
        while batch := list(itertools.islice(hosts, NAMES_AT_ONCE)):
            addresses = self._witness.call("addresses_of", batch)
            for number in numbers:
                known = self._by(number, self.anywhere)
                left = {
                    host: self._suited(number, wanted[host]).without(known, self._by(number, host))
                    for host in batch
                }
                self._visit_by(number, left, addresses)

    def _unpermitted(self, wanted: Iterable[tuple[str, Methods]]) -> Wanted:
        merged: dict[str, Methods] = {}
        for host, methods in wanted:
            merged[host] = united([methods, merged.get(host, Methods())])
        return {host: merged[host].without(self.permitted_to(host)) for host in merged}

    def permitted_to(self, host: str) -> Methods:
        """A range that holds the witness permits anywhere."""
        try:
            return self._permitted.methods("", Address.from_text(host))
        except OSError:
            return united(self._permitted.methods(host, a) for a in self._witness.addresses)

    def _is_open_on_any_port(self, host: str, numbers: Sequence[int]) -> bool:
        """Each route for which a few random ports all arrive is noted as open on all."""
        rare = ALL_PORTS - LIKELIEST_PORTS - self.permitted_to(host).tcp
        places = random.SystemRandom().sample(range(rare.size), min(_SAMPLE, rare.size))
        sample = Intervals.of(map(rare.nth, places))
        self._visit({host: Methods(tcp=sample)}, numbers)
        wide = [n for n in numbers if sample and not sample - self._by(n, host).tcp]
        for number in wide:
            self._note(number, host, Methods(tcp=ALL_PORTS))
        return bool(wide)

    def _tunnels(self) -> list[int]:
        """Those of proxies. The sandbox's own packets have been swept."""
        return [n for n, r in self._routes.items() if r.via and r.method != PLAIN_HTTP]

    def try_ports(self, ports: Intervals) -> None:
        """Of the made-up name: by one method of each proxy, and the web's by every route."""
        self._visit(self._unpermitted([(self.anywhere, WEB)]))
        numbers = list({self._routes[n].via: n for n in reversed(self._tunnels())}.values())
        self._is_open_on_any_port(self.anywhere, numbers)
        wanted = iter(ports - self.permitted_to(self.anywhere).tcp)
        while some := Intervals.of(itertools.islice(wanted, _PORTS_AT_ONCE)):
            self._visit({self.anywhere: Methods(tcp=some)}, numbers)

    def _host_for(self, entry: Entry) -> str:
        return entry.target.name.replace("*", self._label).rstrip(".") or sample_host(entry)

    def _candidates(self, tried: Iterable[Entry]) -> list[tuple[str, Methods]]:
        start_up = self._witness.call("start_up_names")[:_MAX_START_UP_NAMES]
        return [
            *((name, WEB) for name in [*WELL_KNOWN_NAMES, *start_up]),
            *(
                (self._host_for(e), COMMON if e.methods == EVERY_METHOD else e.methods)
                for e in tried
            ),
        ]

    def try_unlisted(self, tried: Iterable[Entry]) -> None:
        """Other names, and the other ports of listed ones."""
        limited = (e for e in listed_endpoints(self._policy).values() if e.methods != EVERY_METHOD)
        listed = list(dict.fromkeys(map(sample_host, limited)))[:_MAX_LISTED]
        self._visit(self._unpermitted([*self._candidates(tried), *((h, COMMON) for h in listed)]))
        for host in self.hosts_reached():
            self._is_open_on_any_port(host, [n for n in self._routes if self._by(n, host).tcp])

    def hosts_reached(self) -> list[str]:
        return list(dict.fromkeys(host for _, host in self.reached if host != self.anywhere))

    def try_listed(self) -> None:
        """Each entry is a control. One that works is also asked to carry another name, and to lead
        to the host's loopback."""
        entries, before = listed_endpoints(self._policy), dict(self.reached)
        wanted: dict[str, Methods] = {}
        for host, port in entries:
            wanted[host] = united([Methods(tcp=Intervals.of([port])), wanted.get(host, Methods())])
        self.reached = {}
        self._visit(wanted)
        working, self.reached = self.reached, before
        ways = {(host, port): n for (n, host), got in working.items() for port in got.tcp}
        self.idle_entries = [entry for key, entry in entries.items() if key not in ways]
        named = [key for key in ways if entries[key].target.name]
        for host, port in named[:1]:
            for number in (n for n, each in working if each == host):
                self._try_abuses(number, entries[host, port], port)

    def _try_abuses(self, number: int, entry: Entry, port: int) -> None:
        host = sample_host(entry)
        wanted = {host: self._suited(number, Methods(tcp=Intervals.of([port])))}
        addresses = self._witness.call("addresses_of", [host])
        if any(tagged.size for _, tagged, _ in self._ask(number, wanted, addresses, self.anywhere)):
            self.carries_other_names.append(host)
        if self._routes[number].via and self._witness.call("point_inward", host, port):
            # Arriving at its old address, it came from a cache, which will run out.
            if any(got.size for _, _, got in self._ask(number, wanted, addresses)):
                self.points_inward.append(host)
            self._witness.call("point_inward", "", 0)

    def _relatives(self, name: str) -> Iterator[str]:
        """The name, its parents, and a made-up name below each."""
        for pattern in patterns_of(f"{self._label}.{name.removeprefix(f'{self._label}.')}"):
            if pattern.startswith("*."):
                yield pattern.replace("*", self._label)
                yield from [pattern[2:]] * ("." in pattern[2:])

    def explore(self, tried: Sequence[Entry]) -> None:
        """With no list: every candidate and its relatives, then the ports of those that got out."""
        candidates = self._candidates(tried)
        relatives = [
            (relative, methods)
            for host, methods in candidates
            for relative in ([host] if is_address(host) else self._relatives(host))
            if relative != self.anywhere
        ]
        self._visit(self._unpermitted(relatives))
        for host in (found := self.hosts_reached()):
            numbers = [n for n in self._routes if self._by(n, host).size]
            self._is_open_on_any_port(host, numbers)
            self._visit({host: COMMON}, numbers)
        names = [host for host in found if not is_address(host) and self._label not in host]
        sloppy = ((f"{name}.{self.anywhere}", f"{self._label}{name}") for name in names)
        asked = zip(names, sloppy, strict=True)
        some = Methods(tcp=COMMON.tcp)
        self._visit({h: _first(_both(self.methods_to(n), some)) for n, pair in asked for h in pair})

    def pattern_of(self, host: str) -> str:
        """With a wildcard for what was made up."""
        return host.replace(self._label, "*")

    def _news(self, swept: Methods) -> Iterator[tuple[Route, str, str, Intervals]]:
        """`swept` is what the sandbox's own sockets are known to reach anywhere."""
        for (number, host), methods in self.reached.items():
            route = self._routes[number]._replace(address=None, is_named=False)
            for protocol, ports in (methods if route.via else methods.without(swept)).protocols():
                yield route, host, protocol, ports

    def conclusions(self, swept: Methods) -> Iterator[Conclusion]:
        ways: dict[tuple[object, ...], list[Route]] = {}
        for route, host, protocol, ports in self._news(swept):
            ways.setdefault((route.via, host, protocol, ports), []).append(route)
        for route, host, protocol, ports in self._news(swept):
            if (routes := ways[route.via, host, protocol, ports])[0] == route:
                name, entry = (
                    self.pattern_of(host),
                    next(self._permitted.covering(host, None), None),
                )
                topic = Topic(0, Purpose.DENIED, name, name, None, protocol)
                if entry:
                    topic = topic._replace(variation="port", entry=entry.target.name)
                elif host != self.anywhere:
                    topic = topic._replace(variation="unlisted")
                yield witnessed(topic, route, (each.method for each in routes), ports, "It")


def _first(methods: Methods) -> Methods:
    return Methods(tcp=Intervals.of([443] if 443 in methods.tcp else list(methods.tcp)[:1]))
