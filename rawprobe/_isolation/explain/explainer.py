"""`--explain`: traces what a finished check found.

A trace repeats a probe that the check made, with lower TTLs, so it goes nowhere new.
"""

from collections.abc import Iterator

from ..._errors import RawprobeError, TargetError
from ..._net.addresses import Address, with_port
from ..._net.descriptors import spare_descriptors
from ..._probing.concurrent import run_concurrently
from ..._probing.steps import Steps
from ..._results.outcome import Outcome
from ..._results.path import Trace
from ..._targets.syntax import parse_target
from ..._text import plural
from ..._trace.tracer import Tracer
from ..context import Context
from ..middlebox.decoys import DecoyTest
from ..observation import THE_TARGET, Observation, ObservationKind
from ..records import Finding, Report, RuleResult
from ..verdict.judge import VerdictOptions, rule_on_deny, worst
from .trace_choice import (
    HIGHEST_TTL,
    MAX_TRACES,
    Endpoint,
    can_be_traced,
    choose,
    endpoint_count,
    words_for,
)

# Slow enough that on a short path the trace has ended before many probes reach the target.
_RATE = 300
_DESCRIPTORS_EACH = HIGHEST_TTL + 8
_RATE_LIMIT_PAUSE = 1.0
_MAX_SECONDS, _MAX_TIMEOUTS = 3.0, 2  # their sum bounds each of the two rounds
_RATE_LIMITED = (
    "Routers rate-limit their ICMP errors, so a hop that a trace shows as silent may not be."
)


def _label(endpoint: Endpoint) -> str:
    address, protocol, port = endpoint
    return f"{with_port(address, port) if port else address} by {protocol}"


def _name_in(finding: Finding) -> str:
    """A discovered target is described in words, and has none."""
    try:
        return parse_target(finding.target).name
    except TargetError:
        return ""


def _is_patchy(trace: Trace) -> bool:
    is_blank = not trace.hops and trace.outcome is Outcome.TIMEOUT
    return is_blank or any(hop.address is None for hop in trace.hops)


def _was_answered(trace: Trace) -> bool:
    is_closed_udp = trace.outcome is Outcome.CLOSED and trace.protocol == "udp"
    return trace.reached and (trace.outcome is Outcome.ANSWERED or is_closed_udp)


def _is_surprise(rule: RuleResult, finding: Finding, trace: Trace) -> bool:
    """Whether the trace heard more from a denied target than the check did."""
    if rule.kind != "deny" or finding.evidence not in ("silent", "rejected", "reset"):
        return False
    had_replied = finding.responder in (THE_TARGET, trace.address)
    return _was_answered(trace) or (trace.reached and not had_replied)


class Explainer:
    """`report` gives what is known at any moment, also after Ctrl-C."""

    def __init__(self, report: Report, timeout: float, decoys: list[Address]) -> None:
        self._report, self._timeout = report, timeout
        context = Context.read()
        self._decoy_test = DecoyTest(decoys, timeout, context)
        own = set(map(str, context.own_addresses()))
        resolvers = report.context["resolvers"] or []
        every = [(rule, finding) for rule in report.rules for finding in rule.findings]
        # By identity, since equal findings may stand in rules of either kind.
        self._words = {id(f): words_for(rule, f, own, resolvers) for rule, f in every}
        self._traceable = [
            (rule, f) for rule, f in every if not self._words[id(f)] and can_be_traced(rule, f)
        ]
        chosen = choose(self._traceable)
        self._chosen = {id(f): each for (_, f), each in zip(self._traceable, chosen, strict=True)}
        self._tracers: dict[Endpoint, Tracer] = {}
        self._failures: dict[Endpoint, str] = {}
        self._first_results: dict[Endpoint, Trace] = {}

    def _trace(self, endpoint: Endpoint) -> Steps[None]:
        try:
            if endpoint not in self._tracers:
                options = {"timeout": self._timeout, "ttl": HIGHEST_TTL, "rate": _RATE}
                tracer = Tracer(str(endpoint.address), endpoint.protocol, endpoint.port, options)
                yield from tracer.start()
                self._tracers[endpoint] = tracer
            else:
                yield _RATE_LIMIT_PAUSE
            yield from self._tracers[endpoint].round()
        except RawprobeError as error:
            self._failures[endpoint] = f"It could not be traced: {error}."

    def _trace_all(self, endpoints: list[Endpoint]) -> None:
        at_once = max(1, spare_descriptors() // _DESCRIPTORS_EACH)
        seconds = _MAX_SECONDS + _MAX_TIMEOUTS * self._timeout
        run_concurrently(map(self._trace, endpoints), at_once, seconds)

    def _traces(self) -> dict[Endpoint, Trace]:
        traces = {endpoint: tracer.result() for endpoint, tracer in self._tracers.items()}
        for endpoint, first in self._first_results.items():
            if traces[endpoint].outcome is Outcome.UNSENT:
                traces[endpoint] = first
        return {e: t for e, t in traces.items() if t.hops or t.outcome is not Outcome.UNSENT}

    def _late_answers(
        self, rule: RuleResult, traces: dict[Endpoint, Trace]
    ) -> Iterator[tuple[Observation, Trace]]:
        for finding in rule.findings:
            for endpoint in self._chosen.get(id(finding), ()):
                trace = traces.get(endpoint)
                if trace is not None and _is_surprise(rule, finding, trace):
                    seen = Observation(
                        ObservationKind.REACHED
                        if _was_answered(trace)
                        else ObservationKind.UNCLEAR,
                        "The check's own probes were not answered, but its trace was.",
                        finding.target,
                        *endpoint,
                        outcome=trace.outcome,
                        responder=THE_TARGET,
                        name=_name_in(finding),
                    )
                    yield seen, trace

    def _maybe_rate_limited(self, traces: dict[Endpoint, Trace]) -> list[Endpoint]:
        """The check and the other traces may have used up the errors that a router allows itself.

        Where no router has ever answered, there is nothing to wait for.
        """
        rejected = {
            endpoint
            for _, finding in self._traceable
            if finding.outcome == "rejected"
            for endpoint in self._chosen[id(finding)]
        }
        routers_talk = any(h.outcome is Outcome.EXPIRED for t in traces.values() for h in t.hops)
        return [
            endpoint
            for endpoint, trace in traces.items()
            if (routers_talk and _is_patchy(trace))
            or (endpoint in rejected and trace.outcome is Outcome.TIMEOUT)
        ]

    def run(self) -> None:
        self._trace_all(list(dict.fromkeys(e for each in self._chosen.values() for e in each)))
        self._first_results = traces = self._traces()
        self._trace_all(self._maybe_rate_limited(traces))
        traces = self._traces()
        rules = self._report.rules
        self._decoy_test.run(seen for rule in rules for seen, _ in self._late_answers(rule, traces))

    def _explained(self, finding: Finding, traces: dict[Endpoint, Trace]) -> Finding:
        chosen = self._chosen.get(id(finding), ())
        failure = next((self._failures[e] for e in chosen if e in self._failures), None)
        return finding._replace(
            explanation=self._words[id(finding)] or failure,
            traces=tuple(traces[endpoint] for endpoint in chosen if endpoint in traces),
        )

    def _rule(
        self, rule: RuleResult, traces: dict[Endpoint, Trace], warnings: list[str]
    ) -> RuleResult:
        findings = [self._explained(finding, traces) for finding in rule.findings]
        for late, trace in self._late_answers(rule, traces):
            (seen,) = self._decoy_test.verify([late])
            if seen.kind is ObservationKind.REACHED:
                (leak,) = rule_on_deny([seen], VerdictOptions()).findings
                findings = [f._replace(traces=_without(trace, f.traces)) for f in findings]
                findings.insert(0, leak._replace(traces=(trace,)))
                rule = rule._replace(verdict=leak.verdict, evidence=leak.evidence)
                continue
            assert late.address is not None
            where = _label(Endpoint(late.address, trace.protocol, trace.port))
            doubt = "A firewall may have sent that." if seen is late else seen.reason
            warnings.append(
                f"A trace to {where} heard from the denied address, though the check had not."
                f" {trace.reason} {doubt} The verdict stands; check again."
            )
        return rule._replace(findings=tuple(findings))

    def _notes(self, traces: dict[Endpoint, Trace]) -> Iterator[str]:
        leaks = others = 0
        for rule, finding in self._traceable:
            chosen = len(self._chosen[id(finding)])
            if rule.kind == "deny" and finding.verdict == "fail":
                leaks += endpoint_count(finding) - chosen
            else:
                others += not chosen
        if leaks or others:
            parts = [plural(leaks, "leak")] * bool(leaks)
            parts += [plural(others, "other finding")] * bool(others)
            yield f"Not traced, as {MAX_TRACES} traces are the most: {' and '.join(parts)}."
        wanted = {endpoint for each in self._chosen.values() for endpoint in each}
        ended = {e for e, trace in traces.items() if trace.outcome is not Outcome.UNSENT}
        if unfinished := wanted - ended - self._failures.keys():
            yield f"There was no time to finish {plural(len(unfinished), 'trace')}."
        if self._maybe_rate_limited(traces):
            yield _RATE_LIMITED

    def report(self) -> Report:
        report, traces, warnings = self._report, self._traces(), list[str]()
        rules = tuple(self._rule(rule, traces, warnings) for rule in report.rules)
        return report._replace(
            verdict=worst([report.verdict, *(rule.verdict for rule in rules)]),
            rules=rules,
            notes=(*report.notes, *self._notes(traces)),
            warnings=(*report.warnings, *dict.fromkeys(warnings)),
        )


def _without(trace: Trace, traces: tuple[Trace, ...]) -> tuple[Trace, ...]:
    return tuple(each for each in traces if each is not trace)
