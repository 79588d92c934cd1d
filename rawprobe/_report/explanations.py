"""The lines that `--explain` adds to a rule."""

from collections.abc import Iterator

from .._results.outcome import Outcome
from .._results.path import Trace
from .._text import abridged
from .model import Finding, RuleResult
from .outline import Line
from .trace_table import rejection, way


def _story(finding: Finding, trace: Trace) -> str:
    if finding.outcome == "rejected" and trace.outcome is Outcome.TIMEOUT:
        path = way([*(hop.address for hop in trace.hops), None])
        return f"{path}; the check's rejection by {finding.responder} did not come again."
    if not trace.hops:
        is_silent = trace.outcome is Outcome.TIMEOUT
        return "No hop answered, not even the first." if is_silent else trace.reason
    last, path = trace.hops[-1], way(hop.address for hop in trace.hops)
    if trace.reached and finding.evidence == "intercepted":
        return f"{path}; hop {last.ttl} answers in the target's name."
    if trace.outcome is Outcome.REJECTED:
        return f"{path}; rejected by {last.address}: {rejection(last, trace)}."
    if trace.outcome is Outcome.CLOSED and trace.protocol == "tcp":
        return f"{path}; the reset comes from hop {last.ttl}."
    if trace.reached:
        return path
    if trace.outcome is not Outcome.TIMEOUT:
        return f"{path}; {trace.reason[0].lower()}{trace.reason[1:]}"
    if finding.evidence == "reached":
        return f"{path}; this time nothing answered beyond hop {last.ttl}."
    return f"{path}; the last hop that answered is {last.address}."


def _methods(traces: list[Trace], most: int) -> str:
    ports: dict[str, list[str]] = {}
    for trace in sorted(traces, key=lambda trace: (trace.protocol, trace.port or 0)):
        ports.setdefault(trace.protocol, []).append(str(trace.port or ""))
    return ", ".join(f"{name} {abridged(each, most, ',')}".strip() for name, each in ports.items())


def explanation_lines(rule: RuleResult, most: int) -> Iterator[Line]:
    """Traces that went the same way share a line, and so do findings with the same words."""
    alike: dict[tuple[str, str], list[Trace]] = {}
    targets: dict[str, dict[str, None]] = {}
    for finding in rule.findings:
        for trace in finding.traces:
            alike.setdefault((trace.address, _story(finding, trace)), []).append(trace)
        if finding.explanation:
            targets.setdefault(finding.explanation, {})[finding.target] = None
    for (address, story), traces in alike.items():
        yield Line(story, "path", f"{_methods(traces, 2 * most)} to {address}", 1)
    for words, names in targets.items():
        yield Line(words, "why", abridged(list(names), most), 1)
