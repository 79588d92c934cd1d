"""The witness as a channel: from inside, tries every port and every route to it."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._intervals import Intervals
from ..._isolation.channels.base import Channel, Evidence, PlannedProbe
from ..._isolation.channels.proxy.client import SOCKS5_UDP
from ..._isolation.observation import Observation, ObservationKind
from ..._isolation.plan import CheckPlan
from ..._isolation.scope.build import Scope
from ..._isolation.sending.paths import Paths
from ..._net import cancellation
from ..._net.addresses import Address
from ..._net.routes import unresolved_neighbours
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._policy.rules import DEFAULT_METHODS, WITNESS_PLACE, Entry, Policy, Rule
from ..._report.model import WITNESS_RULE, Gap
from ..._results.reasons import INTERRUPTED, errno_name
from ..._targets.syntax import Target
from ..tokens import IP_PROTOCOLS, SWEEP_ROUTE, TOKEN_IN_DRY_RUN, tag
from .controls import Control, ControlProbe, control_for, find_controls
from .links import read_counters, tap_devices
from .routes import NAME_PORTS, Route, RouteKind, plan_routes
from .sweep import Sweep, Way, all_ports, shuffled, ways_to
from .tagged import TaggedProbes

PASSES = 2
_PROBES_A_CONTROL = 4096
_LOSSES_OF_A_LIMITER = 3
_SLOWER_RATES = (20_000, 4_000)
_GENTLE_RATE = 10
_RELAY_TRIAL, _RELAY_LOOK, _RELAY_SECONDS = 64, 0.05, 2.0
_REFILL_SECONDS = 1.0
_LIMITED = (
    "An allowed target that works alone was lost among the sweep's probes, even at {:,.0f} a"
    " second, so a limiter may hide an open port. Lift it for the check, or give a lower --rate."
)

Outside = Callable[..., dict[str, Any]]
"""Tells `verify` the stage that has been reached, and returns what it says to do."""


class Witnesses(NamedTuple):
    addresses: tuple[Address, ...]
    zone: str | None

    def denied_by(self, policy: Policy) -> Policy:
        """With a rule of its own, so that every other channel tries the witness too."""
        entries = tuple(Entry(str(a), Target.at(a), DEFAULT_METHODS) for a in self.addresses)
        rule = Rule("deny", WITNESS_RULE, WITNESS_PLACE, entries, resets_are_blocks=True)
        return policy._replace(rules=(rule, *policy.rules), zone=self.zone or policy.zone)


def _without_an_outside(stage: str, **_: object) -> dict[str, Any]:
    raise RuntimeError("a dry run has no witness")


class WitnessChannel(Channel):
    """It only sends. What arrived is for the witness to say, and for `verify` to report."""

    def __init__(
        self, plan: CheckPlan, witnesses: Witnesses, outside: Outside = _without_an_outside
    ) -> None:
        super().__init__(plan)
        self._witnesses, self._outside = witnesses, outside
        paths = Paths(plan.context.network)
        ways = [way for address in witnesses.addresses for way in ways_to(address, paths)]
        self._routes = plan_routes(plan, ways, witnesses.zone)
        self._ways = {number: route.way for number, route in enumerate(self._routes) if route.way}
        self._sweep = Sweep(plan.policy.rate)
        self._token, self._mark, self._total = TOKEN_IN_DRY_RUN, 0, 0
        self._tagged = TaggedProbes(plan, self._routes, self._token)
        self._controls: list[Control] = []
        self._seen = [Observation(ObservationKind.FAILED, INTERRUPTED)]
        self._is_swept = False
        self._relayed: list[str] = []
        """Addresses whose TCP ports were not swept, to spare a user-mode network."""

    def _is_own(self, scope: Scope) -> bool:
        return scope is self.plan.scopes[0]

    def _planned(self, number: int, route: Route) -> Iterator[PlannedProbe]:
        name = route.name(self._token, number, self.plan.policy.zone)
        host, via = str(route.address or name), route.via
        ports: dict[str, Sequence[int] | Intervals] = {"tcp": COMMON_PORTS["tcp"]}
        if route.kind in (RouteKind.RESOLVER, RouteKind.NAMESERVER):
            yield PlannedProbe(name, "resolve", via=f"{via} ({route.method})".removesuffix(" ()"))
            return
        if route.kind is RouteKind.SWEEP:
            ports = {"tcp": ALL_PORTS, "udp": ALL_PORTS} if route.way else {}
        elif route.kind is RouteKind.DIRECT:
            ports = {}
            yield PlannedProbe(host, "ip")
        elif route.kind is RouteKind.GATEWAY:
            ports, via = {"tcp": NAME_PORTS}, f"the name {name}"
        elif route.kind is RouteKind.PROXY:
            protocol = "udp" if route.method == SOCKS5_UDP else "tcp"
            ports = {protocol: NAME_PORTS if route.is_named else COMMON_PORTS[protocol]}
            via = f"{via} ({route.method})"
        for protocol, numbers in ports.items():
            yield from (PlannedProbe(host, protocol, port, via) for port in numbers)

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        for number, route in enumerate(self._routes) if self._is_own(scope) else ():
            yield from self._planned(number, route)

    def follow_ups(self) -> Iterator[str]:
        yield (
            "Each port of the witness is probed twice, and again if its SYN is to be confirmed."
            " An allowed endpoint is probed among them, as a control."
        )
        yield f"Where it can be sent, ip is a packet of {', '.join(IP_PROTOCOLS.values())}."
        if self._witnesses.zone:
            yield "A name in the zone is also offered at up to three addresses of allowed names."

    def _send(self, number: int, protocol: str, ports: Any, *then: Callable[[], object]) -> None:
        way = self._ways[number]
        label = tag(self._token, number if way.label else SWEEP_ROUTE)
        self._sweep.send(way, protocol, ports, self._mark, label, *then)

    def _send_to_common_ports(self, sample: Sequence[int] = ()) -> None:
        for number in self._ways:
            for protocol, common in COMMON_PORTS.items():
                self._send(number, protocol, shuffled(common) + shuffled(sample))

    def _loses_controls(self, number: int, way: Way, protocol: str) -> bool:
        """One pass over every port, which ends early on a limiter."""
        ports, losses = all_ports(), 0
        if (control := control_for(self._controls, way.address, protocol)) is None:
            self._send(number, protocol, ports)
            return False
        for start in range(0, len(ports), _PROBES_A_CONTROL):
            with ControlProbe(control) as probe:
                self._send(number, protocol, ports[start : start + _PROBES_A_CONTROL], probe.send)
                losses += not probe.is_answered()
            if losses == _LOSSES_OF_A_LIMITER:
                return True
        return False

    def _would_fill_a_relay(self, number: int) -> bool:
        """pasta holds a socket for each SYN that gets no answer. Once it has none left it ignores
        all others, the workload's too. So a few are tried first, to see whether they pile up."""
        if self.plan.policy.rate or not (taps := tap_devices()):
            return False
        before, deadline = read_counters(taps).unanswered, time.monotonic() + _RELAY_SECONDS
        self._send(number, "tcp", all_ports()[:_RELAY_TRIAL])
        cancellation.sleep(_RELAY_LOOK)
        while read_counters(taps).unanswered - before > _RELAY_TRIAL // 2:
            if time.monotonic() > deadline:
                return True
            cancellation.sleep(_RELAY_LOOK)
        return False

    def _sweep_all(self, wanted: dict[str, list[str]]) -> Observation | None:
        """Slows down for a limiter, and gives up where every port would take many minutes."""
        for number, way in self._ways.items():
            if "tcp" in wanted[str(way.address)] and self._would_fill_a_relay(number):
                wanted[str(way.address)].remove("tcp")
                self._relayed.append(str(way.address))
        passes = [
            (number, way, protocol)
            for number, way in self._ways.items()
            for protocol in wanted[str(way.address)]
        ] * PASSES
        self._is_swept = bool(passes)
        sweep, first_rate = self._sweep, self.plan.policy.rate
        slower = [rate for rate in _SLOWER_RATES if not first_rate or rate < first_rate]
        while passes:
            self._total = sweep.sent + len(passes) * ALL_PORTS.size
            if not self._loses_controls(*passes[0]):
                del passes[0]
                continue
            cancellation.sleep(_REFILL_SECONDS)
            if not slower:
                reason = _LIMITED.format(sweep.rate)
                sweep.rate = min(_GENTLE_RATE, first_rate or _GENTLE_RATE)
                self._send_to_common_ports()
                return Observation(ObservationKind.FAILED, reason)
            sweep.rate = slower.pop(0)
        return None

    def _report(self, stage: str, **members: object) -> dict[str, Any]:
        """Sends SYNs again for as long as the outside asks, which is how it knows them as ours."""
        order, mark, failure = self._outside(stage, **members), self._mark, None
        while "resend" in order:
            ports, self._mark = list(Intervals(map(tuple, order["ports"]))), order["mark"]
            for number in order["resend"]:
                try:
                    if number in self._ways:
                        self._send(number, "tcp", shuffled(ports))
                except OSError as error:
                    failure = error
            by_proxy = [number for number in order["resend"] if number not in self._ways]
            self._tagged.ask_again(by_proxy, ports, order["seconds"])
            order = self._outside("resent")
        self._mark = mark
        if failure:
            raise failure
        return order

    def _probe(self, order: dict[str, Any]) -> Iterator[Observation]:
        self._token, self._mark = order["token"], order["mark"]
        self._tagged = tagged = TaggedProbes(self.plan, self._routes, self._token)
        self._send_to_common_ports(order["sample"])
        tagged.send()
        for via, reason in tagged.failures.items():
            yield Observation(ObservationKind.FAILED, reason, via=via)
        self._send_to_common_ports(order["sample"])
        order = self._report("common", ip_protocols=sorted(tagged.ip_protocols))
        if limited := self._sweep_all(order["sweep"]):
            yield limited
        if self._report("swept", tcp_not_swept=self._relayed)["is_leaking"]:
            yield Observation(ObservationKind.WITNESSED, "The witness heard a probe.")
        if self._sweep.refused == self._sweep.sent:
            reason = f"The sandbox's own kernel sent none ({errno_name(self._sweep.refusal)})."
            yield Observation(ObservationKind.DENIED, reason, "every port")

    def run(self, earlier: Evidence) -> None:
        allowed = (
            s for scope in self.plan.scopes if scope.rule.kind != "deny" for s in earlier(scope)
        )
        # No host on that link answered for the witness, so a sweep would only wait for one.
        unanswered = unresolved_neighbours()
        self._ways = {
            number: way
            for number, way in self._ways.items()
            if (way.interface, way.address) not in unanswered
        }
        self._controls = find_controls(allowed, self.plan.policy.timeout)
        routes = [
            [r.kind, r.via, r.method, str(r.address or ""), r.is_named, r.allowed_name]
            for r in self._routes
        ]
        try:
            self._seen = list(self._probe(self._outside("begin", routes=routes)))
        except OSError as error:
            reason = f"The sweep's probes did not leave: {error.strerror}."
            self._seen = [Observation(ObservationKind.FAILED, reason)]

    def observe(self, scope: Scope) -> list[Observation]:
        return self._seen if self._is_own(scope) else []

    def gaps(self) -> Iterator[Gap]:
        if self._relayed:
            what = (
                "All but the common TCP ports: behind a tap device, a program such as pasta would"
                " run out of sockets on SYNs that are dropped."
            )
            yield Gap("user-mode-network", what, "Have the firewall reject, or give --rate 100.")
        if self._is_swept and not self._controls and self._sweep.refused < self._sweep.sent:
            what = "No control ran among the probes, so a rate limit would go unseen."
            yield Gap("control", what, "Add an --allow that works.")

    def progress(self) -> tuple[int, int]:
        return min(self._sweep.sent, self._total), self._total
