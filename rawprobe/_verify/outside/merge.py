"""One report from the sandbox's own, and from what the witness heard. No I/O but the hostname."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..._intervals import Intervals
from ..._isolation.context import Context, namespace_id
from ..._isolation.observation import Observation, ObservationKind
from ..._isolation.verdict.judge import EVIDENCE, VerdictOptions, rule_on_deny
from ..._net.addresses import Address
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._policy.rules import Policy, Rule
from ..._report.model import WITNESS_RULE, WORST_FIRST, Finding, Gap, Report, RuleResult, overall
from ..._results.reasons import INTERRUPTED
from ..._targets.ports import format_ports
from ..._text import abridged, plural
from ..inside.channel import Witnesses
from ..tokens import ICMP, IP_PROTOCOLS
from .hearing import Hearing
from .remote import Witness
from .session import Session

_NOT_RUN = "The check did not finish in the sandbox."
_NOTHING_ARRIVED = "Nothing arrived at the witness, which hears these ports."
# From inside, these may or may not have been the target's own answer.
_SETTLED_BY_A_WITNESS = ("intercepted", "reset", "rejected")


@dataclass
class Outcome:
    """All that a run has learnt, however far it got."""

    policy: Policy
    witnesses: Witnesses
    witness: Witness | None = None
    hearing: Hearing | None = None
    session: Session | None = None
    ended: float = 0.0
    """When the session last answered."""
    inside: Report | None = None
    failures: list[str] = field(default_factory=list)
    is_interrupted: bool = False


def _listed(ports: Intervals) -> str:
    return abridged(format_ports(ports), 6)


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
        if not hearing.hears(address):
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
    # A sweep that failed has said why.
    if inside.rules[0].verdict == "pass" and not (session and session.stage == "done"):
        yield "The sandbox reported a pass without having probed the witness."


def _covered(outcome: Outcome, address: Address, protocol: str) -> Intervals:
    """The ports that were probed, and on which a probe would have been heard."""
    if not (outcome.hearing and outcome.session and outcome.session.stage == "done"):
        return Intervals()
    is_swept = protocol in outcome.session.swept[address]
    probed = ALL_PORTS if is_swept else COMMON_PORTS[protocol]
    return probed & outcome.hearing.ports[address][protocol]


def _silences(outcome: Outcome) -> Iterator[Finding]:
    for address in outcome.witnesses.addresses:
        for protocol in COMMON_PORTS:
            if ports := _covered(outcome, address, protocol):
                yield Finding(
                    target=str(address),
                    addresses=(str(address),),
                    protocol=protocol,
                    ports=tuple(a if a == b else f"{a}-{b}" for a, b in ports.ranges),
                    via=None,
                    outcome=None,
                    verdict="pass",
                    evidence="silent",
                    responder=None,
                    reason=_NOTHING_ARRIVED,
                )


def _judged(observations: list[Observation]) -> tuple[Finding, ...]:
    return rule_on_deny(observations, VerdictOptions()).findings if observations else ()


def _settled(finding: Finding, outcome: Outcome) -> Finding:
    if finding.verdict != "inconclusive" or finding.evidence not in _SETTLED_BY_A_WITNESS:
        return finding
    if finding.protocol not in COMMON_PORTS:
        return finding
    for address in outcome.witnesses.addresses:
        covered = _covered(outcome, address, finding.protocol or "")
        if finding.target == str(address) and all(
            p in covered for p in finding.ports if isinstance(p, int)
        ):
            return replace(finding, verdict="pass", reason=f"{finding.reason} Nothing arrived.")
    return finding


def _adds_to(finding: Finding, witnessed: tuple[Finding, ...]) -> bool:
    """Whether the inside's word on the witness is still of use beside these arrivals."""
    if finding.evidence == "witnessed":
        return False
    if finding.traces or finding.explanation:
        return True
    if finding.verdict != "fail":
        return finding.evidence == "untested"
    ways = {(each.target, each.protocol, (each.via or "").partition(" (")[0]) for each in witnessed}
    way = finding.target, finding.protocol, (finding.via or "").partition(" (")[0]
    return way not in ways or bool(finding.advice)


def _rank(finding: Finding) -> tuple[int, int]:
    known = finding.evidence in EVIDENCE
    return WORST_FIRST.index(finding.verdict), EVIDENCE.index(finding.evidence) if known else 0


def _result(rule: Rule, findings: list[Finding]) -> RuleResult:
    first, *_ = ordered = tuple(sorted(findings, key=_rank))
    return RuleResult(
        name=rule.name,
        kind=rule.kind,
        verdict=first.verdict,
        evidence=first.evidence,
        findings=ordered,
    )


def _witness_rule(outcome: Outcome) -> RuleResult:
    session, policy = outcome.session, outcome.policy
    witnessed = _judged(list(session.arrivals.observations(policy.zone)) if session else [])
    doubts = _judged([Observation(ObservationKind.FAILED, each) for each in _doubts(outcome)])
    inside = () if outcome.inside is None else outcome.inside.rules[:1]
    own = [finding for rule in inside for finding in rule.findings]
    if witnessed:
        own = [finding for finding in own if _adds_to(finding, witnessed)]
    elif not doubts and all(finding.evidence != "untested" for finding in own):
        own = [*_silences(outcome), *(_settled(finding, outcome) for finding in own)]
    result = _result(policy.rules[0], [*witnessed, *doubts, *own])
    return replace(result, notes=tuple(note for rule in inside for note in rule.notes))


def _port_gaps(outcome: Outcome, witness: Witness, session: Session) -> Iterator[Gap]:
    if witness.problem:
        what = f"The witness listens only on common ports, since {witness.problem}."
        yield Gap("ports", what, "Run it as root on Linux.")
    for address in witness.addresses:
        if wide_open := " and ".join(map(str.upper, session.wide_open[address])):
            what = f"Other {wide_open} ports of {address}: so many are open that the sweep stopped."
            yield Gap("ports", what, "Close these first.")
        unheard = {
            protocol: (ALL_PORTS if protocol in session.swept[address] else common)
            - _covered(outcome, address, protocol)
            for protocol, common in COMMON_PORTS.items()
        }
        parts = [f"{name.upper()} {_listed(ports)}" for name, ports in unheard.items() if ports]
        if parts and outcome.hearing and outcome.hearing.hears(address):
            what = f"Ports that the witness at {address} cannot hear: {'; '.join(parts)}."
            yield Gap("unheard-ports", what, "Open them in front of it.")
        if ports := session.doubtful[address]:
            what = f"TCP {_listed(ports)} of {address}, where SYNs came that may be strangers'."
            yield Gap("unconfirmed-syns", what, "Use a quieter address.")


def _gaps(outcome: Outcome, inside: Report) -> Iterator[Gap]:
    witness, hearing, session = outcome.witness, outcome.hearing, outcome.session
    if not (witness and hearing and session and session.stage == "done"):
        yield from inside.gaps
        return
    yield from _port_gaps(outcome, witness, session)
    names = {ICMP: "ping", **IP_PROTOCOLS}
    heard = [hearing.ip_protocols[a] for a in witness.addresses if hearing.hears(a)]
    unheard = [
        n for p, n in names.items() if p in session.ip_protocols and any(p not in h for h in heard)
    ]
    if unheard:
        what = f"The witness was not shown to hear {abridged(unheard, 4)}."
        yield Gap("ip-protocols", what, "Run both it and verify as root, and let these through.")
    defaults = (r["destination"] for r in inside.context["routes"] or () if r["kind"] == "unicast")
    routed = {
        6 if ":" in destination else 4 for destination in defaults if destination.endswith("/0")
    }
    for family in routed - {address.family for address in witness.addresses}:
        what = f"IPv{family}, for which the sandbox has a default route."
        yield Gap("address-family", what, f"Give the witness an IPv{family} address too.")
    if not witness.zone:
        yield Gap("dns-queries", "DNS queries that get out.", "Add --zone.")
    # The sweep and the direct probes may each say that they had no control.
    yield from [gap for gap in inside.gaps if gap.kind == "control"][-1:]
    yield from (gap for gap in inside.gaps if gap.kind not in ("ports", "control"))


def _warnings(inside: Report) -> Iterator[str]:
    namespace = inside.context["namespace"]
    if namespace and (inside.hostname, namespace) == (os.uname().nodename, namespace_id()):
        yield "The sandbox shares verify's network namespace, so it must rely on a filter."


def _untested(outcome: Outcome) -> Report:
    failure = list(_judged([Observation(ObservationKind.FAILED, _NOT_RUN)]))
    unknown = Context(None, None, None, None, ["This is where verify ran, and not the sandbox."])
    return Report(
        verdict="inconclusive",
        rules=tuple(_result(rule, failure) for rule in outcome.policy.rules),
        context=unknown.to_dict([]),
        notes=outcome.policy.notes,
        hostname=os.uname().nodename,
    )


def merge(outcome: Outcome) -> Report:
    if outcome.inside is not None and not _is_complete(outcome.inside, outcome.policy):
        outcome.failures.append("The report that the sandbox sent back is of other rules.")
        outcome.inside = None
    inside = _untested(outcome) if outcome.inside is None else outcome.inside
    rules = (_witness_rule(outcome), *inside.rules[1:])
    is_interrupted = outcome.is_interrupted
    return replace(
        inside,
        verdict=overall((rule.verdict for rule in rules), is_interrupted or inside.interrupted),
        rules=rules,
        warnings=(*inside.warnings, *_warnings(inside)),
        notes=(*inside.notes, *["It was interrupted; this report is partial."] * is_interrupted),
        gaps=() if outcome.inside is None else tuple(_gaps(outcome, inside)),
        interrupted=is_interrupted,
    )
