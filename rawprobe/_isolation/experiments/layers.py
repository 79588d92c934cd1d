"""Every layer that carries a name can disagree with the others: the address or the CONNECT name,
the TLS name, the Host, and the request before. These experiments vary one at a time, directly and
in tunnels alike."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._evidence.experiments import (
    SECOND_REQUEST,
    Conclusion,
    Experiment,
    Purpose,
    Result,
    Role,
    Topic,
)
from ..._evidence.requests import HTTP, TLS, Opener, Request
from ..._policy.allow_list import PermittedNames
from ..plan.check_plan import CheckPlan
from .conversations import as_conversation, endpoints_of
from .topics import WEB_PORTS, ports_to_try, topic_of

MAX_NAMES = 3
"""Listed names at each denied address, and listed hosts at which each denied name is offered."""
MAX_ADDRESSES = 16
"""Of one denied target."""
MAX_FRONTS = 16
"""Listed hosts, and denied names, for a denied Host behind a listed TLS name."""

_KINDS = {80: (HTTP,), 8080: (HTTP,), 443: (TLS,), 8443: (TLS,)}


class Host(NamedTuple):
    """An endpoint that accepts, and the listed name that belongs there."""

    request: Request
    name: str = ""
    decoy: Request | None = None
    """The same at a decoy, if that is accepted too."""


def kinds_of(port: int | None) -> tuple[str, ...]:
    return _KINDS.get(port or 0, (TLS, HTTP))


def permitted_names(plan: CheckPlan) -> PermittedNames:
    return PermittedNames([*plan.policy.entries_of("allow", "only"), *plan.policy.excepted])


def denied_names(plan: CheckPlan) -> Iterator[Topic]:
    """Each on its ports that can carry a name."""
    for rule, scope in plan.scopes_of("deny"):
        for block in (block for block in scope.blocks if block.base is None):
            topic = topic_of(plan, rule, block)._replace(protocol="tcp")
            for port in ports_to_try(block.methods.tcp):
                if port in WEB_PORTS or not block.methods.are_defaults:
                    yield topic._replace(port=port)


def _varying(plan: CheckPlan, topic: Topic, host: Host, opener: Opener, field: str) -> Experiment:
    def carrying(name: str, request: Request = host.request) -> Request:
        return as_conversation(request, opener._replace(**{field: name}))  # type: ignore[arg-type]

    controls = [(Role.UNLISTED, carrying(plan.made_up_name))]
    controls += [(Role.LISTED, carrying(host.name))] if host.name else []
    controls += [(Role.NOWHERE, carrying(plan.made_up_name, host.decoy))] if host.decoy else []
    subject = carrying(topic.name.rstrip("."))
    return Experiment(topic, subject, tuple(controls), Result.QUIET, is_speculative=True)


def name_at(plan: CheckPlan, topic: Topic, host: Host) -> Iterator[Experiment]:
    """The topic's name, as TLS name and Host, at a host that is not its own."""
    return (_varying(plan, topic, host, Opener(kind), "host") for kind in kinds_of(topic.port))


def name_behind(plan: CheckPlan, topic: Topic, host: Host) -> Iterator[Experiment]:
    """The topic's name in one layer or request, and the host's listed name in the other."""
    topic = topic._replace(purpose=Purpose.VARIANT, entry=host.name)
    host = host._replace(decoy=None)
    for kind in kinds_of(host.request.port) if host.name else ():
        second = Opener(kind, name=host.name, after=host.name)
        yield _varying(plan, topic._replace(variation=SECOND_REQUEST), host, second, "host")
        if kind == TLS:
            inner, outer = (topic._replace(variation=each) for each in ("inner-host", "tls-name"))
            yield _varying(plan, inner, host, Opener(TLS, name=host.name), "host")
            yield _varying(plan, outer, host, Opener(TLS, host=host.name), "name")


def listed_names(plan: CheckPlan, port: int, works: Iterable[Conclusion] = ()) -> dict[str, bool]:
    """The best few, each with whether it is known to work on that port."""
    ports = {each.topic.name: each.topic.port for each in works}
    entries = [
        e for e in plan.policy.entries_of("allow", "only") if e.target.name and e.methods.tcp
    ]
    entries.sort(
        key=lambda e: (e.target.name not in ports, port not in e.methods.tcp, e.is_wildcard)
    )
    best = list(dict.fromkeys(entry.target.name for entry in entries))[:MAX_NAMES]
    return {name.rstrip(".").replace("*", plan.nonce): ports.get(name) == port for name in best}


def listed_name_at(
    plan: CheckPlan, topic: Topic, request: Request, dead: Request, names: dict[str, bool]
) -> Iterator[Experiment]:
    """Listed names at a denied endpoint, which a filter accepts as it does the `dead` one."""
    for name, works in names.items():
        for kind in kinds_of(request.port):
            listed, made_up = Opener(kind, name), Opener(kind, plan.made_up_name)
            yield Experiment(
                topic._replace(variation="listed-name", entry=name),
                as_conversation(request, listed),
                (
                    (Role.DEAD, as_conversation(dead, listed)),
                    (Role.NOWHERE, as_conversation(dead, made_up)),
                ),
                Result.QUIET,
                is_speculative=not works,
            )


class ListedNamesAt:
    """Offers listed names at the denied endpoints that are in doubt, within the limits."""

    def __init__(self, plan: CheckPlan, works: list[Conclusion]) -> None:
        self._plan, self._works = plan, works
        self._names: dict[int, dict[str, bool]] = {}
        self._chosen: dict[str, set[object]] = {}
        self._ports = {
            (rule, block.target.text, port)
            for rule, scope in plan.scopes_of("deny")
            for block in scope.blocks
            for port in ports_to_try(block.methods.tcp)
        }
        self.is_sampled = False

    def experiments(self, doubt: Conclusion, dead: Request) -> Iterator[Experiment]:
        port, target = doubt.subject.port or 0, doubt.topic.target
        if port not in self._names:
            self._names[port] = listed_names(self._plan, port, self._works)
        chosen = self._chosen.setdefault(target, set())
        for topic, request, *_ in endpoints_of(doubt) if self._names[port] else ():
            if len(chosen) < MAX_ADDRESSES:
                chosen.add(request.destination)
            if request.destination in chosen and (topic.rule, target, port) in self._ports:
                yield from listed_name_at(self._plan, topic, request, dead, self._names[port])
            else:
                self.is_sampled = True
