"""`--explain`: traces what a finished check found.

A trace repeats a probe that the check made, with lower TTLs, so it goes nowhere new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._errors import RawprobeError
from ..._net.addresses import with_port
from ..._net.descriptors import spare_descriptors
from ..._net.steps import Steps, run_concurrently
from ..._report.model import Finding
from ..._results.outcome import Outcome
from ..._results.path import Trace
from ..._text import plural
from ..._trace.tracer import Tracer
from ..collect import Collector
from ..middlebox.decoys import DecoyTest
from ..observation import THE_TARGET, Egress, Observation, ObservationKind
from ..probes import DirectProbes
from ..scope.build import Scope
from ..sending.slots import Endpoint
from ..verdict.findings import FindingGroup
from ..verdict.judge import RuleVerdict
from .trace_choice import HIGHEST_TTL, MAX_TRACES, choose, endpoint_count, endpoints

_LATE = "The check's own probes were not answered, but its trace was."
# Slow enough that on a short path the trace has ended before many probes reach the target.
_RATE = 300
_DESCRIPTORS_EACH = HIGHEST_TTL + 8
_RATE_LIMIT_PAUSE = 1.0
_MAX_SECONDS, _MAX_TIMEOUTS = 3.0, 2  # their sum bounds each of the two rounds
_RATE_LIMITED = (
    "Routers rate-limit their ICMP errors, so a hop that a trace shows as silent may not be."
)


def _is_patchy(trace: Trace) -> bool:
    is_blank = not trace.hops and trace.outcome is Outcome.TIMEOUT
    return is_blank or any(hop.address is None for hop in trace.hops)


def _was_answered(trace: Trace) -> bool:
    is_closed_udp = trace.outcome is Outcome.CLOSED and trace.protocol == "udp"
    return trace.reached and (trace.outcome is Outcome.ANSWERED or is_closed_udp)


def _is_surprise(finding: Finding, trace: Trace) -> bool:
    """Whether the trace heard more from a denied target than the check did."""
    if finding.evidence not in ("silent", "rejected", "reset"):
        return False
    had_replied = finding.responder in (THE_TARGET, trace.address)
    return _was_answered(trace) or (trace.reached and not had_replied)


def _needs_explaining(scope: Scope, finding: Finding) -> bool:
    is_working = scope.rule.kind == "allow" and finding.verdict == "pass"
    return not is_working and finding.evidence != "untested"


def _is_leak(scope: Scope, group: FindingGroup) -> bool:
    return scope.rule.kind == "deny" and group.finding.verdict == "fail"


class Explainer:
    """Adds traces to findings. An answer that only a trace got is one more observation to judge.

    What is known can be asked for at any moment, also after Ctrl-C.
    """

    def __init__(self, collector: Collector, verdicts: Sequence[RuleVerdict]) -> None:
        plan = collector.plan
        self._collector, self._timeout = collector, plan.policy.timeout
        self._rate = plan.policy.rate
        probes = DirectProbes((), self._timeout, plan.context, self._rate)
        self._decoy_test = DecoyTest(plan.decoys, probes)
        traceable = [
            (scope, group)
            for scope, verdict in zip(plan.scopes, verdicts, strict=True)
            for group in verdict.groups
            if _needs_explaining(scope, group.finding) and not collector.explain(group.finding)
            if group.addresses and group.seen.outcome and not group.seen.via
        ]
        chosen = choose([(_is_leak(*each), each[1]) for each in traceable])
        self._chosen = dict(zip(traceable, chosen, strict=True))
        self._tracers: dict[Endpoint, Tracer] = {}
        self._failures: dict[Endpoint, str] = {}
        self._first_results: dict[Endpoint, Trace] = {}
        self._traces: dict[Endpoint, Trace] = {}
        self._late: dict[Scope, dict[Endpoint, Observation]] = {}

    def _trace(self, endpoint: Endpoint) -> Steps[None]:
        try:
            if endpoint not in self._tracers:
                interface, source = endpoint.egress or Egress()
                options = {
                    "timeout": self._timeout,
                    "ttl": HIGHEST_TTL,
                    "rate": min(self._rate or _RATE, _RATE),
                    "interface": interface or None,
                    "source": source and str(source),
                }
                tracer = Tracer(str(endpoint.address), endpoint.protocol, endpoint.port, options)
                yield from tracer.start()
                self._tracers[endpoint] = tracer
            else:
                yield _RATE_LIMIT_PAUSE
            yield from self._tracers[endpoint].round()
        except RawprobeError as error:
            self._failures[endpoint] = f"It could not be traced: {error}."

    def _trace_all(self, wanted: list[Endpoint]) -> None:
        at_once = 1 if self._rate else max(1, spare_descriptors() // _DESCRIPTORS_EACH)
        seconds = _MAX_SECONDS + _MAX_TIMEOUTS * self._timeout
        works = ((endpoint, self._trace(endpoint)) for endpoint in wanted)
        try:
            run_concurrently(works, at_once, seconds, cuts_short=True)
        finally:
            self._traces = self._results()
            self._late = self._late_answers()

    def _results(self) -> dict[Endpoint, Trace]:
        traces = {endpoint: tracer.result() for endpoint, tracer in self._tracers.items()}
        for endpoint, first in self._first_results.items():
            if traces[endpoint].outcome is Outcome.UNSENT:
                traces[endpoint] = first
        return {e: t for e, t in traces.items() if t.hops or t.outcome is not Outcome.UNSENT}

    def _late_answers(self) -> dict[Scope, dict[Endpoint, Observation]]:
        late: dict[Scope, dict[Endpoint, Observation]] = {}
        for (scope, group), chosen in self._chosen.items():
            for endpoint in chosen if scope.rule.kind == "deny" else ():
                trace = self._traces.get(endpoint)
                if trace is not None and _is_surprise(group.finding, trace):
                    late.setdefault(scope, {})[endpoint] = Observation(
                        ObservationKind.REACHED
                        if _was_answered(trace)
                        else ObservationKind.UNCLEAR,
                        _LATE,
                        group.seen.target,
                        *endpoint[:3],
                        egress=endpoint.egress,
                        outcome=trace.outcome,
                        responder=THE_TARGET,
                        name=group.seen.name,
                    )
        return late

    def _maybe_rate_limited(self) -> list[Endpoint]:
        """The check and the other traces may have used up the errors that a router allows itself.

        Where no router has ever answered, there is nothing to wait for.
        """
        rejected = {
            endpoint
            for (_, group), chosen in self._chosen.items()
            if group.finding.outcome == "rejected"
            for endpoint in chosen
        }
        hops = (hop for trace in self._traces.values() for hop in trace.hops)
        routers_talk = any(hop.outcome is Outcome.EXPIRED for hop in hops)
        return [
            endpoint
            for endpoint, trace in self._traces.items()
            if (routers_talk and _is_patchy(trace))
            or (endpoint in rejected and trace.outcome is Outcome.TIMEOUT)
        ]

    def run(self) -> None:
        self._trace_all(list(dict.fromkeys(e for each in self._chosen.values() for e in each)))
        self._first_results = self._traces
        self._trace_all(self._maybe_rate_limited())
        self._decoy_test.run(seen for late in self._late.values() for seen in late.values())

    def observe(self, scope: Scope) -> list[Observation]:
        """The answers that only a trace got, and that no decoy explains away."""
        verified = self._decoy_test.verify(self._late.get(scope, {}).values())
        return [seen for seen in verified if seen.kind is ObservationKind.REACHED]

    def explained(self, scope: Scope, group: FindingGroup) -> Finding:
        if not _needs_explaining(scope, group.finding):
            return group.finding
        if (scope, group) in self._chosen:
            leaked = {
                (seen.address, seen.protocol, seen.port, seen.egress)
                for seen in self.observe(scope)
            }
            chosen = [each for each in self._chosen[scope, group] if each not in leaked]
        else:
            chosen = list(endpoints(group)) if group.seen.reason == _LATE else []
        failure = next((self._failures[e] for e in chosen if e in self._failures), None)
        return replace(
            group.finding,
            explanation=self._collector.explain(group.finding) or failure,
            traces=tuple(self._traces[each] for each in chosen if each in self._traces),
        )

    def warnings(self) -> Iterator[str]:
        for endpoint, late in (item for each in self._late.values() for item in each.items()):
            (seen,) = self._decoy_test.verify([late])
            if seen.kind is not ObservationKind.REACHED:
                address, protocol, port, _ = endpoint
                where = f"{with_port(address, port) if port else address} by {protocol}"
                doubt = "A firewall may have sent that." if seen is late else seen.reason
                yield (
                    f"A trace to {where} heard from the denied address, though the check had not."
                    f" {self._traces[endpoint].reason} {doubt} The verdict stands; check again."
                )

    def notes(self) -> Iterator[str]:
        leaks = others = 0
        for (scope, group), chosen in self._chosen.items():
            if _is_leak(scope, group):
                leaks += endpoint_count(group) - len(chosen)
            else:
                others += not chosen
        if leaks or others:
            parts = [plural(leaks, "leak")] * bool(leaks)
            parts += [plural(others, "other finding")] * bool(others)
            yield f"Not traced, as {MAX_TRACES} traces are the most: {' and '.join(parts)}."
        wanted = {endpoint for each in self._chosen.values() for endpoint in each}
        ended = {e for e, trace in self._traces.items() if trace.outcome is not Outcome.UNSENT}
        if unfinished := wanted - ended - self._failures.keys():
            yield f"There was no time to finish {plural(len(unfinished), 'trace')}."
        if self._maybe_rate_limited():
            yield _RATE_LIMITED
