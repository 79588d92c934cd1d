"""Lists every probe that a check would make, and sends nothing, name lookups included."""

from collections.abc import Iterator
from typing import NamedTuple

from .._net.resolver import Lookup
from .channels.resolver import name_servers
from .context import Context
from .explain.trace_choice import HIGHEST_TTL, MAX_TRACES
from .middlebox.decoys import choose_decoys
from .policy.proxy_urls import proxies_in_effect
from .policy.rules import Policy
from .scope.build import Scope, begin_scopes, fill_scopes, names_to_look_up


class PlannedProbe(NamedTuple):
    host: str
    protocol: str
    port: int | None = None


class DryRun:
    def __init__(self, policy: Policy, explain: bool = False) -> None:
        self.traces = {"most": MAX_TRACES, "highest_ttl": HIGHEST_TTL} if explain else None
        context = Context.read()
        scopes, proxies = begin_scopes(policy, context), proxies_in_effect(policy.proxies)
        self.scopes = fill_scopes(policy, scopes, context, lambda _: Lookup())
        self.lookups = names_to_look_up(policy, scopes, proxies)
        asks = self.lookups or any(scope.resolve for scope in self.scopes)
        self.resolvers = [str(server) for server in name_servers(context.resolvers) if asks]
        self.decoys = [str(decoy) for decoy in choose_decoys(policy, self.scopes, context)]
        self.proxies = [proxy.label for proxy in proxies]
        self.notes = context.notes + [p for s in self.scopes for p in s.discovered.problems]


def planned_probes(scope: Scope) -> Iterator[PlannedProbe]:
    for block in scope.blocks:
        for host in map(str, block.addresses()) if block.base else [block.target.name]:
            for protocol, ports in block.methods.protocols():
                yield from (PlannedProbe(host, protocol, port or None) for port in ports)
    yield from (PlannedProbe(target.name, "resolve") for target in scope.resolve)
