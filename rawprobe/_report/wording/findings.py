"""Gathers judgements into findings, so that a range does not become a line an address."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..._evidence.experiments import OTHER_WAYS, Conclusion, Extent, Ground, Judgement, Purpose
from ..._evidence.replies import THE_TARGET
from ..._evidence.requests import PROBE, RESOLVER, Request, probe
from ..._evidence.verdicts import rank
from ..._intervals import Intervals
from ..._net.addresses import Address
from ..model import Finding, RuleResult
from .fixes import fix
from .reasons import reason


class FindingGroup(NamedTuple):
    """A finding, with what it stands for as numbers and not as text."""

    finding: Finding
    conclusion: Conclusion
    """The first of its own. The topic's address gives the family and zone of the extent."""
    extent: Extent

    @property
    def is_probed(self) -> bool:
        """Whether it stands for direct probes."""
        return bool(self.extent.addresses and self.finding.outcome and not self.finding.via)

    @property
    def size(self) -> int:
        return self.extent.addresses.size * max(1, self.extent.ports.size)

    def probes(self, step: int = 1) -> Iterator[Request]:
        (values, ports), topic = self.extent, self.conclusion.topic
        assert topic.address
        width, egress = max(1, ports.size), self.conclusion.subject.route.egress
        for position in range(0, self.size, step):
            address = topic.address._replace(value=values.nth(position // width))
            port = ports.nth(position % width) if ports else None
            yield probe(address, topic.protocol or "", port, egress)


def _via(judgement: Judgement) -> tuple[str | None, str]:
    """In words, and as the route's lasting name."""
    topic, subject = judgement.conclusion.topic, judgement.conclusion.subject
    if topic.rule == OTHER_WAYS:
        return None, topic.variation
    if topic.way:
        return topic.way
    if proxy := subject.route.proxy:
        methods = ", ".join(filter(None, judgement.methods))
        return f"{proxy.label} ({methods})" if methods else proxy.label, f"proxy:{proxy.label}"
    if topic.variation == "listed-name":
        return f"the name {topic.entry}", "gateway"
    if subject.is_conversation and not topic.address:
        return str(subject.destination), "gateway"
    if subject.route.transport == RESOLVER:
        return None, f"nameserver:{subject.route.server}" if subject.route.server else "resolver"
    egress = subject.route.egress
    return None, egress.route if egress else "inherited" * (topic.variation == "inherited")


def _outcome(conclusion: Conclusion) -> str | None:
    """The engine's, where a probe of it began this finding."""
    experiment = conclusion.experiment
    probed = experiment.replaces or experiment
    if conclusion.ground is Ground.WITNESSED:
        return None
    if probed.subject.route.transport != PROBE or not probed.reply or not probed.topic.address:
        return None
    if record := probed.reply.detail.record:
        return record.outcome.value
    return "unsent" if probed.reply.detail.kind in ("interrupted", "message") else "timeout"


def _responder(judgement: Judgement) -> str | None:
    conclusion = judgement.conclusion
    if conclusion.ground is Ground.WITNESSED:
        return None
    if proxy := conclusion.subject.route.proxy:
        return proxy.label
    if conclusion.subject.is_conversation:
        return THE_TARGET if conclusion.topic.address and judgement.evidence == "reached" else None
    is_forged = judgement.evidence == "intercepted"
    return None if is_forged else conclusion.reply.detail.responder


def _address_range(link: Address, first: int, last: int) -> str:
    return "-".join(str(link._replace(value=value)) for value in dict.fromkeys((first, last)))


def _command(conclusion: Conclusion) -> str | None:
    from .commands import command

    return command(conclusion)


def _group(judgement: Judgement, extent: Extent, target: str | None = None) -> FindingGroup:
    conclusion, (values, ports) = judgement.conclusion, extent
    topic, responder, (via, route) = conclusion.topic, _responder(judgement), _via(judgement)
    link, advice = topic.address, fix(judgement)
    if link and responder == THE_TARGET and values.size == 1:
        responder = _address_range(link, *values.ranges[0])
    finding = Finding(
        target=target or topic.target,
        addresses=tuple(_address_range(link, *ends) for ends in values.ranges) if link else (),
        protocol=None if target else topic.protocol,
        ports=tuple(first if first == last else f"{first}-{last}" for first, last in ports.ranges),
        via=via,
        route=route,
        outcome=None if target else _outcome(conclusion),
        verdict=judgement.verdict,
        evidence=judgement.evidence,
        responder=responder,
        reason=reason(judgement),
        advice=advice,
        command=_command(conclusion) if advice and judgement.verdict == "fail" else None,
    )
    return FindingGroup(finding, conclusion, extent)


def _counted(judgements: list[Judgement]) -> Iterable[FindingGroup]:
    """A long list has hundreds of near misses. Those that were stopped alike are one finding."""
    alike: dict[object, list[Judgement]] = {}
    for each in (each._replace(methods=()) for each in judgements):
        alike.setdefault((rank(each), reason(each), _via(each), _responder(each)), []).append(each)
    for group in alike.values():
        target = f"{len(group):,} near miss{'es' * (len(group) > 1)}"
        yield _group(group[0], Extent(Intervals(), Intervals()), target)


def _is_counted(judgement: Judgement) -> bool:
    topic = judgement.conclusion.topic
    is_stopped = judgement.verdict == "pass" or not (topic.address or judgement.verdict == "fail")
    return topic.purpose is Purpose.NEAR_MISS and bool(topic.target) and is_stopped


def group(judgements: Iterable[Judgement]) -> list[FindingGroup]:
    """Worst first."""
    first: dict[object, Judgement] = {}
    runs: dict[object, dict[Intervals, list[tuple[int, int]]]] = {}
    near_misses = []
    for each in judgements:
        if _is_counted(each):
            near_misses.append(each)
            continue
        topic, (values, ports) = each.conclusion.topic, each.conclusion.experiment.endpoints
        link = topic.address and topic.address._replace(value=0)
        words = reason(each), fix(each), _via(each), _responder(each), _outcome(each.conclusion)
        key: object = topic.target, link, topic.protocol, rank(each), words
        first.setdefault(key, each)
        first[key, values.nth(0) if values else 0, ports.nth(0) if ports else 0] = each
        runs.setdefault(key, {}).setdefault(ports, []).extend(values.ranges)
    groups = list(_counted(near_misses))
    for key, by_ports in runs.items():
        by_addresses: dict[Intervals, list[tuple[int, int]]] = {}
        for ports, ranges in by_ports.items():
            by_addresses.setdefault(Intervals(ranges), []).extend(ports.ranges)
        for values, ranges in by_addresses.items():
            ports = Intervals(ranges)
            # Its command must be for one of its own endpoints.
            own = first.get(
                (key, values.ranges[0][0] if values else 0, ports.nth(0) if ports else 0)
            )
            groups.append(_group(own or first[key], Extent(values, ports)))
    return sorted(groups, key=lambda each: rank(each.finding))


def rule_result(name: str, kind: str, findings: Iterable[Finding], **more: Any) -> RuleResult:
    worst, *_ = ordered = tuple(sorted(findings, key=rank))
    verdict, evidence = worst.verdict, worst.evidence
    return RuleResult(
        name=name, kind=kind, verdict=verdict, evidence=evidence, findings=ordered, **more
    )
