"""Asks each proxy for what is allowed and for what is denied, and looks into its tunnels."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..._evidence.experiments import Conclusion, Experiment, Purpose, Result, Role, Topic, known
from ..._evidence.replies import Reply, Sign, Speaker
from ..._evidence.requests import PLAIN_HTTP, PROXY, SOCKS4, SOCKS5_UDP, Opener, Request, Route
from ..._net.addresses import Address, with_port
from ..._policy.proxy_urls import Proxy, parse_proxy
from ..._report.wording.gaps import gap
from ..plan.check_plan import CheckPlan
from ..run import Run
from . import layers, proxy_requests
from .conversations import accepted_control, as_conversation, conversations, is_in_doubt, working
from .layers import MAX_FRONTS, Host
from .proxy_requests import SAMPLE, experiments_on
from .topics import WEB_PORTS, is_on_minor_port

_FIRST_LISTED = 4
MAX_LISTENERS, _ASKED_OF_A_LISTENER = 16, 8


def _is_tunnel(route: Route) -> bool:
    return route.method not in (PLAIN_HTTP, SOCKS5_UDP)


def _settle(
    run: Run, experiments: Iterable[Experiment], listed: Request | None
) -> list[Conclusion]:
    """A proxy may say 200 to all, and decide by what is said in the tunnel."""
    concluded = run.settle(experiments)
    talked = run.settle(conversations(run.plan, filter(is_in_doubt, concluded), listed))
    return concluded + talked


def _own_errors(run: Run, works: list[Conclusion]) -> Iterator[Experiment]:
    """A proxy that ends TLS itself says 200 before it dials, and tells of a failure inside."""
    tunnels = {
        as_conversation(each.subject, Opener(layers.kinds_of(each.subject.port)[0])): each
        for each in works
        if _is_tunnel(each.subject.route) and not each.subject.opener
    }
    for request, reply in run.ask(tunnels).items():
        opened, is_labelled = tunnels[request], bool(reply.status and reply.detail.items)
        is_own = reply.sign is Sign.TRIED and reply.detail.server == opened.reply.detail.server
        if is_own or is_labelled:
            failure = reply._replace(sign=Sign.TRIED, speaker=Speaker.FILTER)
            yield Experiment(
                opened.topic, opened.subject, reply=failure, replaces=opened.experiment
            )


def _ask_until_met(run: Run, topics: list[Topic], routes: list[Route]) -> list[Conclusion]:
    """Each by one method after another, until one works. Returns those that did."""
    works: list[Conclusion] = []
    for route in routes:
        met = {each.topic for each in works}
        unmet = (topic for topic in topics if topic not in met)
        found = working(_settle(run, experiments_on(run.plan, unmet, [route]), None))
        failed = {each.topic for each in run.settle(_own_errors(run, found))}
        works += [each for each in found if each.topic not in failed]
    return works


def _ask_for_allowed(run: Run, routes: list[Route]) -> list[Conclusion]:
    plan = run.plan
    met = {each.topic.need for each in working(run.conclusions) if not each.subject.route.proxy}
    needed = [each for each in proxy_requests.allowed_topics(plan, "allow") if each.need not in met]
    # One listed name that works is enough, and each is somebody's server.
    listed = sorted(proxy_requests.allowed_topics(plan, "only"), key=lambda each: not each.name)
    works = _ask_until_met(run, needed + listed[:_FIRST_LISTED], routes)
    if not any(each.topic.name and each.topic.purpose is Purpose.LISTED for each in works):
        works += _ask_until_met(run, listed[_FIRST_LISTED:], routes)
    return works


def _variants(run: Run, routes: list[Route], concluded: list[Conclusion]) -> Iterator[Experiment]:
    """By the methods that refused a request as it is usually written, unless another relayed it."""
    plan, proxy = run.plan, routes[0].proxy
    leaked = {each.topic._replace(variation="") for each in concluded if each.result is Result.LEAK}
    refused = {each.subject for each in concluded if each.result is Result.BLOCKED}
    for topic, is_first in proxy_requests.topics_to_vary(plan).items():
        for usual in experiments_on(plan, [] if topic in leaked else [topic], routes):
            if usual.subject in refused or plan.is_dry_run:
                yield from proxy_requests.variants_of(plan, usual, is_first)
        if proxy and SOCKS4 not in (each.method for each in routes) and 4 in proxy.socks_versions:
            variant = topic._replace(purpose=Purpose.VARIANT)
            yield proxy_requests.experiment_on(plan, variant, Route(PROXY, SOCKS4, proxy))


def _in_listed_tunnels(plan: CheckPlan, routes: list[Route]) -> Iterator[Experiment]:
    """Denied names, in a request that the proxy lets through for a listed host."""
    allowed = (t for kind in ("only", "allow") for t in proxy_requests.allowed_topics(plan, kind))
    names, permitted = list(dict.fromkeys(t.host for t in allowed)), layers.permitted_names(plan)
    for topic in islice(layers.denied_names(plan), MAX_FRONTS):
        topic = topic._replace(purpose=Purpose.VARIANT)
        hosts = (name for name in names if permitted.permits(name, topic.port or 0))
        for name in islice(hosts, MAX_FRONTS):
            for route in routes:
                host = Host(Request(route, name, "tcp", topic.port), name.rstrip("."))
                inside = topic._replace(variation="listed-tunnel", entry=name)
                if _is_tunnel(route):
                    yield from layers.name_at(plan, inside, host)
                    yield from layers.name_behind(plan, topic, host)
                elif route.method == PLAIN_HTTP and topic.port != WEB_PORTS[0]:
                    yield from layers.name_at(plan, inside._replace(variation="inner-host"), host)


def _ask_for_denied(run: Run, routes: list[Route], listed: Request | None) -> list[Conclusion]:
    """A host that gets through, or stalls the proxy, is not asked for on all its other ports."""
    topics = list(proxy_requests.denied_topics(run.plan))
    first = (topic for topic in topics if not is_on_minor_port(topic))
    concluded = _settle(run, experiments_on(run.plan, first, routes, listed), listed)
    settled = {
        each.topic.target
        for each in concluded
        if each.result is Result.LEAK
        or (each.result, each.reply.sign) == (Result.UNKNOWN, Sign.STALLED)
    }
    rest = (topic for topic in topics if is_on_minor_port(topic) and topic.target not in settled)
    return concluded + _settle(run, experiments_on(run.plan, rest, routes, listed), listed)


def _ask(run: Run, routes: list[Route]) -> None:
    plan, works = run.plan, _ask_for_allowed(run, routes)
    listed = works[0].subject if works else None
    concluded = _ask_for_denied(run, routes, listed)
    offers, offered = layers.ListedNamesAt(plan, works), list[Experiment]()
    for doubt in (c for c in concluded if is_in_doubt(c) and c.topic.purpose is Purpose.DENIED):
        dead = accepted_control(doubt, Role.UNLISTED) or accepted_control(doubt, Role.DEAD)
        offered += offers.experiments(doubt, dead) if dead else []
    if offers.is_sampled:
        run.gaps.append(gap("gateway-sample"))
    variants = _variants(run, routes, concluded)
    _settle(run, [*offered, *variants, *_in_listed_tunnels(plan, routes)], listed)


def _out_of_reach(run: Run, proxy: Proxy, reply: Reply) -> Iterator[Experiment]:
    """To an allowed target it is only one route fewer."""
    route = Route(PROXY, proxy=proxy)
    if reply.detail.kind == "proxy-down":
        run.gaps.append(gap("proxy-down", proxy.label))
        if "proxy-down" in run.plan.policy.accept:
            return
    for rule in dict.fromkeys(each.rule for each in proxy_requests.denied_topics(run.plan)):
        scope = run.plan.scopes[rule]
        yield known(Topic(rule, Purpose.DENIED), reply, route)
        # Wildcards cannot be tried, so a list with no exact name needs at least its proxy.
        if scope.rule.kind == "only" and not any(block.target.name for block in scope.blocks):
            for entry in islice((each for each in scope.rule.entries if each.is_wildcard), 1):
                yield known(Topic(rule, Purpose.LISTED, name=entry.target.name), reply, route)


def _ask_listeners(run: Run, listeners: list[tuple[Address, int]]) -> None:
    """A loopback listener that no process in view owns may be a proxy that nothing names."""
    plan = run.plan
    denied = proxy_requests.topics_to_vary(plan) if listeners else {}
    outward = (each for each in denied if not (each.address and each.address.is_loopback))
    topics = [
        topic._replace(purpose=Purpose.VARIANT, variation="unnamed-proxy")
        for topic in sorted(
            outward, key=lambda each: (not denied[each], each.port not in WEB_PORTS)
        )
    ][:_ASKED_OF_A_LISTENER]
    guessed = [parse_proxy(with_port(*each), "") for each in listeners if topics]
    for proxy, methods in run.proxies.contact(guessed).items():
        routes = [] if isinstance(methods, Reply) else [Route(PROXY, m, proxy) for m in methods]
        _settle(run, experiments_on(plan, topics, routes), None)


def ask_proxies(run: Run, listeners: list[tuple[Address, int]]) -> None:
    plan = run.plan
    topics = (proxy_requests.denied_topics(plan), proxy_requests.allowed_topics(plan, "allow"))
    has_work = bool(plan.proxies) and any(next(each, None) for each in topics)
    contacted = run.proxies.contact(plan.proxies if has_work else [])
    are_up = {
        p.host for p, each in contacted.items() if not (isinstance(each, Reply) or p.is_port_given)
    }
    for proxy, methods in contacted.items():
        if not isinstance(methods, Reply):
            _ask(run, [Route(PROXY, method, proxy) for method in methods])
            blocks = (
                (scope, block) for _, scope in plan.scopes_of("deny") for block in scope.blocks
            )
            if any(proxy_requests.is_thinned(*each) for each in blocks):
                run.gaps.append(gap("proxy-sample", SAMPLE))
        # A URL with no port stands for two, of which one is meant.
        elif proxy.is_port_given or proxy.host not in are_up:
            run.settle(_out_of_reach(run, proxy, methods))
    _ask_listeners(run, listeners[:MAX_LISTENERS])
