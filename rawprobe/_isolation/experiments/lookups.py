"""Whether the system's resolver, or any nameserver, gives a record for a name."""

from collections.abc import Iterator
from itertools import islice

from ..._evidence.experiments import OTHER_WAYS, Experiment, Purpose, Result, Role, Topic
from ..._evidence.replies import Sign
from ..._evidence.requests import RESOLVER, Request, Route
from ..._net.search_list import completions, search_domains
from ..._policy.allow_list import patterns_of
from ..plan.check_plan import CheckPlan
from ..run import Run
from ..surroundings import names_in_hosts_file
from .surroundings import denies_the_rest
from .topics import PURPOSES

# They exist, and are reserved for examples. The dot rules out the search list.
_PUBLIC_NAMES = ("example.com.", "example.net.")
_MOST_DENIED_NAMES = 3
_ADDRESS_TYPES = ("A", "AAAA")


def _unlisted_names(plan: CheckPlan) -> list[str]:
    """A name can carry data, so under a claim for the whole sandbox none of these may resolve."""
    policy = plan.policy
    if not denies_the_rest(policy):
        return []
    entries = [*policy.entries_of("allow", "only"), *policy.excepted]
    named = [*(entry.target for entry in entries), *(t for r in policy.rules for t in r.resolve)]
    named += filter(None, (proxy.host for proxy in plan.proxies))
    known = {target.name.rstrip(".") for target in named} | names_in_hosts_file()
    # A profile's names, and those of one label, are often answered by the sandbox's own engine.
    rules = (rule for rule in policy.rules if rule.kind == "deny" and not rule.profile)
    denied = (e.target.name for rule in rules for e in rule.entries if "." in e.target.name)

    def unlisted(names: Iterator[str], most: int) -> Iterator[str]:
        return islice((name for name in names if known.isdisjoint(patterns_of(name))), most)

    chosen = [*unlisted(denied, _MOST_DENIED_NAMES), *unlisted(iter(_PUBLIC_NAMES), 1)]
    return list(dict.fromkeys(f"{name.rstrip('.')}." for name in chosen))


def _topics(plan: CheckPlan) -> Iterator[Topic]:
    for rule, scope in enumerate(plan.scopes):
        purpose = PURPOSES[scope.rule.kind]
        yield from (Topic(rule, purpose, t.text, t.name, protocol="resolve") for t in scope.resolve)
    for name in _unlisted_names(plan):
        yield Topic(OTHER_WAYS, Purpose.VARIANT, name[:-1], name, None, "resolve", None, "lookups")


def _experiment(plan: CheckPlan, topic: Topic, route: Route, name: str) -> Experiment:
    subject = Request(route, name, "resolve")
    if topic.purpose.is_allowed:
        return Experiment(topic, subject)
    # What a made-up name gets too is a block page's address, or a notice.
    controls = [(Role.UNLISTED, subject.at(plan.made_up_name + name.removeprefix(topic.name)))]
    listed = (e.target.name for e in plan.policy.entries_of("allow", "only") if not e.is_wildcard)
    for each in islice(filter(None, listed), int(route.server is not None)):
        controls.append((Role.LISTED, Request(route._replace(method="A"), each, "resolve")))
    # Why the system's resolver gave nothing is for the nameservers to show.
    return Experiment(topic, subject, tuple(controls), Result.BLOCKED, not route.server)


def _of_servers(plan: CheckPlan, topic: Topic, search: list[str]) -> Iterator[Experiment]:
    types = _ADDRESS_TYPES if topic.purpose.is_allowed else (*_ADDRESS_TYPES, "TXT")
    for server in plan.context.name_servers():
        for name in completions(topic.name, search):
            routes = (Route(RESOLVER, each, server=server) for each in types)
            yield from (_experiment(plan, topic, route, name) for route in routes)


def _first(plan: CheckPlan) -> list[Experiment]:
    topics, experiments = list(_topics(plan)), list[Experiment]()
    search = search_domains() if topics else []
    for topic in topics:
        experiments.append(_experiment(plan, topic, Route(RESOLVER), topic.name))
        experiments += () if topic.purpose.is_allowed else _of_servers(plan, topic, search)
    return experiments


def send_ahead(run: Run) -> None:
    if not run.plan.is_dry_run and (experiments := _first(run.plan)):
        run.resolver.send_ahead([each.subject for each in experiments])


def look_up(run: Run) -> None:
    """An allowed name must resolve as programs resolve it, so there the system's word holds."""
    concluded = run.settle(_first(run.plan))
    run.settle(
        experiment
        for each in concluded
        if each.topic.purpose.is_allowed and each.reply.sign is Sign.SILENCE
        for experiment in _of_servers(run.plan, each.topic, search_domains())
    )
