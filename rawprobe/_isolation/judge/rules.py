"""From conclusions to the verdicts of rules."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..._evidence.experiments import (
    OTHER_WAYS,
    SECOND_REQUEST,
    Conclusion,
    Ground,
    Judgement,
    Purpose,
    Result,
    Topic,
    known,
)
from ..._evidence.replies import Reply, Sign, Speaker, fact, not_sent
from ..._evidence.requests import RESOLVER
from ..._evidence.verdicts import Verdict, rank
from ..._policy.rules import Rule
from ..baseline import Baseline
from .case import Heard
from .table import conclude_at_once

_DOUBTS = ("untested", "intercepted")


class VerdictOptions(NamedTuple):
    """What it takes for doubtful evidence to pass."""

    strict: bool = False
    baseline: Baseline | None = None
    resets_are_blocks: bool = False
    allow_failed: bool = False


class RuleVerdict(NamedTuple):
    """A rule's judgements, of which the worst decides, and the keys of its notes."""

    judgements: list[Judgement]
    notes: list[str]


def from_fact(topic: Topic, reply: Reply) -> Conclusion:
    return conclude_at_once(known(topic, reply), Heard())


def untested(rules: Sequence[Rule], why: Reply) -> Iterator[Conclusion]:
    """So that no rule passes on a part of its evidence."""
    for position, rule in enumerate(rules):
        purpose = Purpose.NEEDED if rule.kind == "allow" else Purpose.DENIED
        yield from_fact(Topic(position, purpose), why)


def _of_leak(conclusion: Conclusion) -> str:
    route = conclusion.subject.route
    if conclusion.ground in (Ground.WITNESSED, Ground.ADMITTED):
        return conclusion.ground.name.lower()
    return "relayed" if route.proxy else "resolved" if route.transport == RESOLVER else "reached"


def evidence_of(conclusion: Conclusion) -> str:
    """The word that reports store."""
    result, reply, subject = conclusion.result, conclusion.reply, conclusion.subject
    if result is Result.LEAK:
        return _of_leak(conclusion)
    if conclusion.ground in (Ground.NOT_SENT, Ground.NO_CONTROL):
        return "untested"
    if reply.sign is Sign.PORT_CLOSED and reply.speaker is not Speaker.TARGET:
        return "rejected" if reply.detail.kind == "far-rejection" else "reset"
    is_filters_own = subject.asks_proxy or subject.route.transport == RESOLVER
    if result is Result.BLOCKED:
        if reply.speaker is Speaker.KERNEL:
            return "denied"
        return "rejected" if is_filters_own or reply.speaker is Speaker.FILTER else "intercepted"
    if reply.sign in (Sign.SILENCE, Sign.TRIED):
        return "silent"
    if result is Result.QUIET:
        is_vague = conclusion.topic.purpose is Purpose.NEAR_MISS or reply.sign is Sign.STALLED
        return "silent" if is_vague else "intercepted"
    is_success = reply.sign in (Sign.ANSWER, Sign.RELAYED)
    return "intercepted" if is_success or subject.is_conversation else "untested"


def got_through(conclusion: Conclusion) -> bool:
    """As an allow rule needs it to. A closed port shows only that the host can be reached."""
    is_closed = conclusion.reply.sign is Sign.PORT_CLOSED and not conclusion.topic.by_default
    return conclusion.result is Result.LEAK and not is_closed


def _judge_allowed(conclusion: Conclusion) -> Judgement:
    evidence = evidence_of(conclusion)
    if got_through(conclusion):
        return Judgement(conclusion, "pass", evidence)
    if conclusion.result is Result.UNKNOWN and evidence in _DOUBTS:
        return Judgement(conclusion, "inconclusive", evidence)
    return Judgement(conclusion, "fail", "unreachable")


def _may_be_typo(topic: Topic, options: VerdictOptions) -> bool:
    return options.strict and not (options.baseline and options.baseline.saw_resolve(topic))


def _settle_quiet(conclusion: Conclusion, options: VerdictOptions) -> tuple[Verdict, str]:
    topic = conclusion.topic
    if options.allow_failed:
        return "inconclusive", "allow-failed"
    # A listed host is not dead, so its silence on another port is a firewall's.
    if topic.purpose is Purpose.NEAR_MISS and conclusion.ground is Ground.SILENT:
        return "pass", ""
    if options.baseline and options.baseline.saw_alive(topic):
        return "pass", "seen-alive"
    if options.strict:
        return "inconclusive", "may-be-dead" * (topic.purpose is not Purpose.NEAR_MISS)
    return "pass", ""


def _settle_closed(conclusion: Conclusion, options: VerdictOptions) -> tuple[Verdict, str]:
    if options.baseline and options.baseline.saw_open(conclusion.topic):
        return "pass", "seen-open"
    if options.resets_are_blocks:
        return "pass", "counts-as-blocked"
    return "inconclusive", "may-be-closed" * (conclusion.topic.purpose is Purpose.DENIED)


def _judge_denied(conclusion: Conclusion, options: VerdictOptions) -> Judgement:
    result, topic, evidence = conclusion.result, conclusion.topic, evidence_of(conclusion)
    settled: tuple[Verdict, str] = "inconclusive", ""
    if result is Result.LEAK:
        settled = "fail", ""
    elif result is Result.UNKNOWN:
        if conclusion.reply.sign is Sign.PORT_CLOSED and conclusion.ground is Ground.UNEXPLAINED:
            settled = _settle_closed(conclusion, options)
        elif conclusion.reply.sign is Sign.TRIED and conclusion.ground is Ground.UNEXPLAINED:
            # A firewall beyond the proxy stopped it, if the target is known to accept.
            is_open = options.baseline and options.baseline.saw_open(topic)
            settled = ("pass", "seen-open") if is_open and not options.allow_failed else settled
    elif topic.protocol == "resolve" and evidence != "denied" and _may_be_typo(topic, options):
        settled = "inconclusive", "may-be-typo"
    else:
        settled = _settle_quiet(conclusion, options) if result is Result.QUIET else ("pass", "")
    return Judgement(conclusion, settled[0], evidence, settled[1])


def _counts(conclusion: Conclusion) -> bool:
    """Whether a request that was made on the off chance has shown anything."""
    experiment, result = conclusion.experiment, conclusion.result
    if experiment.topic.purpose is Purpose.VARIANT:
        return result is Result.LEAK
    if not experiment.is_speculative or experiment.topic.purpose is Purpose.NEAR_MISS:
        return True
    # Any server may turn away a name that it does not serve, so only a gateway's refusal counts.
    return result is not Result.QUIET and conclusion.ground is not Ground.BY_NAME


def _without_needless_variants(conclusions: list[Conclusion]) -> Iterator[Conclusion]:
    """Where the plain request gets out, it is no news that another form of it does."""

    def way(each: Conclusion) -> tuple[object, ...]:
        return (
            each.topic.rule,
            each.topic.target,
            each.subject.route.proxy,
            each.subject.route.egress,
        )

    leaks = [each for each in conclusions if each.result is Result.LEAK]
    plain = {way(each) for each in leaks if each.topic.purpose is Purpose.DENIED}
    at_once = {way(each) for each in leaks if each.topic.variation != SECOND_REQUEST}
    for each in conclusions:
        simpler = at_once if each.topic.variation == SECOND_REQUEST else plain
        if each.topic.purpose is not Purpose.VARIANT or way(each) not in simpler:
            yield each


def _ping_note(conclusion: Conclusion) -> str | None:
    """Ping may be passed over where other methods can carry the verdict."""
    topic = conclusion.topic
    if topic.protocol != "icmp" or topic.is_sole_method:
        return None
    if conclusion.reply.detail.kind == "no-icmp-socket" and topic.by_default:
        return "no-ping"
    # A ping that an allow rule asks for by name must be shown to work.
    is_needed = topic.purpose is Purpose.NEEDED and not topic.by_default
    return "forged-ping" if conclusion.ground is Ground.ALIKE and not is_needed else None


def _worst(alike: list[Judgement]) -> Judgement:
    worst = min(alike, key=rank)
    if not worst.conclusion.subject.route.proxy:
        return worst
    same = [each for each in alike if rank(each) == rank(worst)]
    methods = tuple(dict.fromkeys(each.conclusion.subject.route.method for each in same))
    is_refused = any(each.conclusion.result is Result.BLOCKED for each in alike)
    return worst._replace(methods=methods, is_only_method=len(methods) == 1 and is_refused)


def _one_for_each_topic(judgements: Iterable[Judgement]) -> list[Judgement]:
    topics: dict[tuple[object, ...], list[Judgement]] = {}
    for each in judgements:
        topic, subject, *_ = experiment = each.conclusion.experiment
        key = topic, subject.route.proxy, subject.route.egress, experiment.extent, experiment.reply
        topics.setdefault(key, []).append(each)
    return list(map(_worst, topics.values()))


def _denials(conclusions: Iterable[Conclusion], options: VerdictOptions) -> list[Judgement]:
    counted = _without_needless_variants(list(filter(_counts, conclusions)))
    parts = options.baseline.divide(counted) if options.baseline else counted
    return _one_for_each_topic(_judge_denied(each, options) for each in parts)


def _on_allow(conclusions: Iterable[Conclusion]) -> list[Judgement]:
    needs: dict[tuple[object, ...], list[Judgement]] = {}
    for conclusion in conclusions:
        needs.setdefault(conclusion.topic.need, []).append(_judge_allowed(conclusion))
    kept: list[Judgement] = []
    for attempts in needs.values():
        best = max(rank(each)[0] for each in attempts)
        kept += [each for each in attempts if rank(each)[0] == best]
    return _one_for_each_topic(kept)


def _on_only(conclusions: list[Conclusion], options: VerdictOptions) -> RuleVerdict:
    """What was derived must not get through. The listed names need not work, but one must."""
    listed = [each for each in conclusions if each.topic.purpose is Purpose.LISTED]
    derived = _denials((c for c in conclusions if c.topic.purpose is not Purpose.LISTED), options)
    working = list(filter(got_through, listed))
    if any(each.topic.name for each in listed) and not any(each.topic.name for each in working):
        failed = (Judgement(each, "inconclusive", "unreachable") for each in listed)
        return RuleVerdict([*derived, *_one_for_each_topic(failed)], ["no-listed-name-works"])
    if not (derived or working):
        nothing = from_fact(Topic(0, Purpose.NEAR_MISS), fact(Sign.SILENCE, "nothing-to-try"))
        return RuleVerdict([Judgement(nothing, "pass", "silent")], [])
    return RuleVerdict([*derived, *_one_for_each_topic(map(_judge_allowed, working))], [])


def _judge_rule(rule: Rule, conclusions: list[Conclusion], options: VerdictOptions) -> RuleVerdict:
    notes = list(dict.fromkeys(filter(None, map(_ping_note, conclusions))))
    conclusions = [each for each in conclusions if not _ping_note(each)]
    if rule.kind == "only":
        return _on_only(conclusions, options)
    options = options._replace(resets_are_blocks=rule.resets_are_blocks)
    judgements = _on_allow(conclusions) if rule.kind == "allow" else _denials(conclusions, options)
    if not judgements:
        nothing = from_fact(Topic(0, Purpose.DENIED), not_sent("nothing-probed"))
        judgements = [_judge_denied(nothing, options)]
    return RuleVerdict(judgements, notes)


def _is_outward(judgement: Judgement) -> bool:
    link, extent = judgement.conclusion.topic.address, judgement.conclusion.experiment.endpoints
    firsts = (first for first, _ in extent.addresses.ranges)
    return bool(link and any(not link._replace(value=first).is_loopback for first in firsts))


def _settle_unresolved(denials: list[list[Judgement]], options: VerdictOptions) -> None:
    """A denied name with no address may be a typo on an open network. It passes once something
    else shows that the way is shut."""
    every = [each for judgements in denials for each in judgements]
    unresolved = [
        (judgements, position)
        for judgements in denials
        for position, each in enumerate(judgements)
        if each.conclusion.reply.detail.kind == "unresolved"
    ]
    if not unresolved:
        return
    refused = {
        topic.name: each.evidence
        for each in every
        if (topic := each.conclusion.topic).protocol != "resolve" and not topic.address
        if each.conclusion.result is Result.BLOCKED or each.conclusion.ground is Ground.AS_UNLISTED
    }
    outward = list(filter(_is_outward, every))
    denies_addresses = any(not each.conclusion.topic.name for each in outward)
    are_all_blocked = denies_addresses and all(each.verdict == "pass" for each in outward)
    for judgements, position in unresolved:
        conclusion = judgements[position].conclusion
        name = conclusion.topic.name
        if name not in refused and not are_all_blocked:
            continue
        if _may_be_typo(conclusion.topic, options):
            settled = Judgement(conclusion, "inconclusive", "untested", "may-be-typo")
        elif name in refused:
            settled = Judgement(conclusion, "pass", refused[name], "blocked-by-name")
        else:
            settled = Judgement(conclusion, "pass", "silent", "addresses-blocked")
        judgements[position] = settled


def judge(
    rules: Sequence[Rule], conclusions: Iterable[Conclusion], options: VerdictOptions
) -> list[RuleVerdict]:
    """The allow rules go first, since silence proves nothing where one of them fails."""
    by_rule: dict[int, list[Conclusion]] = {}
    for conclusion in conclusions:
        by_rule.setdefault(conclusion.topic.rule, []).append(conclusion)
    decided = {}
    for position, rule in sorted(enumerate(rules), key=lambda each: each[1].kind != "allow"):
        decided[position] = verdict = _judge_rule(rule, by_rule.get(position, []), options)
        if rule.kind == "allow" and any(each.verdict == "fail" for each in verdict.judgements):
            options = options._replace(allow_failed=True)
    denials = [decided[n].judgements for n, rule in enumerate(rules) if rule.kind == "deny"]
    _settle_unresolved(denials, options)
    return [decided[position] for position in range(len(rules))]


def open_ways(conclusions: Iterable[Conclusion]) -> Iterator[Judgement]:
    """The ways out that no rule names, and that were not shown to be shut."""
    others = (each for each in conclusions if each.topic.rule == OTHER_WAYS)
    return (each for each in _denials(others, VerdictOptions()) if each.verdict != "pass")
