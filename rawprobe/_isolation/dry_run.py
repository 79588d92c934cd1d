"""Lists every probe that a check would make, and sends nothing, name lookups included."""

from collections.abc import Iterable

from .._policy.proxy_urls import proxies_in_effect
from .._policy.rules import Policy
from .channels.resolver import name_servers
from .collect import CHANNELS, ChannelFactory, Collector
from .context import Context
from .explain.trace_choice import HIGHEST_TTL, MAX_TRACES
from .plan import plan_check


class DryRun:
    """The channels of a real check, made from the same plan and never run."""

    def __init__(
        self, policy: Policy, explain: bool = False, channels: Iterable[ChannelFactory] = CHANNELS
    ) -> None:
        context = Context.read()
        plan = plan_check(policy, context, proxies_in_effect(policy.proxies), is_dry_run=True)
        collector = Collector(plan, channels)
        self.scopes, self.planned = plan.scopes, collector.planned
        self.follow_ups = collector.follow_ups()
        self.traces = {"most": MAX_TRACES, "highest_ttl": HIGHEST_TTL} if explain else None
        self.lookups = list(plan.lookups)
        asks = self.lookups or any(scope.resolve for scope in self.scopes)
        self.resolvers = [str(server) for server in name_servers(context.resolvers) if asks]
        self.decoys = list(map(str, plan.decoys))
        self.proxies = [proxy.label for proxy in plan.proxies]
        problems = (problem for scope in self.scopes for problem in scope.discovered.problems)
        self.notes = [*policy.notes, *context.notes, *problems]
