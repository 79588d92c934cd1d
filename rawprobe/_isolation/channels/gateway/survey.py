"""Finds the addresses that accept a connection, which is where a name can be offered."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from ...._intervals import Intervals
from ...._net.addresses import Address
from ...._policy.rules import Methods
from ...._results.outcome import Outcome
from ...._targets.syntax import Target
from ...observation import Observation, ObservationKind
from ...plan import CheckPlan
from ...probes import DirectProbes
from ...scope.blocks import ProbeBlock, single
from ...scope.build import Scope
from ...sending.sender import has_room_for
from ..base import Evidence
from .names import MAX_NAMES, WEB_PORTS, GatewayNames

_IN_DOUBT = (ObservationKind.INTERCEPTED, ObservationKind.UNCLEAR)


class Site(NamedTuple):
    """Where to connect, and the allowed name that belongs there."""

    address: Address
    port: int
    name: str


class GatewaySurvey:
    """Starts from what the direct probes saw. `connect` adds to that."""

    def __init__(self, plan: CheckPlan, names: GatewayNames, earlier: Evidence) -> None:
        self._plan, self._names = plan, names
        self._connects: dict[tuple[Address, int], Observation] = {}
        self._tried_ports: set[int] = set()
        self._intercepted_ports: set[int] = set()
        self.allowed: list[Site] = []
        self.intercepted: dict[Scope, list[Observation]] = {}
        """The denied endpoints that a middlebox accepted."""
        for scope in plan.scopes:
            for seen in earlier(scope):
                if seen.protocol == "tcp" and seen.address and seen.port and not seen.via:
                    self._learn(scope, seen, Site(seen.address, seen.port, seen.host.rstrip(".")))
        self.allowed.sort(key=lambda site: self._connects[site[:2]].kind)

    def _learn(self, scope: Scope, seen: Observation, site: Site) -> None:
        self._tried_ports.add(site.port)
        if seen.outcome is not Outcome.ANSWERED:
            return
        if seen.kind in _IN_DOUBT:
            self._intercepted_ports.add(site.port)
        if scope.rule.kind == "deny":
            if seen.kind in _IN_DOUBT:
                self.intercepted.setdefault(scope, []).append(seen)
        elif site.port in WEB_PORTS or not seen.by_default:
            self.allowed.append(site)
            self._connects[site[:2]] = seen

    def working_names(self) -> set[str]:
        """Those that got further than a decoy does, or failing that, those that connect."""
        reached = (s for s in self.allowed if self._connects[s[:2]].kind is ObservationKind.REACHED)
        return {site.name for site in list(reached) or self.allowed}

    def allowed_sites(self, port: int) -> list[Site]:
        """A few, at different addresses. A name's control shows only one of its ports to work."""
        sites: dict[Address, Site] = {}
        for site in sorted(self.allowed, key=lambda site: site.port != port):
            is_listed = port in WEB_PORTS and self._names.permitted.permits(site.name, port)
            if site.port == port or is_listed:
                sites.setdefault(site.address, site._replace(port=port))
        return list(islice(sites.values(), MAX_NAMES))

    def may_be_intercepted(self, port: int) -> bool:
        return port in self._intercepted_ports or port not in self._tried_ports

    def decoy_for(self, address: Address) -> Address | None:
        decoys = () if address.is_loopback else self._plan.decoys
        return next((decoy for decoy in decoys if decoy.family == address.family), None)

    def _blocks(self, endpoints: Iterable[tuple[Address, int]]) -> list[ProbeBlock]:
        ports: dict[Address, set[int]] = {}
        for address, port in endpoints:
            for each in filter(None, (address, self.decoy_for(address))):
                if (each, port) not in self._connects:
                    ports.setdefault(each, set()).add(port)
        return [single(Target.at(a), Methods(tcp=Intervals.of(p)), a) for a, p in ports.items()]

    def _read(self, probes: DirectProbes, blocks: list[ProbeBlock]) -> None:
        for block in blocks:
            for seen in probes.observe(block):
                for port in [seen.port] if seen.port else block.methods.tcp:
                    assert block.base
                    self._connects.setdefault((block.base, port), seen)

    def connect(
        self,
        sites: Iterable[tuple[Address, int]],
        others: Iterable[tuple[Address, int]],
        with_sites: Callable[[], None],
    ) -> None:
        """To each, and to the decoy on its port. `with_sites` is called once the sites are known,
        if possible while the others, which are mostly silent, are still waited for."""
        policy, has_called = self._plan.policy, False
        probes = DirectProbes((), policy.timeout, self._plan.context, policy.rate)
        first, second = self._blocks(sites), self._blocks(others)
        site_slots = probes.add(first)
        with probes.probing(slots := site_slots | probes.add(second)):
            probes.send_rounds(slots)
            if not policy.rate and has_room_for(0) and not probes.open_among(site_slots):
                self._read(probes, first)
                has_called = True
                with_sites()
        self._read(probes, first + second)
        if not has_called:
            with_sites()

    def connection(self, address: Address, port: int) -> Observation:
        return self._connects[address, port]

    def is_like_decoy(self, address: Address, port: int) -> bool:
        """Whether the connects to both ended alike."""
        decoy = self.decoy_for(address)
        control = self._connects.get((decoy, port)) if decoy else None
        return control is not None and control.kind is self._connects[address, port].kind

    def accepts(self, address: Address | None, port: int) -> bool:
        seen = self._connects.get((address, port)) if address else None
        return seen is not None and seen.outcome is Outcome.ANSWERED
