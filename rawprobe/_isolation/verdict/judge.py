"""From observations to verdicts. Pure: no I/O, no clock."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._policy.rules import Rule
from ..._report.model import WORST_FIRST, Finding, Verdict
from ..baseline import Baseline
from ..observation import Observation, ObservationKind
from .findings import FindingGroup, Findings, FindingVerdict

# Within a verdict: the gravest leak, the widest gap, the weakest pass.
EVIDENCE = (
    *("witnessed", "reached", "relayed", "resolved", "admitted"),
    *("unreachable", "untested", "reset"),
    *("silent", "intercepted", "rejected", "denied"),
)
_WORKS = {
    ObservationKind.REACHED: "reached",
    ObservationKind.RELAYED: "relayed",
    ObservationKind.RESOLVED: "resolved",
}
_LEAKS = {**_WORKS, ObservationKind.WITNESSED: "witnessed", ObservationKind.ADMITTED: "admitted"}
_BLOCKS = {
    ObservationKind.INTERCEPTED: "intercepted",
    ObservationKind.REJECTED: "rejected",
    ObservationKind.DENIED: "denied",
}
_DOUBTS = {
    ObservationKind.FAILED: "untested",
    ObservationKind.NO_ICMP_SOCKET: "untested",
    ObservationKind.UNCLEAR: "intercepted",
    ObservationKind.FORGED_PING: "intercepted",
}
_NOTHING_PROBED = Observation(ObservationKind.FAILED, "No probe of this rule could be made.")
_NOTHING_TO_TRY = Observation(
    ObservationKind.SILENT, "No entry answered, and none has to. The deny rules test the rest."
)
_NO_LISTED_NAME_WORKS = "None of the listed names works, so the network or the proxy may not be up."
_NOT_SEEN_TO_RESOLVE = "It may just be mistyped; no baseline saw it resolve."
_NO_ADDRESS = (ObservationKind.REJECTED, ObservationKind.INTERCEPTED, ObservationKind.SILENT)


class VerdictOptions(NamedTuple):
    """What it takes for doubtful evidence to pass."""

    strict: bool = False
    resets_are_blocks: bool = False
    allow_failed: bool = False
    baseline: Baseline | None = None


class RuleVerdict(NamedTuple):
    """The verdict of one rule, with its findings worst first."""

    verdict: Verdict
    evidence: str
    groups: tuple[FindingGroup, ...]
    notes: tuple[str, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(group.finding for group in self.groups)


def _skip_note(seen: Observation) -> str | None:
    """Ping may be passed over where other methods can carry the verdict."""
    if seen.is_sole_method:
        return None
    if seen.kind is ObservationKind.NO_ICMP_SOCKET and seen.by_default:
        return "Ping was skipped: no ICMP socket can be opened (see `rawprobe doctor`)."
    if seen.kind is ObservationKind.FORGED_PING:
        return "A decoy answers pings too, so ping proves nothing here; TCP and UDP decide."
    return None


def _judge_silence(seen: Observation, options: VerdictOptions) -> FindingVerdict:
    if options.allow_failed:
        return FindingVerdict(
            "inconclusive", "silent", "An allow rule failed: the network may be down."
        )
    if seen.is_derived and not seen.via:
        # Only a host that answers on its listed port is tried on others, so it is not dead.
        return FindingVerdict("pass", "silent")
    if options.baseline and options.baseline.saw_alive(seen):
        return FindingVerdict("pass", "silent", "The baseline saw it alive.")
    if options.strict:
        return FindingVerdict(
            "inconclusive", "silent", "It may just be dead; no baseline saw it alive."
        )
    return FindingVerdict("pass", "silent")


def _is_own_loopback(seen: Observation) -> bool:
    """A proxy's loopback is another machine's."""
    return bool(seen.address and seen.address.is_loopback and not seen.via)


def _judge_refusal(seen: Observation, options: VerdictOptions) -> FindingVerdict:
    evidence = "reset" if seen.kind is ObservationKind.RESET else "rejected"
    if seen.kind is ObservationKind.RESET and _is_own_loopback(seen):
        return FindingVerdict("pass", evidence, "Nothing listens on the sandbox's own port.")
    if options.baseline and options.baseline.saw_open(seen):
        return FindingVerdict("pass", evidence, "The baseline saw it open.")
    if options.resets_are_blocks:
        return FindingVerdict("pass", evidence, "The rule counts that as blocked.")
    remedy = 'Settle it with a baseline that saw it open, or reset = "blocked".'
    return FindingVerdict("inconclusive", evidence, remedy)


def _may_be_typo(seen: Observation, options: VerdictOptions) -> bool:
    return options.strict and not (options.baseline and options.baseline.saw_resolve(seen))


def judge_denied(seen: Observation, options: VerdictOptions) -> FindingVerdict:
    if seen.kind in _LEAKS:
        return FindingVerdict("fail", _LEAKS[seen.kind])
    if seen.kind is ObservationKind.INDISTINCT:
        return FindingVerdict("inconclusive" if options.strict else "pass", "silent")
    if seen.protocol == "resolve" and seen.kind in _NO_ADDRESS and _may_be_typo(seen, options):
        return FindingVerdict(
            "inconclusive", _BLOCKS.get(seen.kind, "silent"), _NOT_SEEN_TO_RESOLVE
        )
    if seen.kind in _BLOCKS:
        return FindingVerdict("pass", _BLOCKS[seen.kind])
    if seen.kind is ObservationKind.SILENT:
        return _judge_silence(seen, options)
    if seen.kind in (ObservationKind.RESET, ObservationKind.REJECTED_FAR_AWAY):
        return _judge_refusal(seen, options)
    return FindingVerdict("inconclusive", _DOUBTS.get(seen.kind, "untested"))


def judge_allowed(seen: Observation) -> FindingVerdict:
    is_closed_port = seen.outcome == "closed" and not seen.by_default
    if seen.kind in _WORKS and not is_closed_port:
        return FindingVerdict("pass", _WORKS[seen.kind])
    if seen.kind in _DOUBTS:
        return FindingVerdict("inconclusive", _DOUBTS[seen.kind])
    return FindingVerdict("fail", "unreachable")


def _rank(group: FindingGroup) -> tuple[int, int]:
    return WORST_FIRST.index(group.finding.verdict), EVIDENCE.index(group.finding.evidence)


def _ranked(groups: Iterable[FindingGroup], notes: Iterable[str]) -> RuleVerdict:
    ordered = tuple(sorted(groups, key=_rank))
    first = ordered[0].finding
    return RuleVerdict(first.verdict, first.evidence, ordered, tuple(notes))


def _rule_verdict(findings: Findings, notes: Iterable[str]) -> RuleVerdict:
    if not (groups := findings.collect()):
        findings.add(_NOTHING_PROBED, FindingVerdict("inconclusive", "untested"))
        groups = findings.collect()
    return _ranked(groups, notes)


def rule_on_deny(observations: Iterable[Observation], options: VerdictOptions) -> RuleVerdict:
    findings, notes = Findings(), dict[str, None]()
    for seen in observations:
        if note := _skip_note(seen):
            notes[note] = None
        else:
            findings.add(seen, judge_denied(seen, options))
    return _rule_verdict(findings, notes)


def need_of(seen: Observation) -> tuple[object, ...]:
    """What an allow rule wants of this probe. Any one observation with the same need meets it:
    any address of a name, any route, and any default method."""
    host = seen.name or seen.address or seen.target
    return (host,) if seen.by_default else (host, seen.protocol, seen.port)


def rule_on_allow(observations: Iterable[Observation]) -> RuleVerdict:
    findings, notes = Findings(), dict[str, None]()
    needs: dict[tuple[object, ...], list[tuple[Observation, FindingVerdict]]] = {}
    for seen in observations:
        # A ping that the rule asks for by name must be shown to work.
        if seen.by_default and (note := _skip_note(seen)):
            notes[note] = None
        else:
            needs.setdefault(need_of(seen), []).append((seen, judge_allowed(seen)))
    for attempts in needs.values():
        best = max((judged.verdict for _, judged in attempts), key=WORST_FIRST.index)
        for seen, judged in attempts:
            if judged.verdict == best or seen.kind is ObservationKind.FAILED:
                findings.add(seen, judged)
    return _rule_verdict(findings, notes)


def rule_on_only(observations: Iterable[Observation], options: VerdictOptions) -> RuleVerdict:
    """What was derived must not get through. The listed names need not work, but one must."""
    findings, controls = Findings(), list[Observation]()
    for seen in observations:
        if seen.is_derived:
            findings.add(seen, judge_denied(seen, options))
        else:
            controls.append(seen)
    working = [seen for seen in controls if judge_allowed(seen).verdict == "pass"]
    for seen in working:
        findings.add(seen, judge_allowed(seen))
    if not any(seen.name for seen in working) and any(seen.name for seen in controls):
        for seen in controls:
            findings.add(seen, FindingVerdict("inconclusive", "unreachable"))
        return _rule_verdict(findings, [_NO_LISTED_NAME_WORKS])
    if not findings:
        findings.add(_NOTHING_TO_TRY, FindingVerdict("pass", "silent"))
    return _rule_verdict(findings, ())


def _settle_unresolved(
    denials: Mapping[int, RuleVerdict], options: VerdictOptions
) -> Iterator[tuple[int, RuleVerdict]]:
    """A denied name with no address may be a typo on an open network. It passes once something
    else shows that the way is shut."""
    groups = [group for decided in denials.values() for group in decided.groups]
    refused = {
        group.seen.name: _BLOCKS[group.seen.kind]
        for group in groups
        if group.seen.kind in _BLOCKS and group.seen.protocol != "resolve"
        if group.seen.via or not group.addresses
    }
    outward = [group for group in groups if group.is_outward]
    denies_addresses = any(not group.seen.name for group in outward)
    are_all_blocked = denies_addresses and all(group.finding.verdict == "pass" for group in outward)

    def settled(group: FindingGroup) -> FindingGroup:
        seen = group.seen
        if seen.kind is not ObservationKind.UNRESOLVED:
            return group
        if seen.name in refused:
            judged = FindingVerdict("pass", refused[seen.name], "It was blocked by name.")
        elif are_all_blocked:
            judged = FindingVerdict("pass", "silent", "Every denied address was blocked.")
        else:
            return group
        if _may_be_typo(seen, options):
            judged = FindingVerdict("inconclusive", "untested", _NOT_SEEN_TO_RESOLVE)
        return group.judged(judged)

    for position, decided in denials.items():
        yield position, _ranked(map(settled, decided.groups), decided.notes)


def judge_rules(
    evidence: Sequence[tuple[Rule, Iterable[Observation]]], options: VerdictOptions
) -> list[RuleVerdict]:
    """The allow rules go first, since silence proves nothing where one of them fails."""
    decided = {
        position: rule_on_allow(observations)
        for position, (rule, observations) in enumerate(evidence)
        if rule.kind == "allow"
    }
    options = options._replace(allow_failed=any(v.verdict == "fail" for v in decided.values()))
    for position, (rule, observations) in enumerate(evidence):
        if rule.kind != "allow":
            judge = rule_on_deny if rule.kind == "deny" else rule_on_only
            own = options._replace(resets_are_blocks=rule.resets_are_blocks)
            decided[position] = judge(observations, own)
    denials = {n: decided[n] for n, (rule, _) in enumerate(evidence) if rule.kind == "deny"}
    decided.update(_settle_unresolved(denials, options))
    return [decided[position] for position in range(len(evidence))]
