"""Lists every probe that a check would make, and sends nothing, name lookups included."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._evidence.experiments import OTHER_WAYS, Experiment, Role
from .._evidence.requests import LOCAL, PROBE, RESOLVER, Request
from .._policy.proxy_urls import proxies_in_effect
from .._policy.rules import Policy, Rule
from .._report.model import OTHER_WAYS_RULE
from .._text import abridged
from .context import Context
from .experiments.stages import STAGES
from .explain.trace_choice import HIGHEST_TTL, MAX_TRACES
from .plan.check_plan import plan_check
from .plan.discovery import Discovered
from .plan.scopes import Scope
from .run import MAX_ROUNDS, Run, Stage
from .transports.direct.last_resorts import MAX_AT_LINK_A_TARGET, may_use_link
from .transports.proxy.client import DATAGRAMS
from .transports.proxy.scheduler import MAX_REQUESTS


class PlannedProbe(NamedTuple):
    host: str
    protocol: str
    port: int | None
    via: str | None


def _line(request: Request) -> PlannedProbe:
    route, opener, host = request.route, request.opener, str(request.destination)
    names = dict.fromkeys(name for name in (opener.name, opener.host) if name) if opener else {}
    ways = [
        route.proxy and route.proxy.label,
        route.server and f"the nameserver {route.server} ({route.method})",
        route.egress and f"a probe sent {route.egress}",
        names and f"the name {' and '.join(names)}",
    ]
    via = ", ".join(str(each) for each in ways if each)
    return PlannedProbe(host, request.protocol or "", request.port, via or None)


def _lines(experiment: Experiment) -> Iterator[PlannedProbe]:
    (values, ports), link = experiment.endpoints, experiment.topic.address
    line = _line(experiment.subject)
    for host in (str(link._replace(value=value)) for value in values) if link else [line.host]:
        yield from (line._replace(host=host, port=port) for port in ports or [line.port])


def _on_probes(run: Run) -> Iterator[str]:
    plan, sweep = run.plan, run.probes.sweep
    if sweep and any(scope.blocks for scope in plan.scopes):
        yield f"An unanswered probe is sent {sweep.sends} times, and more under loss or a limiter."
    if any(scope.blocks for _, scope in plan.scopes_of("allow", "only")):
        yield "Allowed targets that answer are probed again among the others, as controls."
    if gateways := [str(each) for scope in plan.scopes for each in scope.discovered.stand_ins]:
        yield (
            f"The probes to {abridged(gateways, 3)} go first with a TTL of 1, there and to a decoy."
            " The node that reports their end is then probed as a gateway."
        )
    if may_use_link(plan):
        yield (
            f"Up to {MAX_AT_LINK_A_TARGET} addresses of a denied target also get its probes by a"
            " packet socket, for which their next hop is asked its hardware address."
        )
    if decoys := ", ".join(map(str, plan.decoys)):
        yield f"Answered and allowed probes, and those of names, also go to a decoy: {decoys}."
        yield "If it answers too, both get short requests on that port, to compare replies."
        yield "A target that answered is probed again beside the decoy, as a control."


def _on_requests(run: Run) -> Iterator[str]:
    if labels := ", ".join(proxy.label for proxy in run.plan.proxies):
        yield (
            f"Each of {labels} is asked by each method that it speaks, at most {MAX_REQUESTS:,}"
            f" different things. UDP goes only by SOCKS5, as up to {DATAGRAMS} datagrams."
        )
        yield (
            "A reply in doubt is held against those for the decoy and for a name too long to"
            f" resolve, in up to {MAX_ROUNDS} rounds. A tunnel in doubt is opened again, to see"
            " who answers."
        )
    if any(each.subject.is_conversation for each in run.planned):
        yield "A name is offered, as TLS name or Host, only where a connection is accepted."
    if any(each.topic.name for each in run.planned):
        yield f"The control for a name is {run.plan.made_up_name}, which is also looked up."


class DryRun:
    """The experiments of a real check, made by the same stages and never sent."""

    def __init__(
        self, policy: Policy, explain: bool = False, stages: Iterable[Stage] = STAGES
    ) -> None:
        context = Context.read()
        plan = plan_check(policy, context, proxies_in_effect(policy.proxies), is_dry_run=True)
        (run := Run(plan)).go(stages)
        self._experiments: dict[int, list[Experiment]] = {}
        for each in (each for each in run.planned if each.subject.route.transport != LOCAL):
            self._experiments.setdefault(each.topic.rule, []).append(each)
        self.scopes = dict(enumerate(plan.scopes))
        if OTHER_WAYS in self._experiments:
            other_ways = Rule("deny", OTHER_WAYS_RULE, "")
            self.scopes[OTHER_WAYS] = Scope(other_ways, Discovered([], [], False))
        self.follow_ups = [*_on_probes(run), *_on_requests(run), *run.follow_ups]
        self.traces = {"most": MAX_TRACES, "highest_ttl": HIGHEST_TTL} if explain else None
        self.lookups = list(plan.lookups)
        asks = self.lookups or any(e.subject.route.transport == RESOLVER for e in run.planned)
        self.resolvers = [str(server) for server in context.name_servers() if asks]
        self.decoys = list(map(str, plan.decoys))
        self.proxies = [proxy.label for proxy in plan.proxies]
        problems = (problem for scope in plan.scopes for problem in scope.discovered.problems)
        self.notes = [*policy.notes, *context.notes, *problems]

    def planned(self, rule: int) -> Iterator[PlannedProbe]:
        """The engine's probes may be millions, so only the others are kept, to list each once."""
        others: dict[PlannedProbe, None] = {}
        controls: dict[PlannedProbe, None] = {}
        for each in self._experiments.get(rule, ()):
            if each.subject.route.transport == PROBE and each.extent:
                yield from _lines(each)
                continue
            others |= dict.fromkeys(_lines(each) if each.extent else [_line(each.subject)])
            if made_up := each.subject.asks_proxy and each.control(Role.UNLISTED):
                controls[_line(made_up)] = None
        yield from others | controls
