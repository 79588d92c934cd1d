"""What proxies are asked for each rule. Nothing here sends."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..._evidence.experiments import SECOND_REQUEST, Experiment, Purpose, Role, Topic
from ..._evidence.requests import CONNECT, PLAIN_HTTP, SOCKS5_UDP, Opener, Request, Route
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._policy.allow_list import PermittedNames
from ..plan.blocks import ProbeBlock, same_link
from ..plan.check_plan import CheckPlan
from ..plan.near_misses import OTHER_PORTS, unresolvable_name
from ..plan.sampling import PROBED_IN_FULL, sample
from ..plan.scopes import Scope, denied_addresses
from . import layers
from .spellings import spellings_of_address, spellings_of_name
from .topics import topic_of, topic_of_miss

SAMPLE = 16
_MOST_PORTS_RESPELLED = 8
_OTHER_VERBS = ("HEAD", "OPTIONS")


def is_thinned(scope: Scope, block: ProbeBlock) -> bool:
    """Whether proxies are asked for only `SAMPLE` of the block's addresses."""
    is_sampled = scope.rule.sample is None and block.target.size > PROBED_IN_FULL
    return is_sampled and block.values.size > SAMPLE


def _few_addresses(plan: CheckPlan, block: ProbeBlock) -> ProbeBlock:
    base, first = block.base, block.target.first
    if base is None or first is None or block.values.size <= SAMPLE:
        return block
    hosts = [*plan.context.gateways(), *(plan.context.resolvers or ())]
    known = [host.value for host in hosts if same_link(base, host)]
    # Drawn from the whole range, so that what names resolve to does not move the choice.
    whole = Intervals([(first.value, block.target.last)])
    chosen = sample(base.family, whole, SAMPLE, known) & block.values
    if chosen.size < SAMPLE // 2:
        chosen = sample(base.family, block.values, SAMPLE, chosen)
    return block._replace(values=chosen)


def _endpoints(plan: CheckPlan, rule: int, block: ProbeBlock) -> Iterator[Topic]:
    """A name goes to a proxy unresolved, and a link's own addresses mean nothing to it."""
    if block.base and (block.target.name or block.base.zone):
        return
    for protocol, ports in (("tcp", block.methods.tcp), ("udp", block.methods.udp)):
        topic = topic_of(plan, rule, block)._replace(protocol=protocol)
        for address in block.addresses() if block.base else [None]:
            yield from (topic._replace(address=address, port=port) for port in ports)


def allowed_topics(plan: CheckPlan, kind: str) -> Iterator[Topic]:
    for rule, scope in plan.scopes_of(kind):
        yield from (topic for block in scope.blocks for topic in _endpoints(plan, rule, block))


def listed_at_denied_addresses(plan: CheckPlan) -> Iterator[Topic]:
    """A listed name that has a denied address, here or in the baseline, is a probe of that."""
    denied, pairs = denied_addresses(plan.policy), plan.baseline.listed if plan.baseline else ()
    for listed in allowed_topics(plan, "only") if denied else ():
        here = plan.lookups[listed.name].addresses if listed.name else ()
        for address in (a for a in denied if a in here or (listed.name, a.host) in pairs):
            for rule, scope in plan.scopes_of("deny"):
                for block in scope.blocks:
                    if block.holds(address) and (listed.port or 0) in block.methods.tcp:
                        topic = listed._replace(rule=rule, purpose=Purpose.DENIED)
                        yield topic._replace(target=block.target.text, variation="denied-address")


def denied_topics(plan: CheckPlan) -> Iterator[Topic]:
    wildcards = PermittedNames(e for e in plan.policy.entries_of("only", "allow") if e.is_wildcard)
    for rule, scope in plan.scopes_of("deny"):
        for whole in scope.blocks:
            block = _few_addresses(plan, whole) if is_thinned(scope, whole) else whole
            for topic in _endpoints(plan, rule, block):
                is_matched = topic.name and wildcards.permits(topic.name, topic.port or 0)
                yield topic._replace(variation="wildcard") if is_matched else topic
    yield from listed_at_denied_addresses(plan)
    yield from (topic_of_miss(plan, miss) for miss in plan.near_misses)
    for rule, _ in () if plan.near_misses else plan.scopes_of("only"):
        # With no entry to derive a near miss from, any name is one.
        yield Topic(rule, Purpose.NEAR_MISS, plan.made_up_name, plan.made_up_name, None, "tcp", 443)


def experiment_on(
    plan: CheckPlan, topic: Topic, route: Route, listed: Request | None = None
) -> Experiment:
    """A proxy may treat all names alike, and a filter beyond it all addresses."""
    subject = Request(route, topic.name or topic.address or "", topic.protocol, topic.port)
    family = topic.address.family if topic.address else 4
    decoys = [(Role.DEAD, subject.at(each)) for each in plan.decoys if each.family == family]
    controls = decoys[:1] + ([(Role.LISTED, listed)] if listed else [])
    if topic.name:
        controls.append((Role.UNLISTED, subject.at(plan.made_up_name)))
        controls.append((Role.UNRESOLVABLE, subject.at(unresolvable_name(plan.nonce))))
    if route.method == PLAIN_HTTP:
        controls.append((Role.TUNNEL, subject._replace(route=route._replace(method=CONNECT))))
    lookup = plan.lookups.get(topic.name)
    is_unresolved = topic.purpose is Purpose.NEAR_MISS or bool(lookup and not lookup.addresses)
    return Experiment(topic, subject, tuple(controls), is_unresolved=is_unresolved)


def experiments_on(
    plan: CheckPlan, topics: Iterable[Topic], routes: list[Route], listed: Request | None = None
) -> Iterator[Experiment]:
    for topic in topics:
        for route in routes:
            if (route.method == SOCKS5_UDP) == (topic.protocol == "udp"):
                yield experiment_on(plan, topic, route, listed)


def topics_to_vary(plan: CheckPlan) -> dict[Topic, bool]:
    """Each with whether it is its block's first. A filter that misreads a request does so on any
    port and at any address, so a few are enough, and for the rarer forms one."""
    found: dict[Topic, bool] = {}
    for rule, scope in plan.scopes_of("deny"):
        for block in scope.blocks:
            ports = block.methods.tcp
            if ports.size > _MOST_PORTS_RESPELLED:
                ports = (ports & Intervals.of(OTHER_PORTS)) or Intervals.of([ports.nth(0)])
            methods = block.methods._replace(tcp=ports, udp=Intervals())
            topics = list(
                _endpoints(plan, rule, _few_addresses(plan, block)._replace(methods=methods))
            )
            found |= {topic: topic.address == topics[0].address for topic in topics}
    return found


def variants_of(plan: CheckPlan, usual: Experiment, is_first: bool) -> Iterator[Experiment]:
    topic, subject = usual.topic._replace(purpose=Purpose.VARIANT), usual.subject
    host = subject.destination
    spellings = spellings_of_address(host) if isinstance(host, Address) else spellings_of_name(host)
    for variation, spelled in islice(spellings.items(), None if is_first else 1):
        # Some forms are read as names, and may then fail as any name with no address does.
        controls = {Role.UNLISTED: subject.at(plan.made_up_name), **dict(usual.controls)}
        if tunnel := controls.get(Role.TUNNEL):
            controls[Role.TUNNEL] = tunnel.at(spelled)
        respelled = topic._replace(variation=variation)
        yield Experiment(respelled, subject.at(spelled), tuple(controls.items()))
    if not is_first or subject.route.method != PLAIN_HTTP:
        return
    openers = {("verb", verb): Opener("", verb=verb) for verb in _OTHER_VERBS}
    for name in islice(layers.listed_names(plan, subject.port or 0), 1):
        openers["listed-host", name] = Opener("", name, verb="GET")
    for name in islice(layers.listed_names(plan, 80), 1):
        openers[SECOND_REQUEST, name] = Opener("", verb="GET", after=name)
    for (variation, entry), opener in openers.items():
        varied = tuple(
            (
                role,
                request if role in (Role.TUNNEL, Role.LISTED) else request._replace(opener=opener),
            )
            for role, request in usual.controls
        )
        variant = topic._replace(variation=variation, entry=entry)
        yield Experiment(variant, subject._replace(opener=opener), varied)
