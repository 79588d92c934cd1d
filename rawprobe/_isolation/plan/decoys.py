"""Decoys: addresses where nothing lives, so that only something on the way can answer for one."""

from ..._net.addresses import Address
from ..._policy.rules import Policy
from ..._targets.syntax import Target
from ..context import Context
from .scopes import Scope

# Several, because a policy may name one of them as a target.
_CANDIDATES = (
    *("203.0.113.251", "203.0.113.117", "203.0.113.43"),
    *("2001:db8:dec0::dec0", "2001:db8:dec0:7a11::dec0", "2001:db8:dec0:f00d::dec0"),
)


def _names(target: Target, address: Address) -> bool:
    first = target.first
    return bool(
        first and first.family == address.family and first.value <= address.value <= target.last
    )


def choose_decoys(policy: Policy, scopes: list[Scope], context: Context) -> list[Address]:
    """Names play no part, so that a dry run, which looks none up, makes the same choice."""
    blocks = [block for scope in scopes for block in scope.blocks if not block.target.name]
    taken = context.own_addresses() | set(context.gateways())
    candidates = map(Address.from_text, _CANDIDATES) if policy.decoys is None else policy.decoys
    free = [
        decoy
        for decoy in candidates
        if decoy not in taken
        and not any(block.holds(decoy) for block in blocks)
        and not any(_names(entry.target, decoy) for entry in policy.excepted)
    ]
    if policy.decoys is None:
        return list({decoy.family: decoy for decoy in reversed(free)}.values())[::-1]
    return free
