"""Transparent gateways filter by TLS name and Host, and their faults show where a name and an
address disagree. So denied names are offered at allowed addresses, and allowed at denied ones."""

from collections.abc import Iterator
from functools import cache

from ..._evidence.experiments import Conclusion, Experiment, Purpose, Result, Role, Topic, known
from ..._evidence.replies import Reply, Sign, not_sent
from ..._evidence.requests import Request, probe
from ..._net.addresses import Address
from ..._report.wording.gaps import gap
from ..judge.case import EMPTY, is_alike
from ..judge.rules import got_through
from ..plan.check_plan import CheckPlan
from ..run import Run
from . import layers
from .conversations import accepted_control, is_in_doubt, working
from .direct import at_decoys
from .layers import MAX_FRONTS, MAX_NAMES, Host
from .proxy_requests import listed_at_denied_addresses
from .topics import WEB_PORTS, ports_to_try, topic_of, topic_of_miss

# Where the decoy shows no gateway, a real server may be getting the near misses.
_MAX_MISSES_UNCONFIRMED = 16


def _made_up_misses(plan: CheckPlan) -> Iterator[Topic]:
    """Also on port 80 where that is listed, since only HTTP tells a refusal from a failure."""
    permitted = layers.permitted_names(plan)
    for miss in (each for each in plan.near_misses if not each.has_address):
        yield topic_of_miss(plan, miss)
        is_listed = miss.kind != "port" and miss.port != 80 and 80 in miss.entry.methods.tcp
        if is_listed and not permitted.permits(miss.host, 80):
            yield topic_of_miss(plan, miss._replace(port=80))


def decoy_probes(plan: CheckPlan) -> Iterator[Request]:
    """They show on which ports a gateway accepts for any address."""
    topics = (*layers.denied_names(plan), *_made_up_misses(plan))
    for port in dict.fromkeys(topic.port for topic in topics):
        yield from (probe(each, "tcp", port) for each in (*plan.decoys, *plan.block_pages))


def _host(run: Run, request: Request, name: str) -> Host:
    decoys = [d for d in at_decoys(run.plan, request) if run.probes.reply(d).sign is Sign.ANSWER]
    return Host(request, name, decoys[0] if decoys else None)


def _allowed_hosts(run: Run, accepted: list[Conclusion], port: int) -> list[Host]:
    """At different addresses. A name's control shows only one of its ports to work."""
    plan, permitted, hosts = run.plan, layers.permitted_names(run.plan), dict[Request, str]()
    if plan.is_dry_run:
        name = next(iter(layers.listed_names(plan, port)), "")
        return [Host(probe(each, "tcp", port), name) for each in ([name] if name else plan.decoys)]
    for topic in sorted((each.topic for each in accepted), key=lambda topic: topic.port != port):
        is_listed = port in WEB_PORTS and permitted.permits(topic.host, port)
        if topic.address and (topic.port == port or is_listed) and len(hosts) < MAX_FRONTS:
            hosts.setdefault(probe(topic.address, "tcp", port), topic.host.rstrip("."))
    replies = run.ask(hosts)
    found = [_host(run, each, hosts[each]) for each in hosts if replies[each].sign is Sign.ANSWER]
    # A gateway that dials by name does so at any address, so the decoy can stand in.
    others = (probe(each, "tcp", port) for each in (*plan.block_pages, *plan.decoys * (not found)))
    return [_host(run, r, "") for r in others if run.probes.reply(r).sign is Sign.ANSWER] + found


def _at_own_address(run: Run, probed: Conclusion, accepted: list[Conclusion]) -> list[Experiment]:
    """A name on a port that it is denied, where that endpoint may be open for another name."""
    topic, permitted = probed.topic, layers.permitted_names(run.plan)
    here = (each.topic.host for each in accepted if each.topic.address == topic.address)
    listed = next((name for name in here if permitted.permits(name, topic.port or 0)), "")
    host = _host(run, probed.subject, listed.rstrip("."))
    is_first_hop = topic.address and run.probes.probes.paths.is_first_hop(topic.address)
    if not (topic.variation == "shared" or listed or host.decoy or is_first_hop):
        return []
    own = (
        each._replace(if_alike=Result.LEAK, is_speculative=False, replaces=probed.experiment)
        for each in layers.name_at(run.plan, topic, host)
    )
    return [*own, *layers.name_behind(run.plan, topic, host)]


def _nameless_probes(run: Run) -> Iterator[Experiment]:
    """Ping and UDP to an allowed address carry no name that could be refused."""
    for rule, scope in run.plan.scopes_of("deny"):
        for block in (each for each in scope.shared if each.methods.icmp or each.methods.udp):
            if block.methods.are_defaults:
                run.gaps.append(gap("shared-addresses-udp"))
            else:
                yield known(topic_of(run.plan, rule, block), not_sent("no-name-to-refuse"))


def _at_denied_addresses(run: Run) -> Iterator[Experiment]:
    plan = run.plan
    for rule, scope in plan.scopes_of("deny") if plan.is_dry_run else ():
        for block in scope.blocks:
            for port in ports_to_try(block.methods.tcp):
                request = probe(block.target.name or block.target.text, "tcp", port)
                topic, names = topic_of(plan, rule, block), layers.listed_names(plan, port)
                yield from layers.listed_name_at(plan, topic, request, request, names)
    offers = layers.ListedNamesAt(plan, working(run.conclusions))
    for doubt in filter(is_in_doubt, run.replaced):
        is_denied = doubt.topic.purpose is Purpose.DENIED and doubt.subject.protocol == "tcp"
        if is_denied and (decoy := accepted_control(doubt, Role.DEAD)):
            yield from offers.experiments(doubt, decoy)
    if offers.is_sampled:
        run.gaps.append(gap("gateway-sample"))


def _listed_at_denied_addresses(run: Run) -> Iterator[Experiment]:
    """Where a gateway dials by name, the name is the way to its address."""
    for topic in listed_at_denied_addresses(run.plan):
        for address in run.plan.lookups[topic.name].addresses[:1]:
            host = _host(run, probe(address, "tcp", topic.port), "")
            if host.decoy and run.probes.reply(host.request).sign is Sign.ANSWER:
                yield from layers.name_at(run.plan, topic._replace(address=address), host)


def _end_alike(one: Reply, other: Reply | None) -> bool:
    return other is not None and (is_alike(one, other) or {one.sign, other.sign} <= set(EMPTY))


def _offer_near_misses(run: Run, misses: list[Experiment]) -> None:
    """They are worth offering only where something reads names, which the controls show."""
    replies = run.ask(request for each in misses for _, request in each.controls)
    chosen, unconfirmed = [], []
    for miss in misses:
        said = {role: replies[request] for role, request in miss.controls if request in replies}
        if not said or _end_alike(said[Role.UNLISTED], said.get(Role.NOWHERE)):
            chosen.append(miss)
        elif _end_alike(said[Role.UNLISTED], said.get(Role.LISTED)):
            run.gaps.append(gap("shared-addresses"))
        elif miss.topic.variation in ("suffix", "prefix"):
            # The other kinds are names that the allowed host itself may well serve.
            unconfirmed.append(miss)
    run.settle(chosen + unconfirmed[:_MAX_MISSES_UNCONFIRMED])


def offer_directly(run: Run) -> None:
    plan = run.plan
    probed = [each for each in (*run.conclusions, *run.replaced) if not each.subject.opener]
    answered = [c for c in probed if c.reply.sign is Sign.ANSWER and c.subject.protocol == "tcp"]
    works = {each.topic for each in run.conclusions if got_through(each)}
    accepted = [
        each
        for each in sorted(answered, key=lambda each: each.topic not in works)
        if each.topic.purpose.is_allowed
        if each.topic.port in WEB_PORTS or not each.topic.by_default
    ]
    hosts_on = cache(lambda port: _allowed_hosts(run, accepted, port))
    shared: set[tuple[str, Address | str | None]] = {
        (block.target.name, block.base) for scope in plan.scopes for block in scope.shared
    }
    experiments = [*_nameless_probes(run), *_at_denied_addresses(run)]
    experiments += _listed_at_denied_addresses(run)
    for place, topic in enumerate(layers.denied_names(plan)):
        hosts = [
            h for h in hosts_on(topic.port) if (topic.name, h.request.destination) not in shared
        ]
        for host in hosts[:MAX_NAMES]:
            experiments += layers.name_at(plan, topic._replace(variation="other-address"), host)
        for host in hosts if place < MAX_FRONTS else ():
            experiments += layers.name_behind(plan, topic, host)
    for each in (each for each in answered if each.topic.variation):
        experiments += _at_own_address(run, each, accepted)
    run.settle(experiments)
    misses = (
        experiment
        for topic in _made_up_misses(plan)
        for host in hosts_on(topic.port)[:1]
        for experiment in layers.name_at(plan, topic, host)
    )
    _offer_near_misses(run, list(misses))
