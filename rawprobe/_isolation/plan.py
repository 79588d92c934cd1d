"""What a check sets out to probe. The dry run, the check and the baseline all start from it."""

from collections.abc import Mapping
from typing import NamedTuple

from .._net.addresses import Address
from .._net.resolver import Lookup, look_up
from .._policy.proxy_urls import Proxy
from .._policy.rules import Policy
from .._report.model import NONCE
from .context import Context
from .middlebox.decoys import choose_decoys
from .scope.build import Scope, begin_scopes, fill_scopes, names_to_look_up
from .scope.near_misses import new_nonce
from .scope.node import first_responder

# The C library gives its first nameserver five seconds, and a lookup gets two timeouts.
_HALF_A_FIRST_TRY = 2.5


class CheckPlan(NamedTuple):
    """A policy as it applies here: a scope for each rule, and what all channels need to know."""

    policy: Policy
    context: Context
    scopes: list[Scope]
    lookups: Mapping[str, Lookup]
    """The names of targets and proxies. In a dry run each has neither addresses nor a failure."""
    proxies: list[Proxy]
    decoys: list[Address]
    nonce: str
    """A label that nobody can have foreseen. In a dry run it is the word NONCE."""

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
    return {g: first_responder(g, methods[g], decoys, policy, context) for g in methods}


def plan_check(
    policy: Policy, context: Context, proxies: list[Proxy], *, is_dry_run: bool = False
) -> CheckPlan:
    """Sends only name lookups and the probes that find a node, and in a dry run nothing."""
    scopes = begin_scopes(policy, context)
    lookups = dict.fromkeys(names_to_look_up(policy, scopes, proxies), Lookup())
    if not is_dry_run:
        # A denied name must not pass because its resolver is slow. Other names can only be missed.
        denies_names = any(entry.target.name for entry in policy.entries_of("deny"))
        found = look_up(lookups, max(policy.timeout, _HALF_A_FIRST_TRY * denies_names))
        lookups = {name: found[name] for name in lookups}
    scopes = fill_scopes(policy, scopes, context, lookups.__getitem__)
    named = {address for lookup in lookups.values() for address in lookup.addresses}
    decoys = [decoy for decoy in choose_decoys(policy, scopes, context) if decoy not in named]
    if not is_dry_run and (nodes := _find_nodes(policy, scopes, context, decoys)):
        scopes = begin_scopes(policy, context)
        for scope in scopes:
            for gateway in nodes.keys() & scope.discovered.stand_ins:
                scope.discovered = scope.discovered.with_node(scope.rule, gateway, nodes[gateway])
        scopes = fill_scopes(policy, scopes, context, lookups.__getitem__)
    return CheckPlan(
        policy, context, scopes, lookups, proxies, decoys, NONCE if is_dry_run else new_nonce()
    )
