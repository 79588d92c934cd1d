"""Verdicts in Prometheus's text format, as node_exporter's textfile collector reads it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from .._text import printable
from .model import WORST_FIRST, Report, Verdict, is_placeholder
from .names import unique

_GAUGES = {
    "verdict": "1 for the verdict of the last round, and 0 for the other two.",
    "rule_verdict": "The same for each rule.",
    "claim_info": "What a pass claims: targets, sandbox or none.",
    "accepted_info": "A kind of way out that was waived.",
    "last_round_timestamp_seconds": "When the last round ended, or 0 if none did.",
    "last_round_duration_seconds": "How long it took.",
}

_Sample = tuple[str, dict[str, str], float]


def _ended(report: Report) -> float:
    try:
        began = datetime.strptime(report.started or "", "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC)
    except ValueError:
        return 0
    return round(began.timestamp() + report.seconds, 3)


def _states(gauge: str, verdict: Verdict, **labels: str) -> Iterator[_Sample]:
    return ((gauge, labels | {"verdict": each}, int(each == verdict)) for each in WORST_FIRST)


def _samples(report: Report | None) -> Iterator[_Sample]:
    yield from _states("verdict", "inconclusive" if report is None else report.verdict)
    if report is None or any(map(is_placeholder, report.rules)):
        yield "last_round_timestamp_seconds", {}, 0
        return
    names = unique((rule.kind, rule.name) for rule in report.rules)
    for rule, name in zip(report.rules, names, strict=True):
        yield from _states("rule_verdict", rule.verdict, kind=rule.kind, rule=name)
    if claim := report.claim:
        yield "claim_info", {"claim": claim.kind}, 1
        kinds = unique(("", kind) for kind in claim.accepted)
        yield from (("accepted_info", {"kind": kind}, 1) for kind in kinds)
    yield "last_round_timestamp_seconds", {}, _ended(report)
    yield "last_round_duration_seconds", {}, round(report.seconds, 3)


def _own_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """With a prefix, so that none takes the place of ours or of Prometheus's."""
    keys = (key if key == "sandbox" else f"label_{key}" for key in labels)
    names = unique((("", re.sub("[^a-zA-Z0-9_]", "_", key)) for key in keys), "{}_{}")
    return dict(zip(names, labels.values(), strict=True))


def _pair(name: str, value: str) -> str:
    escaped = printable(value).replace("\\", r"\\").replace('"', r"\"")
    return f'{name}="{escaped}"'


def as_prometheus(reports: Sequence[tuple[Mapping[str, str], Report | None]]) -> Iterator[str]:
    """Each report comes with the labels that tell it from the others."""
    lines: dict[str, list[str]] = {gauge: [] for gauge in _GAUGES}
    for labels, report in reports:
        own = _own_labels(labels)
        for gauge, more, value in _samples(report):
            pairs = ",".join(_pair(*pair) for pair in (own | more).items())
            lines[gauge].append(f"rawprobe_{gauge}{pairs and f'{{{pairs}}}'} {value}\n")
    for gauge, meaning in _GAUGES.items():
        if lines[gauge]:
            yield f"# HELP rawprobe_{gauge} {meaning}\n# TYPE rawprobe_{gauge} gauge\n"
            yield from lines[gauge]
