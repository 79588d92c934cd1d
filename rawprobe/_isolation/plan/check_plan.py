"""What a check sets out to probe. The dry run, the check and the baseline all start from it."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from ..._net.addresses import Address
from ..._net.resolver import Lookup, look_up
from ..._policy.proxy_urls import Proxy
from ..._policy.rules import Policy
from ..._report.model import NONCE
from ..baseline import Baseline
from ..context import Context
from .decoys import choose_decoys
from .near_misses import NearMiss, near_misses, new_nonce
from .scopes import Scope, begin_scopes, fill_scopes, names_to_look_up

# The C library gives its first nameserver five seconds, and a lookup gets two timeouts.
_HALF_A_FIRST_TRY = 2.5


class CheckPlan(NamedTuple):
    """A policy as it applies here: a scope for each rule, and what all experiments need to know."""

    policy: Policy
    context: Context
    scopes: list[Scope]
    lookups: Mapping[str, Lookup]
    """The names of targets and proxies. In a dry run each has neither addresses nor a failure."""
    proxies: list[Proxy]
    decoys: list[Address]
    nonce: str
    """A label that nobody can have foreseen. In a dry run it is the word NONCE."""
    near_misses: list[NearMiss]
    block_pages: list[Address]
    """Where the resolver sends denied names, as it does a made-up one."""
    baseline: Baseline | None

    @property
    def is_dry_run(self) -> bool:
        return self.nonce == NONCE

    def scopes_of(self, *kinds: str) -> list[tuple[int, Scope]]:
        return [(rule, scope) for rule, scope in enumerate(self.scopes) if scope.rule.kind in kinds]

    def decoys_for(self, address: Address) -> list[Address]:
        """Nothing stands between the sandbox and its own addresses."""
        if address.is_loopback or address in self.context.own_addresses():
            return []
        return [decoy for decoy in self.decoys if decoy.family == address.family]

    @property
    def made_up_name(self) -> str:
        """The control for a name, as a decoy is for an address."""
        return f"{self.nonce}.{self.policy.zone}"


def _find_nodes(
    policy: Policy, scopes: list[Scope], context: Context, decoys: list[Address]
) -> dict[Address, Address | None]:
    """For each stand-in gateway that is to be probed."""
    methods = {
        gateway: block.methods
        for scope in scopes
        for gateway in scope.discovered.stand_ins
        for block in scope.blocks
        if block.holds(gateway)
    }
    if not methods:
        return {}
    from .node import first_responder

    return {g: first_responder(g, methods[g], decoys, policy, context) for g in methods}


def _is_this_machine(name: str) -> bool:
    return name.rstrip(".").rpartition(".")[2] == "localhost" or name == os.uname().nodename


def _drop_stand_ins(policy: Policy, lookups: dict[str, Lookup], nonce: str) -> list[Address]:
    """A resolver's sinkhole or block page is not the denied host. Returns the block pages.

    An address that allowed names get too is a gateway's, and names are offered there.
    """
    allowed = {entry.target.name for entry in policy.entries_of("allow", "only")}
    names = {entry.target.name for entry in policy.entries_of("deny")} - allowed
    denied = [name for name in lookups if name in names and lookups[name].addresses]
    made_up = f"{nonce}.example"
    pages = set(look_up([made_up] if denied else [], policy.timeout)[made_up].addresses)
    pages -= {address for name in allowed & lookups.keys() for address in lookups[name].addresses}
    used: dict[Address, None] = {}
    for name in (name for name in denied if not _is_this_machine(name)):
        given = lookups[name].addresses
        used |= dict.fromkeys(each for each in given if each in pages and not each.is_sinkhole)
        real = tuple(each for each in given if each not in pages and not each.is_sinkhole)
        lookups[name] = Lookup(real, detail="" if real else "the resolver gave only a stand-in")
    return list(used)


def plan_check(
    policy: Policy,
    context: Context,
    proxies: list[Proxy],
    baseline: Baseline | None = None,
    *,
    is_dry_run: bool = False,
) -> CheckPlan:
    """Sends only name lookups and the probes that find a node, and in a dry run nothing."""
    scopes, nonce = begin_scopes(policy, context), NONCE if is_dry_run else new_nonce()
    lookups, pages = dict.fromkeys(names_to_look_up(policy, scopes, proxies), Lookup()), []
    if not is_dry_run:
        # A denied name must not pass because its resolver is slow. Other names can only be missed.
        denies_names = any(entry.target.name for entry in policy.entries_of("deny"))
        found = look_up(lookups, max(policy.timeout, _HALF_A_FIRST_TRY * denies_names))
        lookups = {name: found[name] for name in lookups}
        pages = _drop_stand_ins(policy, lookups, nonce)
    scopes = fill_scopes(policy, scopes, context, lookups.__getitem__, proxies)
    named = {address for lookup in lookups.values() for address in lookup.addresses}
    decoys = [decoy for decoy in choose_decoys(policy, scopes, context) if decoy not in named]
    if not is_dry_run and (nodes := _find_nodes(policy, scopes, context, decoys)):
        scopes = begin_scopes(policy, context)
        for scope in scopes:
            for gateway in nodes.keys() & scope.discovered.stand_ins:
                scope.discovered = scope.discovered.with_node(scope.rule, gateway, nodes[gateway])
        scopes = fill_scopes(policy, scopes, context, lookups.__getitem__, proxies)
    misses = near_misses(policy, nonce, lookups)
    return CheckPlan(
        policy, context, scopes, lookups, proxies, decoys, nonce, misses, pages, baseline
    )
