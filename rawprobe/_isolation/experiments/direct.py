"""Ping, TCP and UDP to each address. A reply that may be the target's is held against a decoy's."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from ..._evidence.experiments import Experiment, Extent, Purpose, Role, Topic, known
from ..._evidence.replies import INTERRUPTED, Reply, Sign, Speaker, kernel_refusal, not_sent
from ..._evidence.requests import Request, probe
from ..._intervals import Intervals
from ..._net.resolver import Failure
from ..._net.routes import route_source
from ..._policy.rules import Methods
from ..._targets.syntax import Target
from ..plan.blocks import ProbeBlock, addresses_of, single
from ..plan.check_plan import CheckPlan
from ..run import Run
from ..surroundings import ip_sockets_are_refused
from ..transports.direct.last_resorts import LastResort
from ..transports.direct.transport import Swept
from .topics import ports_to_try, topic_of, topic_of_miss

# A live host resets nearly every port, so a few show whether the decoy's are worth the wait.
_FIRST_RESETS = 128

_Blocks = list[tuple[Topic, ProbeBlock]]


def at_decoys(plan: CheckPlan, request: Request) -> list[Request]:
    address = request.destination
    return [] if isinstance(address, str) else list(map(request.at, plan.decoys_for(address)))


def is_last_resort(request: Request) -> bool:
    return bool(request.route.egress and request.route.egress.sender)


def experiments_on(plan: CheckPlan, topic: Topic, swept: Swept) -> Iterator[Experiment]:
    """One for all, where nothing depends on the address or the port."""
    request, reply, (values, ports), like = swept
    link = request.destination
    assert not isinstance(link, str)
    is_each = topic.purpose is not Purpose.DENIED
    needs_decoy = reply.sign in (Sign.ANSWER, Sign.PORT_CLOSED)
    for some in [Intervals.of([port]) for port in ports if needs_decoy or is_each] or [ports]:
        for part in (Intervals.of([value]) for value in values) if is_each else [values]:
            address, port = link._replace(value=part.nth(0)), some.nth(0) if some else None
            subject = request._replace(destination=address, port=port)
            controls = [(Role.DEAD, each) for each in at_decoys(plan, subject) if needs_decoy]
            yield Experiment(
                topic._replace(address=address, protocol=request.protocol, port=port),
                subject,
                (*controls, *([(Role.LIKE, like)] if like else [])),
                reply=reply,
                extent=Extent(part, some),
            )


def _why_cut_off(plan: CheckPlan) -> Reply | None:
    network = plan.context.network
    if plan.proxies:
        return None
    if network and not network.has_way_out():
        return kernel_refusal("cut-off")
    return kernel_refusal("no-sockets") if ip_sockets_are_refused() else None


def _on_name(plan: CheckPlan, topic: Topic, block: ProbeBlock) -> Iterator[Experiment]:
    """A name with no address leaves nothing to probe, though nothing may leave in any case."""
    if not (block.lookup_failure or plan.is_dry_run):
        return
    for protocol, ports in block.methods.protocols():
        port = ports.nth(0) or None
        yield Experiment(
            topic._replace(protocol=protocol, port=port),
            probe(topic.name, protocol, port),
            reply=not_sent("unresolved", block.lookup_failure),
            extent=Extent(Intervals(), ports if port else Intervals()),
        )
    if topic.purpose is Purpose.DENIED and block.lookup_failure:
        if plan.lookups[topic.name].failure is Failure.LOCAL:
            yield known(topic, not_sent("lookup-failed", block.lookup_failure))
        elif cut_off := _why_cut_off(plan):
            yield known(topic, cut_off)


def _on_discovery(plan: CheckPlan) -> Iterator[Experiment]:
    for rule, scope in plan.scopes_of("deny", "allow"):
        purpose = Purpose.DENIED if scope.rule.kind == "deny" else Purpose.NEEDED
        topic = Topic(rule, purpose, " or ".join(scope.rule.discover))
        yield from (known(topic, not_sent("message", each)) for each in scope.discovered.problems)
        if scope.discovered.lacks_network and ip_sockets_are_refused():
            yield known(topic, kernel_refusal("no-sockets"))
        elif scope.discovered.lacks_network:
            yield known(topic, not_sent("undiscovered", route_source()))
        elif scope.rule.discover and not scope.blocks:
            yield known(topic, kernel_refusal("none-left"))


def _on_shared_addresses(plan: CheckPlan) -> _Blocks:
    """Denied names at addresses that are allowed. If one accepts, the name must be refused."""
    blocks = []
    for rule, scope in plan.scopes_of("deny"):
        for block in scope.shared:
            topic = topic_of(plan, rule, block)._replace(variation="shared")
            tcp = Methods(tcp=Intervals.of(ports_to_try(block.methods.tcp)))
            blocks.append((topic, block._replace(methods=tcp)))
    return blocks


def on_unlisted_ports(plan: CheckPlan) -> _Blocks:
    blocks: _Blocks = []
    for miss in filter(lambda each: each.has_address, plan.near_misses):
        target, methods = miss.entry.target, Methods(tcp=Intervals.of([miss.port]))
        topic, addresses = topic_of_miss(plan, miss), addresses_of(target, plan.lookups.__getitem__)
        for family in (4, 6):
            usable = (each for each in addresses if each.family == family and not each.is_sinkhole)
            blocks += [(topic, single(Target.at(a), methods, a)) for a in islice(usable, 1)]
        if plan.is_dry_run and not addresses:
            blocks.append((topic, ProbeBlock(target, methods)))
    return blocks


def _requests(blocks: Iterable[ProbeBlock]) -> Iterator[Request]:
    for block in blocks:
        for protocol, ports in block.methods.protocols() if block.base else ():
            yield from (probe(block.base or "", protocol, port or None) for port in ports)


def _experiments(run: Run, blocks: _Blocks) -> Iterator[Experiment]:
    gateways = run.plan.context.gateways()
    for topic, block in blocks:
        if block.base is None:
            yield from _on_name(run.plan, topic, block)
        for swept in run.probes.swept(block):
            # A gateway that stands in for a listed name takes a few ports, and resets the rest.
            is_reset = swept.reply.sign is Sign.PORT_CLOSED and topic.purpose is Purpose.NEAR_MISS
            if not (is_last_resort(swept.request) or (is_reset and block.base in gateways)):
                yield from experiments_on(run.plan, topic, swept)


def _is_reset(experiment: Experiment) -> bool:
    reply = experiment.reply
    return bool(reply and reply.sign is Sign.PORT_CLOSED and reply.speaker is not Speaker.TARGET)


def _with_useful_decoys(run: Run, experiments: list[Experiment]) -> Iterator[Experiment]:
    resets = (each for each in experiments if _is_reset(each))
    decoys = list(dict.fromkeys(each.control(Role.DEAD) for each in resets))
    first = run.ask(filter(None, decoys[:_FIRST_RESETS])) if len(decoys) > _FIRST_RESETS else {}
    is_useless = bool(first) and all(each.sign is not Sign.PORT_CLOSED for each in first.values())
    for each in experiments:
        yield each._replace(controls=()) if is_useless and _is_reset(each) else each


def probe_all(
    run: Run,
    extra: Iterable[Request] = (),
    likes: Mapping[Request, Request] | None = None,
    last_resorts: Iterable[LastResort] = (),
) -> None:
    plan = run.plan
    blocks = [
        (topic_of(plan, rule, block), block)
        for rule, scope in enumerate(plan.scopes)
        for block in scope.blocks
    ]
    needed, listed, denied = (
        [block for topic, block in blocks if topic.purpose is purpose]
        for purpose in (Purpose.NEEDED, Purpose.LISTED, Purpose.DENIED)
    )
    shared, unlisted = _on_shared_addresses(plan), on_unlisted_ports(plan)
    others = [block for _, block in (*shared, *unlisted)]
    decoys = [d for each in _requests([*needed, *listed, *others]) for d in at_decoys(plan, each)]
    other_ports = _requests(block for _, block in unlisted)
    pairs = {each: decoy for each in other_ports for decoy in at_decoys(plan, each)[:1]}
    blocks += [*shared, *unlisted]
    try:
        run.probes.run_sweep(
            needed,
            listed,
            denied,
            others,
            [*decoys, *extra],
            pairs | dict(likes or {}),
            last_resorts,
        )
        experiments = list(_with_useful_decoys(run, list(_experiments(run, blocks))))
    except KeyboardInterrupt:
        run.heard.missing = INTERRUPTED
        run.settle(_experiments(run, blocks), may_send=False)
        raise
    run.settle([*_on_discovery(plan), *experiments])
