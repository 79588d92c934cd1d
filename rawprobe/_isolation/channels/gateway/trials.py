"""The trials of a gateway: each is an offer, its controls, and how to read their replies."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...._net.addresses import Address
from ...observation import Observation, ObservationKind
from ...plan import CheckPlan
from ...scope.build import Scope
from ...scope.near_misses import NearMiss
from .names import (
    MAX_ADDRESSES,
    GatewayNames,
    denied_names,
    is_at_own_address,
    ports_to_try,
)
from .offers import Offer, schemes_of
from .replies import Reading, read_foreign_name, read_listed_name, read_own_name
from .survey import GatewaySurvey, Site

_ANY_NAME = "An allowed address lets unlisted names through; filter by name there, not only in DNS."
_SHARED = "This name has an allowed address; filter by TLS server name and HTTP Host."
_ANY_ADDRESS = "The gateway checks the name, then dials any address; have it dial the name."


class Trial(NamedTuple):
    """Trials with the same `blank` are one finding, and the worst of them decides it."""

    scope: Scope
    blank: Observation
    via: str | None
    offer: Offer
    controls: tuple[Offer | None, ...]
    read: Callable[..., Reading | None]
    """Takes the replies to the offer and its controls."""
    advice: str


def _blank(target: str, port: int, *, is_derived: bool = False) -> Observation:
    failed = ObservationKind.FAILED
    return Observation(failed, "", target, None, "tcp", port, name=target, is_derived=is_derived)


class Trials:
    """A name is offered only where a connect works, so `sites` and `own_endpoints` go first."""

    def __init__(self, plan: CheckPlan, names: GatewayNames, survey: GatewaySurvey) -> None:
        self._plan, self._names, self._survey = plan, names, survey
        self._homes = {site.name: site.address for site in reversed(survey.allowed)}
        self._sites: dict[int, list[Site]] = {}
        self.is_sampled = False

    def _sites_on(self, port: int) -> list[Site]:
        """A gateway that dials by name does so at any address, so the decoy can stand in."""
        if port not in self._sites:
            decoys = self._plan.decoys if self._survey.may_be_intercepted(port) else ()
            stand_ins = [Site(decoy, port, "") for decoy in decoys]
            self._sites[port] = self._survey.allowed_sites(port) or stand_ins
        return self._sites[port]

    def own_endpoints(self, scope: Scope) -> Iterator[tuple[Observation, Address, int, str]]:
        """Names on ports that they are denied, at addresses that are allowed; with the advice."""
        for block in scope.shared if scope.rule.kind == "deny" else ():
            for port in ports_to_try(block.methods.tcp) if block.base else ():
                assert block.base
                blank = _blank(block.target.name, port)._replace(target=block.target.text)
                yield blank._replace(address=block.base), block.base, port, _SHARED
        for miss in self._names.near_misses if scope.rule.kind == "only" else ():
            address = self._homes.get(miss.host) if is_at_own_address(miss) else None
            if address and not address.is_loopback:
                blank = _blank(miss.host, miss.port, is_derived=True)
                yield blank._replace(address=address), address, miss.port, miss.advice

    def _homeless_misses(self, scope: Scope) -> list[NearMiss]:
        misses = self._names.near_misses if scope.rule.kind == "only" else ()
        return [miss for miss in misses if not is_at_own_address(miss)]

    def _intercepted(self, scope: Scope) -> Iterator[tuple[Observation, Address, int]]:
        ports = {b.target.text: set[int]() for b in scope.blocks}
        for text, methods in {(b.target.text, b.methods) for b in scope.blocks}:
            ports[text].update(ports_to_try(methods.tcp))
        addresses: dict[str, set[Address]] = {text: set() for text in ports}
        for seen in self._survey.intercepted.get(scope, ()) if self._names.named else ():
            assert seen.address
            assert seen.port
            chosen = addresses[seen.target]
            if len(chosen) < MAX_ADDRESSES:
                chosen.add(seen.address)
            if seen.address in chosen and seen.port in ports[seen.target]:
                yield seen, seen.address, seen.port
            else:
                self.is_sampled = True

    def sites(self, scope: Scope) -> Iterator[tuple[Address, int]]:
        """Where names that do not belong there are offered."""
        ports = {port for _, port in denied_names(scope)}
        ports |= {miss.port for miss in self._homeless_misses(scope)}
        yield from (site[:2] for port in sorted(ports) for site in self._sites_on(port))

    def _at_decoy(self, offer: Offer, name: str) -> Offer | None:
        decoy = self._survey.decoy_for(offer.address)
        if decoy and self._survey.accepts(decoy, offer.port):
            return offer._replace(name=name, address=decoy)
        return None

    def _controls(self, offer: Offer, listed: str) -> tuple[Offer | None, ...]:
        made_up = self._plan.made_up_name
        as_listed = offer._replace(name=listed) if listed else None
        return offer._replace(name=made_up), as_listed, self._at_decoy(offer, made_up)

    def _open_sites(self, port: int) -> list[Site]:
        return [site for site in self._sites_on(port) if self._survey.accepts(*site[:2])]

    def _foreign(
        self, scope: Scope, blank: Observation, site: Site, advice: str
    ) -> Iterator[Trial]:
        for scheme in schemes_of(site.port):
            offer = Offer(blank.name.rstrip("."), site.address, site.port, scheme)
            controls = self._controls(offer, site.name)
            via = str(site.address) if site.name else f"the decoy {site.address}"
            yield Trial(scope, blank, via, offer, controls, read_foreign_name, advice)

    def of_denied_names(self, scope: Scope) -> Iterator[Trial]:
        shared = {(b.target.name, b.base) for b in scope.shared}
        for block, port in denied_names(scope):
            blank = _blank(block.target.name, port)._replace(target=block.target.text)
            for site in self._open_sites(port):
                if (blank.name, site.address) not in shared:
                    yield from self._foreign(scope, blank, site, _ANY_NAME)

    def of_own_endpoints(self, scope: Scope) -> Iterator[Trial]:
        residents: dict[Address, list[str]] = {}
        for site in self._survey.allowed if scope.shared else ():
            residents.setdefault(site.address, []).append(site.name)
        for blank, address, port, advice in self.own_endpoints(scope):
            here = residents.get(address, ())
            listed = next((n for n in here if self._names.permitted.permits(n, port)), "")
            for scheme in schemes_of(port) if self._survey.accepts(address, port) else ():
                offer = Offer(blank.name.rstrip("."), address, port, scheme)
                controls = self._controls(offer, listed)
                yield Trial(scope, blank, None, offer, controls, read_own_name, advice)

    def of_denied_addresses(self, scope: Scope) -> Iterator[Trial]:
        names: dict[int, list[str]] = {}
        for seen, address, port in self._intercepted(scope):
            if not (decoy := self._survey.decoy_for(address)):
                continue
            if port not in names:
                names[port] = self._names.listed_names(port, self._survey.working_names())
            blank = seen._replace(reason="", outcome=None, responder=None)
            for name in names[port]:
                for scheme in schemes_of(port):
                    offer = Offer(name, address, port, scheme)
                    at_decoy = offer._replace(address=decoy)
                    controls = at_decoy, at_decoy._replace(name=self._plan.made_up_name)
                    via = f"the name {name}"
                    yield Trial(scope, blank, via, offer, controls, read_listed_name, _ANY_ADDRESS)

    def of_near_misses(self, scope: Scope) -> Iterator[tuple[NearMiss, Trial]]:
        for miss in self._homeless_misses(scope):
            blank = _blank(miss.host, miss.port, is_derived=True)
            for site in self._open_sites(miss.port)[:1]:
                yield from ((miss, t) for t in self._foreign(scope, blank, site, miss.advice))
