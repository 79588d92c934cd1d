"""Gathers all the evidence for a policy once: direct probes, decoys, proxies and the resolver."""

import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._net.addresses import SOCKET_FAMILY
from .._net.descriptors import spare_descriptors
from .._net.routes import route_source
from .channels.direct import DirectProbes
from .context import Context
from .middlebox.decoys import DecoyTest, choose_decoys
from .observation import Observation, ObservationKind
from .policy.proxy_urls import Proxy
from .policy.rules import Policy
from .scope.build import Scope, begin_scopes, fill_scopes, names_to_look_up
from .verdict.judge import judge_allowed, need_of

if TYPE_CHECKING:
    from .._net.resolver import Lookup
    from .channels.proxy import ProxyRoute
    from .channels.resolver import ResolveTest

# Below this, connects could take the descriptors that a lookup needs, and make it fail.
_PLENTY_OF_DESCRIPTORS = 512


def _is_refused(family: int, style: int) -> bool:
    try:
        socket.socket(family, style).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _ip_sockets_are_refused() -> bool:
    styles = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    return all(_is_refused(family, style) for family in SOCKET_FAMILY.values() for style in styles)


def _look_up(names: list[str], timeout: float) -> dict[str, "Lookup"]:
    from .._net.resolver import look_up

    lookups = look_up(names, timeout)
    return {name: lookups[name] for name in names}


def _undiscovered(scope: Scope) -> Iterator[Observation]:
    sources = " or ".join(scope.rule.discover)
    for problem in scope.discovered.problems:
        yield Observation(ObservationKind.FAILED, problem, sources)
    if scope.discovered.lacks_network and _ip_sockets_are_refused():
        yield Observation(
            ObservationKind.DENIED, "No IP socket can be opened at all (EPERM).", sources
        )
    elif scope.discovered.lacks_network:
        reason = f"They cannot be found, since {route_source()} is refused."
        yield Observation(ObservationKind.FAILED, reason, sources)
    elif scope.rule.discover and not scope.blocks:
        yield Observation(ObservationKind.DENIED, "There are none left to probe here.", sources)


class Collector:
    """`observe` works whenever `run` has ended, and reports as failed what it did not get to."""

    def __init__(self, policy: Policy, context: Context, proxies: list[Proxy]) -> None:
        self._context = context
        scopes = begin_scopes(policy, context)
        names = names_to_look_up(policy, scopes, proxies)
        self._lookups = _look_up(names, policy.timeout) if names else {}
        self.scopes = fill_scopes(policy, scopes, context, self._lookups.__getitem__)
        self._blocks = [block for scope in self.scopes for block in scope.blocks]
        named = {address for lookup in self._lookups.values() for address in lookup.addresses}
        decoys = [d for d in choose_decoys(policy, self.scopes, context) if d not in named]
        self.decoys = decoys
        self._decoy_test = DecoyTest(decoys, policy.timeout, context)
        allowed = [block for s in self.scopes if s.rule.kind == "allow" for block in s.blocks]
        self._early_decoys = self._decoy_test.blocks_for(allowed)
        self._direct = DirectProbes([*self._blocks, *self._early_decoys], policy.timeout, context)
        self._routes: list[ProxyRoute] = []
        self._resolve_test: ResolveTest | None = None
        if proxies:
            from .channels import proxy

            self._routes = [proxy.ProxyRoute(p, decoys, policy.timeout) for p in proxies]
        if to_resolve := [target for scope in self.scopes for target in scope.resolve]:
            from .channels import resolver

            self._resolve_test = resolver.ResolveTest(to_resolve, context.resolvers, policy.timeout)

    def run(self) -> None:
        if self._resolve_test is None:
            self._probe()
            return
        self._resolve_test.start()
        try:
            if spare_descriptors() < _PLENTY_OF_DESCRIPTORS:
                self._resolve_test.finish()
            self._probe()
            self._resolve_test.finish()
        finally:
            self._resolve_test.abandon()

    def progress(self) -> tuple[int, int]:
        """How many of the direct probes have been sent, and how many there are."""
        return self._direct.progress()

    def _probe(self) -> None:
        self._direct.run()
        self._decoy_test.learn(self._direct, self._early_decoys)
        self._decoy_test.run(
            seen
            for block in self._blocks
            for seen in self._direct.observe(block, only=ObservationKind.REACHED)
        )
        for route in self._routes:
            self._run_route(route)

    def _run_route(self, route: "ProxyRoute") -> None:
        if not any(next(self._for_proxies(scope), None) for scope in self.scopes):
            return
        host = route.proxy.host
        lookup = self._lookups[host.name] if host and host.name else None
        endpoints = (blank for scope in self.scopes for blank in self._for_proxies(scope))
        route.run(endpoints, lookup, self._context)

    def _observe_directly(self, scope: Scope) -> Iterator[Observation]:
        for block in scope.blocks:
            yield from self._decoy_test.verify(self._direct.observe(block))

    def _for_proxies(self, scope: Scope) -> Iterator[Observation]:
        """Every denied TCP target, and the allowed ones that do not work directly."""
        met = set()
        if scope.rule.kind == "allow":
            works = (s for s in self._observe_directly(scope) if judge_allowed(s).verdict == "pass")
            met = set(map(need_of, works))
        for block in scope.blocks:
            yield from (blank for blank in block.tcp_endpoints() if need_of(blank) not in met)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        yield from _undiscovered(scope)
        yield from self._observe_directly(scope)
        for route in self._routes:
            for seen in route.observe(self._for_proxies(scope)):
                # A proxy that is out of reach is only one route fewer to an allowed target.
                if seen.target or scope.rule.kind == "deny" or seen.kind is ObservationKind.FAILED:
                    yield seen
        if self._resolve_test:
            yield from map(self._resolve_test.observe, scope.resolve)
