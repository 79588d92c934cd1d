"""`--explain`: traces what a finished check found.

A trace repeats a probe that the check made, with lower TTLs, so it goes nowhere new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._errors import RawprobeError
from ..._evidence.experiments import Conclusion, Experiment, Ground, Purpose, Result, Role, Topic
from ..._evidence.replies import THE_TARGET, Sign, Speaker, fact
from ..._evidence.requests import RESOLVER, UNIX, Egress, Request
from ..._net.addresses import with_port
from ..._net.descriptors import spare_descriptors
from ..._net.steps import Steps, run_concurrently
from ..._report.model import Finding
from ..._report.wording.findings import FindingGroup
from ..._results.outcome import Outcome
from ..._results.path import Trace
from ..._text import plural
from ..._trace.tracer import Tracer
from ..experiments.direct import at_decoys, is_last_resort
from ..plan.check_plan import CheckPlan
from ..run import Run
from .trace_choice import HIGHEST_TTL, MAX_TRACES, choose, is_leak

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


def _needs_explaining(group: FindingGroup) -> bool:
    is_working = (
        group.conclusion.topic.purpose is Purpose.NEEDED and group.finding.verdict == "pass"
    )
    return not is_working and group.finding.evidence != "untested"


def _why_no_path(group: FindingGroup) -> str | None:
    conclusion, evidence = group.conclusion, group.finding.evidence
    route = conclusion.subject.route
    if route.proxy and evidence == "relayed":
        return "It got out through the proxy. The path beyond a proxy cannot be traced from here."
    if route.proxy:
        return "This is the proxy's answer, so there is no path to trace."
    if route.transport == RESOLVER and evidence == "resolved":
        return "A resolver or a hosts file answered. Whom that asks cannot be traced from here."
    if route.transport == UNIX:
        return "A Unix socket is on this machine, so there is no path to trace."
    if conclusion.subject.is_conversation and conclusion.topic.variation:
        return "This is about the name that was offered, and a trace carries none."
    if is_last_resort(conclusion.subject):
        return "A trace is sent by an ordinary socket, which does not take this way."
    if conclusion.reply.detail.kind in ("no-route", "own-firewall", "own-error"):
        return "Nothing left the sandbox, so there is no path: its own kernel stopped the probes."
    return None


class Explainer:
    """Adds traces to findings. An answer that only a trace got is one more reply to judge.

    What is known can be asked for at any moment, also after Ctrl-C.
    """

    def __init__(self, plan: CheckPlan, findings: Sequence[Sequence[FindingGroup]]) -> None:
        self._run, self._timeout, self._rate = Run(plan), plan.policy.timeout, plan.policy.rate
        traceable = [
            group
            for groups in findings
            for group in groups
            if group.is_probed and _needs_explaining(group) and not _why_no_path(group)
        ]
        self._chosen = dict(zip(traceable, choose(traceable), strict=True))
        self._tracers: dict[Request, Tracer] = {}
        self._failures: dict[Request, str] = {}
        self._first_results: dict[Request, Trace] = {}
        self._traces: dict[Request, Trace] = {}

    def _trace(self, endpoint: Request) -> Steps[None]:
        try:
            if endpoint not in self._tracers:
                interface, source, *_ = endpoint.route.egress or Egress()
                options = {
                    "timeout": self._timeout,
                    "ttl": HIGHEST_TTL,
                    "rate": min(self._rate or _RATE, _RATE),
                    "interface": interface or None,
                    "source": source and str(source),
                }
                address, protocol = str(endpoint.destination), endpoint.protocol or ""
                tracer = Tracer(address, protocol, endpoint.port, options)
                yield from tracer.start()
                self._tracers[endpoint] = tracer
            else:
                yield _RATE_LIMIT_PAUSE
            yield from self._tracers[endpoint].round()
        except RawprobeError as error:
            self._failures[endpoint] = f"It could not be traced: {error}."

    def _trace_all(self, wanted: list[Request]) -> None:
        at_once = 1 if self._rate else max(1, spare_descriptors() // _DESCRIPTORS_EACH)
        seconds = _MAX_SECONDS + _MAX_TIMEOUTS * self._timeout
        works = ((endpoint, self._trace(endpoint)) for endpoint in wanted)
        try:
            run_concurrently(works, at_once, seconds, cuts_short=True)
        finally:
            self._traces = self._results()

    def _results(self) -> dict[Request, Trace]:
        traces = {endpoint: tracer.result() for endpoint, tracer in self._tracers.items()}
        for endpoint, first in self._first_results.items():
            if traces[endpoint].outcome is Outcome.UNSENT:
                traces[endpoint] = first
        return {e: t for e, t in traces.items() if t.hops or t.outcome is not Outcome.UNSENT}

    def _on_answer(self, topic: Topic, endpoint: Request) -> Experiment:
        address = endpoint.destination
        assert not isinstance(address, str)
        trace = self._traces[endpoint]
        reply = fact(Sign.PORT_CLOSED, "traced")
        if _was_answered(trace):
            sign = Sign.ANSWER if trace.outcome is Outcome.ANSWERED else Sign.PORT_CLOSED
            reply = fact(sign, "probe", speaker=Speaker.TARGET)._replace(fingerprint="probe")
        decoys = tuple((Role.DEAD, each) for each in at_decoys(self._run.plan, endpoint))
        traced = topic._replace(address=address, port=endpoint.port, variation="traced")
        return Experiment(traced, endpoint, decoys, reply=reply.with_detail(responder=THE_TARGET))

    def _late_answers(self) -> Iterator[Experiment]:
        for group, chosen in self._chosen.items():
            topic = group.conclusion.topic
            for endpoint in chosen if topic.purpose is Purpose.DENIED else ():
                if endpoint in self._traces and _is_surprise(group.finding, self._traces[endpoint]):
                    yield self._on_answer(topic, endpoint)

    def _maybe_rate_limited(self) -> list[Request]:
        """The check and the other traces may have used up the errors that a router allows itself.

        Where no router has ever answered, there is nothing to wait for.
        """
        rejected = {
            endpoint
            for group, chosen in self._chosen.items()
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
        try:
            self._trace_all(list(dict.fromkeys(e for each in self._chosen.values() for e in each)))
            self._first_results = self._traces
            self._trace_all(self._maybe_rate_limited())
        except KeyboardInterrupt:
            self._run.settle(self._late_answers(), may_send=False)
            raise
        self._run.settle(self._late_answers())

    def leaks(self) -> list[Conclusion]:
        """The answers that only a trace got, and that no decoy explains away."""
        return [each for each in self._run.conclusions if each.result is Result.LEAK]

    def explained(self, group: FindingGroup) -> Finding:
        if not _needs_explaining(group):
            return group.finding
        if group.conclusion.topic.variation == "traced":
            chosen = list(group.probes())
        else:
            leaked = {each.subject for each in self.leaks()}
            chosen = [each for each in self._chosen.get(group, ()) if each not in leaked]
        failure = next((self._failures[e] for e in chosen if e in self._failures), None)
        return replace(
            group.finding,
            explanation=_why_no_path(group) or failure,
            traces=tuple(self._traces[each] for each in chosen if each in self._traces),
        )

    def warnings(self) -> Iterator[str]:
        for late in (each for each in self._run.conclusions if each.result is not Result.LEAK):
            _, address, protocol, port, _ = endpoint = late.subject
            where = f"{with_port(address, port) if port else address} by {protocol}"
            is_alike = late.ground in (Ground.ALIKE, Ground.AS_DECOY)
            doubt = "A decoy is answered too." if is_alike else "A firewall may have sent that."
            yield (
                f"A trace to {where} heard from the denied address, though the check had not."
                f" {self._traces[endpoint].reason} {doubt} The verdict stands; check again."
            )

    def notes(self) -> Iterator[str]:
        leaks = others = 0
        for group, chosen in self._chosen.items():
            if is_leak(group):
                leaks += group.size - len(chosen)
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
