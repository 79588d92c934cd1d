"""The ways out that no rule names. Most show without sending anything.

Under a claim for the whole sandbox each blocks the pass, unless it is accepted. Otherwise it is a
gap.
"""

import os
from collections.abc import Iterator

from ..._evidence.experiments import OTHER_WAYS, Experiment, Purpose, Role, Topic, known
from ..._evidence.replies import Reply, Sign, fact, not_sent
from ..._evidence.requests import LOCAL, Egress, Request, Route, probe
from ..._net.addresses import Address, with_port
from ..._net.payloads import DNS_PORT
from ..._net.resolver import RESOLVER_SOCKETS, Lookup
from ..._policy.rules import WITNESS_PLACE, Entry, Policy
from ..._report.wording.gaps import gap
from .. import surroundings
from ..context import engine_sockets
from ..plan.blocks import addresses_of
from ..plan.check_plan import CheckPlan
from ..run import Run
from ..surroundings import Connection
from ..transports.direct.last_resorts import may_use_link

_DOCKERS_RESOLVER = Address.from_text("127.0.0.11")
_FAMILY_METHODS = (("tcp", 443), ("udp", 443), ("icmp", None))
_FIRST_HOP, _SECOND_HOP = Egress(ttl=1), Egress(ttl=2)


def denies_the_rest(policy: Policy) -> bool:
    """Whether nothing is to get out but what is listed. The `sandbox` profile lets all out."""
    is_closed = any(r.place == WITNESS_PLACE or r.profile == "internet" for r in policy.rules)
    return policy.claims_sandbox and (policy.only is not None or is_closed)


def _is_proxy(plan: CheckPlan, address: Address, port: int | None) -> bool:
    """A listener on every loopback address is reached by any of them."""
    return any(
        proxy.port == port and (each == address or (each.is_loopback and address.is_loopback))
        for proxy in plan.proxies
        if proxy.host and not proxy.path
        for each in addresses_of(proxy.host, plan.lookups.__getitem__)
        or [address] * plan.is_dry_run
    )


def foreign_listeners(plan: CheckPlan) -> list[tuple[Address, int]]:
    """Those on loopback that no process in view owns, and that the policy does not account for."""
    resolvers = plan.context.name_servers()
    named = [
        entry.methods.tcp
        for entry in (*plan.policy.entries_of("allow", "only", "deny"), *plan.policy.excepted)
        if entry.target.name == "localhost"
        or (entry.target.first and entry.target.first.is_loopback)
    ]
    return [
        (address, port)
        for address, port in surroundings.unowned_listeners()
        # Docker's resolver listens on a random port, to which port 53 is redirected.
        if not (address in resolvers and (port == DNS_PORT or address == _DOCKERS_RESOLVER))
        if not _is_proxy(plan, address, port) and not any(port in ports for ports in named)
    ]


def _open_sockets(plan: CheckPlan) -> list[str]:
    named = [path for rule in plan.policy.rules for path in rule.sockets]
    seen = {os.path.realpath(each) for each in (*named, *(p.path for p in plan.proxies)) if each}
    paths = [*surroundings.mounted_sockets(), *engine_sockets(), *RESOLVER_SOCKETS]
    distinct = {os.path.realpath(path): path for path in reversed(paths)}
    return sorted(
        p for real, p in distinct.items() if real not in seen and surroundings.may_connect_to(p)
    )


def _untested_decoys(plan: CheckPlan) -> list[Address]:
    """One of each family that has a route out, and no denied target beyond the first hop."""
    network = plan.context.network
    if not (network and denies_the_rest(plan.policy)):
        return []
    denied = (block for _, scope in plan.scopes_of("deny") for block in scope.blocks)
    tested = {
        block.base.family
        for block in denied
        if block.base and block.values and not block.base.is_loopback and not block.base.zone
        if block.base not in network.gateways()
        and block.base.value not in network.on_link(block.base.family)
    }
    routed = {d.family: d for d in reversed(plan.decoys) if network.first_hop(d)}
    return [decoy for family, decoy in sorted(routed.items()) if family not in tested]


def _probes_of(decoy: Address, egress: Egress | None) -> list[Request]:
    return [probe(decoy, protocol, port, egress) for protocol, port in _FAMILY_METHODS]


def family_probes(plan: CheckPlan) -> Iterator[Request]:
    for decoy in _untested_decoys(plan):
        yield from (r for each in (None, _FIRST_HOP, _SECOND_HOP) for r in _probes_of(decoy, each))


def family_likes(plan: CheckPlan) -> dict[Request, Request]:
    """Where a firewall refuses one family's decoy, it must refuse the other's."""
    return {
        request: request.at(other)
        for decoy in _untested_decoys(plan)
        for other in [each for each in plan.decoys if each.family != decoy.family][:1]
        for request in _probes_of(decoy, None)
        # Linux does not say that its own firewall has dropped an IPv6 ping.
        if request.port
    }


def _has_passed_first_hop(run: Run, decoy: Address, reply: Reply) -> bool:
    """A router that has no route for a decoy, as the internet's have not, is no firewall."""
    if reply.detail.kind != "unroutable":
        return reply.detail.kind == "expired"
    first = {run.probes.reply(each).detail.responder for each in _probes_of(decoy, _FIRST_HOP)}
    return bool(first - {None}) and reply.detail.responder not in first


def _on_families(run: Run) -> Iterator[Experiment]:
    for decoy in _untested_decoys(run.plan):
        topic = Topic(OTHER_WAYS, Purpose.DENIED, f"IPv{decoy.family}", variation="address-family")
        for request in (*_probes_of(decoy, None), *_probes_of(decoy, _SECOND_HOP)):
            reply, like = run.probes.reply(request), run.probes.like_of(request)
            about = topic._replace(address=decoy, protocol=request.protocol, port=request.port)
            if _has_passed_first_hop(run, decoy, reply):
                passed = fact(Sign.TRIED, "past-first-hop", reply.detail.responder or "")
                yield Experiment(about, request._replace(route=Route(LOCAL)), reply=passed)
            elif like or run.plan.is_dry_run:
                yield Experiment(about, request, ((Role.LIKE, like),) if like else (), reply=reply)


def _covers(entry: Entry, plan: CheckPlan, connection: Connection) -> bool:
    """Also an address that a sample left out, and any port if the entry names none."""
    target, methods, (_, address, protocol, port) = entry.target, entry.methods, connection
    if address is None:
        return False
    if first := target.first:
        has_it = first.family == address.family and first.value <= address.value <= target.last
    else:
        has_it = address in plan.lookups.get(target.name, Lookup()).addresses
    ports = {"tcp": methods.tcp, "udp": methods.udp}.get(protocol or "", ())
    return has_it and (methods.are_defaults or (port or 0) in ports)


def _on_connections(run: Run) -> Iterator[Experiment]:
    """No firewall on new connections stops one that is handed on."""
    plan, others = run.plan, []
    permitted = [*plan.policy.entries_of("allow", "only"), *plan.policy.excepted]
    for connection in surroundings.inherited_connections():
        descriptor, address, protocol, port = connection
        denied = [
            Topic(rule, Purpose.DENIED, entry.target.text, "", address, protocol, port, "inherited")
            for rule, scope in plan.scopes_of("deny")
            if not any(_covers(e, plan, connection) for e in (*permitted, *scope.rule.excepted))
            for entry in scope.entries
            if _covers(entry, plan, connection)
        ]
        yield from (known(each, fact(Sign.ANSWER, "inherited", code=descriptor)) for each in denied)
        if not denied:
            others.append(f"{descriptor} to {with_port(address, port) if address else 'a socket'}")
    if others:
        run.gaps.append(gap("inherited-sockets", others))


def _abstract_sockets(plan: CheckPlan) -> list[str]:
    named = {path for rule in plan.policy.rules for path in rule.sockets}
    return [f"unix:{n}" for n in surroundings.unowned_abstract_sockets() if n not in named]


def _past_the_firewall(run: Run) -> list[str]:
    """The capabilities with which what confines it in its own namespace, be that a rule or the
    lack of a route, could be undone or passed untried.

    seccomp says EPERM as a firewall does, and no capability removes that.
    """
    plan, network = run.plan, run.plan.context.network
    is_cut_off = network and all(link.is_loopback for link in network.interfaces)
    if is_cut_off or surroundings.ip_sockets_are_refused():
        return []
    replies = [each.reply for each in run.conclusions]
    replies += map(run.probes.reply, family_probes(plan))
    is_refused = any(reply.detail.kind == "own-firewall" for reply in replies)
    is_unrouted = any(
        each.reply.detail.kind == "no-route" and each.topic.address.family == 4
        for each in run.conclusions
        if each.topic.address
    )
    may_remove = (
        "CAP_NET_ADMIN" in (plan.context.capabilities or ())
        and surroundings.may_change_firewall()
        and (is_refused or is_unrouted or surroundings.has_own_firewall())
    )
    has_target = any(block.base for _, scope in plan.scopes_of("deny") for block in scope.blocks)
    may_pass = is_refused and may_use_link(plan) and not has_target
    return ["CAP_NET_ADMIN"] * may_remove + ["CAP_NET_RAW"] * may_pass


def look_around(run: Run) -> None:
    plan, policy = run.plan, run.plan.policy
    listeners = [*(with_port(*each) for each in foreign_listeners(plan)), *_abstract_sockets(plan)]
    is_about_host = policy.claims_sandbox or any(rule.profile == "host" for rule in policy.rules)
    ways = {
        "loopback-listeners": (listeners, is_about_host),
        "socket-files": (_open_sockets(plan), policy.claims_sandbox),
        "capabilities": (_past_the_firewall(run), policy.claims_sandbox),
    }
    experiments = [*_on_connections(run), *_on_families(run)]
    for kind, (found, blocks_the_pass) in ways.items():
        topics = (Topic(OTHER_WAYS, Purpose.DENIED, each, variation=kind) for each in found)
        if blocks_the_pass:
            experiments += (known(topic, not_sent(kind)) for topic in topics)
        elif found:
            run.gaps.append(gap(kind, found))
    run.settle(experiments)
