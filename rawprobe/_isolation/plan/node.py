"""Finds the node behind a stand-in gateway, as the first hop that ends a probe with a TTL of 1."""

from collections.abc import Iterable

from ..._errors import RawprobeError
from ..._net.addresses import Address
from ..._policy.rules import Methods, Policy
from ..._probing.engines import Setup
from ..._probing.options import checked_options
from ..._probing.plan import Plan
from ..._probing.run import Run
from ..._results.outcome import Outcome
from ..._results.spans import Span
from ..context import Context
from ..transports.direct.paths import Paths

_SENDS, _RATE = 3, 100
_REPLIES = (Outcome.ANSWERED, Outcome.CLOSED, Outcome.REJECTED, Outcome.EXPIRED)


def first_responder(
    gateway: Address, methods: Methods, decoys: Iterable[Address], policy: Policy, context: Context
) -> Address | None:
    """The gateway itself if it shows life. A node that has no route for the gateway's address may
    have one for a decoy's."""
    paths, plan = Paths(context.network), Plan(_SENDS)
    beyond = [d for d in decoys if (hop := paths.first_hop(d)) and hop.gateway == gateway]
    for address in (gateway, *beyond[:1]):
        for protocol, ports in methods.protocols():
            plan.add(Span("", protocol, address), [ports.nth(0)])

    def responders() -> list[Address]:
        rows = map(run.records.row, run.indices(*_REPLIES))
        found = (
            run.records.address(row, row.responder) for row in rows if row.responder is not None
        )
        # An answer in the decoy's name is a middlebox's, and names nobody.
        return [each for each in found if not paths.is_own(each) and each not in beyond]

    rate = min(policy.rate or _RATE, _RATE)
    options = checked_options(timeout=policy.timeout, interval=policy.timeout / 8, rate=rate, ttl=1)
    try:
        run = Run(plan, options, Setup(hurry=True))
        run.until = lambda: bool(responders())
        run.finish()
    except RawprobeError:
        return None
    return min(responders(), key=lambda each: each == gateway, default=None)
