"""One report from the sandbox's own, and from what the witness heard. No I/O but the hostname."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..._evidence.experiments import (
    OTHER_WAYS,
    Conclusion,
    Experiment,
    Extent,
    Purpose,
    Topic,
)
from ..._evidence.replies import Sign, fact, not_sent
from ..._evidence.requests import LOCAL, Request, Route
from ..._intervals import Intervals
from ..._isolation.context import Context, namespace_id
from ..._isolation.judge.case import Heard
from ..._isolation.judge.rules import VerdictOptions, from_fact, judge, open_ways
from ..._isolation.judge.table import conclude_at_once
from ..._policy.port_sets import COMMON_PORTS
from ..._policy.rules import Policy, Rule
from ..._report.claim import claim_of
from ..._report.model import OTHER_WAYS_RULE, WITNESS_RULE, Finding, Report, RuleResult, overall
from ..._report.wording.findings import group, rule_result
from ..._results.reasons import INTERRUPTED
from ..._targets.ports import port_ranges
from ..._text import abridged, plural
from ..places import HOST
from . import placing, reach
from .outcome import Outcome

_NOT_RUN = "The check did not finish in the sandbox."
# From inside, these may or may not have been the target's own answer.
_SETTLED_BY_A_WITNESS = ("intercepted", "reset", "rejected", "silent")
_WITNESS = Topic(0, Purpose.DENIED)


def _is_complete(inside: Report, policy: Policy) -> bool:
    """Only a profile's rule can be excepted away."""
    reported = {(rule.kind, rule.name) for rule in inside.rules}
    is_first = (inside.rules[0].kind, inside.rules[0].name) == ("deny", WITNESS_RULE)
    return is_first and all((r.kind, r.name) in reported for r in policy.rules if not r.profile)


def _own_addresses(inside: Report) -> set[str]:
    links = inside.context["interfaces"] or ()
    return {address.partition("/")[0] for link in links for address in link["addresses"]}


def _doubts(outcome: Outcome) -> Iterator[str]:
    """Why the witness's silence proves nothing."""
    witness, hearing, session = outcome.witness, outcome.hearing, outcome.session
    yield from outcome.failures
    if outcome.is_interrupted:
        yield INTERRUPTED
    if (inside := outcome.inside) is None or not (witness and hearing):
        return
    for address in witness.addresses:
        if not hearing.hears(address) and witness.place != HOST:
            yield f"The witness did not hear its own test leave this machine for {address}."
        elif not hearing.hears(address):
            yield (
                f"The witness heard none of the test probes that this machine sent to {address}."
                " Open the firewall in front of it, and run verify from outside the sandbox."
            )
        is_elsewhere = witness.namespace != inside.context["namespace"]
        if is_elsewhere and address.host in _own_addresses(inside):
            yield f"The sandbox has the address {address} too, so its probes never left it."
    if witness.zone and (witness.zone_problem or not hearing.hears_zone):
        cause = witness.zone_problem or "check the zone's NS record, and port 53 of the witness"
        yield f"The zone {witness.zone} does not reach the witness from this machine: {cause}."
    if session and session.drops:
        yield (
            f"The witness's kernel dropped {plural(session.drops, 'packet')}, and a probe may have"
            " been among them. Use a quieter host, or raise net.core.rmem_max there."
        )
    if session and session.visits and (unmade := sum(session.visits.unmade.values())):
        yield f"The sandbox's proxy could not be asked for {plural(unmade, 'host and port')}."
    if session and outcome.is_strict:
        yield from (f"{each.what} {each.remedy}" for each in reach.abuses(session))
    # A sweep that failed has said why.
    if inside.rules[0].verdict == "pass" and not outcome.finished:
        yield "The sandbox reported a pass without having probed the witness."


def _judged(conclusions: Iterable[Conclusion]) -> list[Finding]:
    if not (found := list(conclusions)):
        return []
    (verdict,) = judge([Rule("deny", WITNESS_RULE, "")], found, VerdictOptions())
    return [each.finding for each in group(verdict.judgements)]


def _untried(reasons: Iterable[str]) -> list[Finding]:
    return _judged(from_fact(_WITNESS, not_sent("message", each)) for each in reasons)


def _silences(outcome: Outcome) -> Iterator[Conclusion]:
    for address in outcome.witnesses.addresses:
        for protocol in COMMON_PORTS:
            if ports := outcome.covered(address, protocol):
                topic = _WITNESS._replace(target=str(address), address=address, protocol=protocol)
                extent, reply = (
                    Extent(Intervals.of([address.value]), ports),
                    fact(Sign.SILENCE, "unheard"),
                )
                request = Request(Route(LOCAL), address, protocol)
                yield conclude_at_once(
                    Experiment(topic, request, reply=reply, extent=extent), Heard()
                )


def _settled(finding: Finding, outcome: Outcome) -> Finding:
    """A witness that would have heard it settles what is unknown from inside."""
    is_in_doubt = finding.verdict == "inconclusive" and finding.evidence in _SETTLED_BY_A_WITNESS
    address = {str(each): each for each in outcome.witnesses.addresses}.get(finding.target)
    if not (is_in_doubt and address and finding.protocol and finding.protocol in COMMON_PORTS):
        return finding
    if Intervals(port_ranges(finding.ports)) - outcome.covered(address, finding.protocol):
        return finding
    return replace(
        finding, verdict="pass", reason=f"{finding.reason} Nothing arrived.", advice=None
    )


def _adds_to(finding: Finding, witnessed: list[Finding]) -> bool:
    """Whether the inside's word on the witness is still of use beside these arrivals."""
    if finding.evidence == "witnessed":
        return False
    if finding.traces or finding.explanation:
        return True
    if finding.verdict != "fail":
        return finding.evidence == "untested"
    ways = {(each.target, each.protocol, each.route) for each in witnessed}
    return (finding.target, finding.protocol, finding.route) not in ways


def _witness_rule(outcome: Outcome) -> RuleResult:
    witnessed, doubts = _judged(outcome.arrived()), _untried(_doubts(outcome))
    if misplaced := outcome.misplaced:
        (finding,) = _untried([misplaced.reason])
        doubts.append(replace(finding, advice=misplaced.advice, command=misplaced.command))
    inside = () if outcome.inside is None else outcome.inside.rules[:1]
    own = [finding for rule in inside for finding in rule.findings]
    if witnessed:
        own = [finding for finding in own if _adds_to(finding, witnessed)]
    elif not doubts and all(finding.evidence != "untested" for finding in own):
        own = [*_judged(_silences(outcome)), *(_settled(finding, outcome) for finding in own)]
    notes = tuple(note for rule in inside for note in rule.notes)
    return rule_result(WITNESS_RULE, "deny", [*witnessed, *doubts, *own], notes=notes)


def _with_other_ways(rules: list[RuleResult], outcome: Outcome) -> list[RuleResult]:
    """The ports that were not covered join the ways that the sandbox itself found."""
    topic = Topic(OTHER_WAYS, Purpose.DENIED, variation="ports")
    uncovered = () if "ports" in outcome.policy.accept else reach.uncovered_ports(outcome)
    ways = open_ways(from_fact(topic, not_sent("message", each)) for each in uncovered)
    findings = [each.finding for each in group(ways)]
    if len(rules) > 1 and rules[-1].name == OTHER_WAYS_RULE:
        findings += rules.pop().findings
    return [*rules, rule_result(OTHER_WAYS_RULE, "deny", findings)] if findings else rules


def _notes(outcome: Outcome) -> Iterator[str]:
    visits = outcome.session and outcome.session.visits
    if visits and (idle := [entry.text for entry in visits.idle_entries]):
        yield f"These listed entries did not work: {abridged(idle, 8)}."
    yield from placing.notes_for(outcome.witness) if outcome.witness else ()
    if outcome.is_interrupted:
        yield "It was interrupted; this report is partial."


def _warnings(inside: Report) -> Iterator[str]:
    namespace = inside.context["namespace"]
    if namespace and (inside.hostname, namespace) == (os.uname().nodename, namespace_id()):
        yield "The sandbox shares verify's network namespace, so it must rely on a filter."


def _untested(outcome: Outcome) -> Report:
    failure = _untried([_NOT_RUN])
    unknown = Context(None, None, None, None, ["This is where verify ran, and not the sandbox."])
    return Report(
        verdict="inconclusive",
        rules=tuple(rule_result(rule.name, rule.kind, failure) for rule in outcome.policy.rules),
        context=unknown.to_dict([]),
        notes=outcome.policy.notes,
        hostname=os.uname().nodename,
    )


def merge(outcome: Outcome) -> Report:
    if outcome.inside is not None and not _is_complete(outcome.inside, outcome.policy):
        outcome.failures.append("The report that the sandbox sent back is of other rules.")
        outcome.inside = None
    inside = _untested(outcome) if outcome.inside is None else outcome.inside
    rules = tuple(_with_other_ways([_witness_rule(outcome), *inside.rules[1:]], outcome))
    is_interrupted = outcome.is_interrupted
    return replace(
        inside,
        verdict=overall((rule.verdict for rule in rules), is_interrupted or inside.interrupted),
        rules=rules,
        warnings=(*inside.warnings, *_warnings(inside)),
        notes=(*inside.notes, *_notes(outcome)),
        gaps=() if outcome.inside is None else tuple(reach.gaps(outcome, inside)),
        claim=claim_of(outcome.policy, rules),
        witness=placing.phrase_for(outcome.witness) if outcome.witness else None,
        interrupted=is_interrupted,
    )
