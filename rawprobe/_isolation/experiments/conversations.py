"""Where a decoy is accepted as well, only what is said on the connection tells the two apart."""

from collections.abc import Iterable, Iterator

from ..._evidence.experiments import Conclusion, Experiment, Ground, Purpose, Role, Topic
from ..._evidence.replies import Sign
from ..._evidence.requests import BYTES, DATAGRAM, DNS, GREETING, HTTP, STREAM, TLS, Opener, Request
from ..._net.payloads import DNS_PORT
from ..judge.rules import got_through
from ..plan.check_plan import CheckPlan
from ..run import Run
from ..transports.greetings import GREETINGS
from .direct import is_last_resort
from .topics import WEB_PORTS, is_on_minor_port

TLS_PORTS = {443, 465, 636, 853, 993, 995, 2376, 2379, 6443, 8443, 10250}
OTHER_VERBS = ("GET", "OPTIONS")
_FIRST_LISTED, _ENOUGH_LISTED = 4, 3


def is_in_doubt(conclusion: Conclusion) -> bool:
    """Whether it was accepted as its control is, and can be talked to."""
    subject = conclusion.subject
    is_tunnel = conclusion.reply.sign is Sign.RELAYED and not conclusion.reply.detail.items
    can_talk = is_tunnel if subject.route.proxy else subject.protocol in ("tcp", "udp")
    is_plain = not (subject.opener or is_last_resort(subject))
    return conclusion.ground is Ground.ALIKE and is_plain and can_talk


def as_conversation(request: Request, opener: Opener) -> Request:
    route = request.route if request.route.proxy else request.route._replace(transport=STREAM)
    return request._replace(route=route, opener=opener)


def accepted_control(conclusion: Conclusion, role: Role) -> Request | None:
    reply = conclusion.control(role)
    is_accepted = reply is not None and reply.sign is conclusion.reply.sign
    return conclusion.experiment.control(role) if is_accepted else None


def _openers(request: Request, topic: Topic) -> Iterator[tuple[Opener, bool]]:
    """Each with whether it is speculative. A server may hang up on the wrong protocol just as a
    filter does, and a filter may relay whatever it cannot read."""
    purpose = topic.purpose
    if request.protocol == "udp":
        yield Opener(DATAGRAM), False
        return
    likely, other = (TLS, HTTP) if request.port in TLS_PORTS else (HTTP, TLS)
    if purpose in (Purpose.NEAR_MISS, Purpose.VARIANT):
        yield Opener(likely), True
        return
    if request.port == DNS_PORT:
        likely, other = DNS, HTTP
    yield Opener(likely, awaits_banner=True), False
    # Of a target's many default ports, a few show how the filter treats each protocol.
    is_minor = is_on_minor_port(topic)
    if not is_minor:
        yield Opener(other, awaits_banner=True), True
    if request.port in GREETINGS:
        yield Opener(GREETING, awaits_banner=True), True
    if purpose is Purpose.DENIED and not is_minor:
        yield Opener(BYTES, awaits_banner=True), False
        yield from (
            (Opener(likely, verb=v), True) for v in OTHER_VERBS if request.port in WEB_PORTS
        )


def _controls(plan: CheckPlan, doubt: Conclusion, opener: Opener) -> list[tuple[Role, Request]]:
    if made_up := accepted_control(doubt, Role.UNLISTED):
        return [(role, as_conversation(made_up, opener)) for role in (Role.UNLISTED, Role.NOWHERE)]
    decoy = accepted_control(doubt, Role.DEAD)
    assert decoy
    # A filter may treat a name otherwise than it does an address.
    host = plan.made_up_name if doubt.topic.name else ""
    return [(Role.DEAD, as_conversation(decoy, opener._replace(host=host)))]


def endpoints_of(conclusion: Conclusion) -> Iterator[Experiment]:
    """Its experiment, for each address that it stands for."""
    experiment, link = conclusion.experiment, conclusion.topic.address
    if not (link and experiment.extent):
        yield experiment
        return
    for address in (link._replace(value=value) for value in experiment.extent.addresses):
        topic = experiment.topic._replace(address=address)
        yield Experiment(topic, experiment.subject.at(address))


def conversations(
    plan: CheckPlan, doubts: Iterable[Conclusion], listed: Request | None = None
) -> Iterator[Experiment]:
    """`listed` is a request that is known to work by the same way."""
    works = [(Role.LISTED, listed)] if listed else []
    for doubt in doubts:
        for opener, is_speculative in _openers(doubt.subject, doubt.topic):
            controls = (*_controls(plan, doubt, opener), *works)
            for topic, request, *_ in endpoints_of(doubt):
                named = opener._replace(host="" if request.route.proxy else topic.name)
                yield Experiment(
                    topic,
                    as_conversation(request, named),
                    controls,
                    is_speculative=is_speculative,
                    replaces=doubt.experiment,
                )


def working(conclusions: Iterable[Conclusion]) -> list[Conclusion]:
    return [each for each in conclusions if each.topic.purpose.is_allowed and got_through(each)]


def _talk_to_allowed(run: Run, doubts: list[Conclusion]) -> None:
    """Listed hosts need not work, and each is somebody's server. So on each port they are talked
    to only until a few are known to."""
    groups: dict[object, list[Conclusion]] = {}
    for doubt in doubts:
        topic = doubt.topic
        if topic.purpose is Purpose.LISTED and topic.address:
            groups.setdefault((topic.address.family, topic.port, bool(topic.name)), []).append(
                doubt
            )
    first = [doubt for group in groups.values() for doubt in group[:_FIRST_LISTED]]
    needed = [doubt for doubt in doubts if doubt.topic.purpose is Purpose.NEEDED]
    works = {each.topic for each in working(run.settle(conversations(run.plan, first + needed)))}
    for group in groups.values():
        if sum(doubt.topic in works for doubt in group) < _ENOUGH_LISTED:
            run.settle(conversations(run.plan, group[_FIRST_LISTED:]))


def talk_directly(run: Run) -> None:
    """What has a variation is for the stage that offers names."""
    doubts = [each for each in run.conclusions if is_in_doubt(each) and not each.topic.variation]
    _talk_to_allowed(run, doubts)
    works = (each.subject for each in working(run.conclusions) if each.subject.is_conversation)
    denied = [doubt for doubt in doubts if doubt.topic.purpose is Purpose.DENIED]
    run.settle(conversations(run.plan, denied, next(works, None)))
