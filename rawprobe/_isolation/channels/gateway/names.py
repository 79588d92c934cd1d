"""Which names may be offered where. It needs no lookup, so a dry run lists the same."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice

from ...._intervals import Intervals
from ...._policy.allow_list import PermittedNames
from ...._policy.rules import Entry
from ...plan import CheckPlan
from ...scope.blocks import ProbeBlock
from ...scope.build import Scope
from ...scope.near_misses import NearMiss, near_misses
from ..base import PlannedProbe

WEB_PORTS = (443, 80)
MAX_NAMES = 3
"""Allowed names at each denied address, and allowed addresses for each denied name."""
MAX_PORTS = MAX_ADDRESSES = 16
"""Of one denied target."""


def ports_to_try(ports: Intervals) -> list[int]:
    likeliest = (port for port in (*WEB_PORTS, 8443, 8080) if port in ports)
    return list(dict.fromkeys(chain(likeliest, islice(ports, MAX_PORTS))))[:MAX_PORTS]


def denied_names(scope: Scope) -> Iterator[tuple[ProbeBlock, int]]:
    for block in scope.blocks if scope.rule.kind == "deny" else ():
        if block.base is None:
            # Among the default ports, SSH and DNS carry no name.
            ports = ports_to_try(block.methods.tcp)
            yield from (
                (block, p) for p in ports if p in WEB_PORTS or not block.methods.are_defaults
            )


def is_at_own_address(miss: NearMiss) -> bool:
    """A listed host on another port, as against a name that has no address."""
    return miss.kind == "port" and not miss.entry.is_wildcard


class GatewayNames:
    def __init__(self, plan: CheckPlan) -> None:
        self._plan = plan
        entries = plan.policy.entries_of("allow", "only")
        self.named = [entry for entry in entries if entry.target.name and entry.methods.tcp]
        self.named.sort(key=lambda entry: entry.is_wildcard)
        self.permitted = PermittedNames([*entries, *plan.policy.excepted])

    def _name_of(self, entry: Entry) -> str:
        return entry.target.name.rstrip(".").replace("*", self._plan.nonce)

    def listed_names(self, port: int, working: Iterable[str] = ()) -> list[str]:
        """Best are those that work, and then those that are listed for this port."""
        is_working = set(working).__contains__
        best = sorted(
            self.named, key=lambda e: (not is_working(e.target.name), port not in e.methods.tcp)
        )
        return list(dict.fromkeys(map(self._name_of, best)))[:MAX_NAMES]

    @cached_property
    def near_misses(self) -> list[NearMiss]:
        """Also on port 80 where that is listed, since only HTTP tells a refusal from a failure."""
        plan, found = self._plan, []
        for miss in near_misses(plan.policy, plan.nonce, plan.lookups):
            found.append(miss)
            is_listed = miss.kind != "port" and miss.port != 80 and 80 in miss.entry.methods.tcp
            if is_listed and not self.permitted.permits(miss.host, 80):
                found.append(miss._replace(port=80))
        return found

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        for block, port in denied_names(scope):
            yield PlannedProbe(block.target.name, "tcp", port, "a gateway")
        if scope.rule.kind == "deny" and self.named:
            names: dict[int, str] = {}
            targets = ((b.target.name or b.target.text, b.methods.tcp) for b in scope.blocks)
            for host, ports in dict.fromkeys(targets):
                for port in ports_to_try(ports):
                    if port not in names:
                        names[port] = ", ".join(self.listed_names(port))
                    yield PlannedProbe(host, "tcp", port, f"a gateway, as {names[port]}")
        for miss in self.near_misses if scope.rule.kind == "only" else ():
            via = "its own address" if is_at_own_address(miss) else "a gateway"
            yield PlannedProbe(miss.host, "tcp", miss.port, via)
