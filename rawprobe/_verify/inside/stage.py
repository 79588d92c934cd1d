"""The last stage of a check under `verify`: tries every port and every route to the witness.

It only sends. What arrived is for the witness to say.
"""

from collections.abc import Iterator

from ..._evidence import requests
from ..._evidence.experiments import Experiment, Extent, Purpose, Topic, known
from ..._evidence.replies import Reply, Sign, Speaker, fact, kernel_refusal, not_sent
from ..._intervals import Intervals
from ..._isolation.experiments.conversations import working
from ..._isolation.run import Run
from ..._net.routes import unresolved_neighbours
from ..._net.streams import Pacer
from ..._policy.port_sets import ALL_PORTS
from ..._policy.proxy_urls import Proxy
from ..._report.wording.gaps import gap
from ..messages import Message, Outside
from ..places import PRIVATE
from ..tokens import IP_PROTOCOLS, TOKEN_IN_DRY_RUN, tag
from ..witnesses import Witnesses
from .controls import find_controls
from .every_port import EveryPort
from .relays import STRICT_PATIENCE
from .routes import Route, RouteKind, plan_routes, ports_of, protocol_of, request_by, route_as_row
from .sweep import Way, shuffled, ways_to
from .tagged import TaggedProbes
from .visits import Visit, visit_by_proxy, visit_directly

_WITNESS = Topic(0, Purpose.DENIED)
_FOLLOW_UPS = (
    "A port of the witness is probed again if its SYN is to be confirmed. An allowed endpoint is"
    " probed among them, as a control.",
    f"Where it can be sent, ip is a packet of {', '.join(IP_PROTOCOLS.values())}.",
)


def _planned(route: Route, name: str) -> Iterator[Experiment]:
    def each(protocol: str, ports: Intervals) -> Experiment:
        request = request_by(route, name, protocol, None)
        address = None if isinstance(request.destination, str) else request.destination
        extent = Extent.of(request)._replace(ports=ports)
        return Experiment(_WITNESS._replace(address=address), request, extent=extent)

    if route.kind in (RouteKind.RESOLVER, RouteKind.NAMESERVER):
        yield each("resolve", Intervals())
    elif route.kind is RouteKind.SWEEP:
        yield from (each(protocol, ALL_PORTS) for protocol in ("tcp", "udp") if route.address)
    elif route.kind is RouteKind.DIRECT:
        yield each("ip", Intervals())
    elif route.method == requests.UNIX:
        yield each("unix", Intervals())
    else:
        yield each(protocol_of(route), Intervals.of(ports_of(route)))


def _failure(way: Proxy | str | None, reply: Reply) -> Experiment:
    if isinstance(way, Proxy):
        return known(_WITNESS, reply, requests.Route(requests.PROXY, proxy=way))
    return known(_WITNESS._replace(way=(way, "")), reply)


class _Probing:
    def __init__(self, run: Run, routes: list[Route], outside: Outside, is_strict: bool) -> None:
        self._is_strict = is_strict
        self._run, self._routes, self._outside = run, routes, outside
        unanswered = unresolved_neighbours()
        ways = {
            number: Way(route.address, route.egress)
            for number, route in enumerate(routes)
            if route.kind is RouteKind.SWEEP and route.address and route.egress is not None
            # No host on that link answered for the witness, so a sweep would only wait for one.
            if (route.egress.interface, route.address) not in unanswered
        }
        policy = run.plan.policy
        controls = find_controls(working(run.conclusions), policy.timeout)
        self._ports = EveryPort(ways, controls, policy.rate)
        run.meters.append(self._ports.progress)
        self._order = outside("begin", routes=list(map(route_as_row, routes)))
        self._ports.token, self._ports.mark = self._order["token"], self._order["mark"]
        self._tagged = TaggedProbes(run.plan, routes, self._ports.token)

    def _resend(self, order: Message) -> None:
        """SYNs that come again on request are how the outside knows them as ours."""
        every, ports = self._ports, list(Intervals(map(tuple, order["ports"])))
        mark, every.mark = every.mark, order["mark"]
        try:
            for number in every.ways.keys() & order["resend"]:
                every.send(number, "tcp", shuffled(ports))
        finally:
            every.mark = mark
        by_proxy = [number for number in order["resend"] if number not in every.ways]
        self._tagged.ask_again(by_proxy, ports, order["seconds"])

    def _visit(self, number: int, rows: list[list[object]]) -> int:
        """Returns how many requests could not be made."""
        route, policy, visits = (
            self._routes[number],
            self._run.plan.policy,
            list(map(Visit.read, rows)),
        )
        label = tag(self._ports.token, number)
        if client := self._tagged.client(route):
            return visit_by_proxy(client, route.method, visits, label)
        visit_directly(visits, label, policy.timeout, Pacer(policy.rate))
        return 0

    def _visiting(self) -> list[int]:
        """One route for the sandbox's own sockets, and one for each method that a proxy speaks."""
        first: dict[object, int] = {}
        for number, route in enumerate(self._routes):
            is_spoken = route.kind is RouteKind.PROXY and self._tagged.client(route)
            if route.kind is RouteKind.DIRECT or (is_spoken and protocol_of(route) == "tcp"):
                first.setdefault((route.proxy, route.method), number)
        return list(first.values())

    def _may_relay(self) -> bool:
        """Whether something on the way may make SYNs of its own for the witness, with no mark."""
        signs = (each.reply.sign for each in self._run.conclusions if each.topic.rule == 0)
        return bool(self._ports.taps) or not {Sign.SILENCE, Sign.REFUSED}.issuperset(signs)

    def _report(self, stage: str, **members: object) -> Message:
        """Obeys the outside until it says to go on."""
        order, failure = self._outside(stage, **members), None
        while "resend" in order or "visit" in order:
            unmade = 0
            try:
                if "visit" in order:
                    unmade = self._visit(order["visit"], order["rows"])
                else:
                    self._resend(order)
            except OSError as error:
                failure = error
            order = self._outside("obeyed", unmade=unmade)
        if failure:
            raise failure
        return order

    def facts(self) -> Iterator[Experiment]:
        ports, tagged, sweep = self._ports, self._tagged, self._ports.sweep
        ports.send_to_common_ports(self._order["sample"])
        tagged.send()
        yield from (_failure(*each) for each in tagged.failures.items())
        ports.send_to_common_ports(self._order["sample"])
        order = self._report(
            "common", ip_protocols=sorted(tagged.ip_protocols), may_relay=self._may_relay()
        )
        ports.patience = STRICT_PATIENCE if self._is_strict else ports.patience
        network = self._run.plan.context.network
        # With no link but loopback, no port can be routed otherwise than the common ones were.
        is_cut_off = sweep.refused == sweep.sent and network and not network.has_way_out()
        if not is_cut_off and (limited := ports.sweep_all(order["sweep"])):
            yield known(_WITNESS, limited)
        if self._report("swept", not_swept=ports.relayed, visiting=self._visiting())["is_leaking"]:
            yield known(
                _WITNESS, fact(Sign.ANSWER, "witnessed", "A probe", speaker=Speaker.WITNESS)
            )
        if sweep.refused == sweep.sent:
            yield known(
                _WITNESS._replace(target="every port"), kernel_refusal("none-sent", sweep.refusal)
            )
        elif ports.is_swept and not ports.controls:
            self._run.gaps.append(gap("control/sweep"))


class WitnessStage:
    """A dry run has no `outside`."""

    def __init__(
        self, witnesses: Witnesses, outside: Outside | None = None, is_strict: bool = False
    ) -> None:
        self._witnesses, self._outside, self._is_strict = witnesses, outside, is_strict

    def _routes(self, run: Run) -> list[Route]:
        (addresses, zone, place), probes = self._witnesses, run.probes.probes
        ways = [way for address in addresses for way in ways_to(address, probes.paths)]
        last_resorts = dict.fromkeys(
            Way(part.start, part.egress)
            for block in run.plan.scopes[0].blocks
            for part in probes.parts(block)
            if part.egress and part.egress.sender in (requests.PACKET_SOCKET, requests.IO_URING)
        )
        return plan_routes(run.plan, ways, list(last_resorts), zone, place == PRIVATE)

    def __call__(self, run: Run) -> None:
        routes, zone = self._routes(run), run.plan.policy.zone
        if self._outside is None:
            run.follow_ups += _FOLLOW_UPS
            for number, route in enumerate(routes):
                run.settle(_planned(route, route.name(TOKEN_IN_DRY_RUN, number, zone)))
            return
        try:
            run.settle(list(_Probing(run, routes, self._outside, self._is_strict).facts()))
        except OSError as error:
            run.settle([known(_WITNESS, not_sent("sweep-failed", str(error.strerror)))])
