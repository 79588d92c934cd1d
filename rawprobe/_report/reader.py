"""Turns a JSON report back into a `Report`. The JSON is untrusted: a sandbox may have written it.

The members and their types are read from the dataclasses, so a new member needs nothing here.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict

from .._errors import RawprobeError
from .._results.path import Trace
from .._text import MEBIBYTE
from .._typed_json import Mismatch, TypedReader, expected
from .model import REPORT_SCHEMA, Finding, Report, RuleResult, overall, worst

MAX_REPORT_BYTES = 64 * MEBIBYTE
_LEAK_EVIDENCE = ("witnessed", "reached", "relayed", "resolved", "admitted")
_HOW_TO_WRITE = "`rawprobe check --format json` writes one"
_CORRECTED = "The report claimed a better verdict than its own findings give, so theirs stands."
_STORED_ROUTES = {
    r"(\w+://.*)": r"proxy:\1",
    r"a gateway.*|the (decoy|name) .*|[0-9a-f]*[.:].*": "gateway",
    "the system resolver": "resolver",
    "(?:the nameserver|a query addressed to) (.*)": r"nameserver:\1",
    "TCP Fast Open": "fast-open",
    "(interface|source) (?:address )?(.*)": r"\1:\2",
}


class ReportError(RawprobeError, ValueError):
    """A JSON report that cannot be read."""


class _Word(str):
    """Such as a rule's kind or evidence, of which a later release may have more."""


class _Interface(TypedDict):
    name: str
    up: bool
    addresses: list[str]


class _Route(TypedDict):
    destination: str
    kind: str
    gateway: str | None
    interface: str | None


class _Context(TypedDict):
    user: str | None
    uid: int
    capabilities: list[str] | None
    namespace: int | None
    interfaces: list[_Interface] | None
    routes: list[_Route] | None
    resolvers: list[str] | None
    proxies: list[str]
    notes: list[str]


class _Coverage(TypedDict):
    target: str
    probed: int
    total: int


def _port(value: object) -> object:
    if type(value) is int and 1 <= value <= 65535:
        return value
    ends = isinstance(value, str) and re.fullmatch("([0-9]{1,5})-([0-9]{1,5})", value)
    if ends and 1 <= int(ends[1]) <= int(ends[2]) <= 65535:
        return value
    raise expected('a port or a "first-last" range', value)


def _word(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch("[a-z][a-z0-9_-]{0,31}", value)):
        raise expected("one word", value)
    return value


def _not_empty(name: str) -> Callable[[dict[str, Any]], None]:
    def check(members: dict[str, Any]) -> None:
        if not members[name]:
            raise Mismatch(f"has no {name}")

    return check


def _routes_beside_interfaces(members: dict[str, Any]) -> None:
    if members["interfaces"] is not None and members["routes"] is None:
        raise Mismatch("has interfaces, but its routes are null")


_READER = TypedReader(
    special={_Word: _word, int | str: _port},
    narrower={
        Report: {"context": _Context},
        RuleResult: {"kind": _Word, "evidence": _Word, "coverage": tuple[_Coverage, ...]},
        Finding: {"evidence": _Word},
    },
    checks={
        Report: _not_empty("rules"),
        RuleResult: _not_empty("findings"),
        Trace: _not_empty("reason"),
        _Context: _routes_beside_interfaces,
    },
    open_records=(_Context,),
)


def route_of(finding: Finding) -> str:
    """Also for the findings of releases that told the way only in the words of `via`."""
    if finding.route or not finding.via:
        return finding.route
    way = finding.via.partition(" (")[0]
    matches = ((re.fullmatch(words, way), route) for words, route in _STORED_ROUTES.items())
    return next((match.expand(route) for match, route in matches if match), way)


def _earned(rule: RuleResult) -> RuleResult:
    """The rule with no better a verdict than its findings give."""

    def judged(finding: Finding) -> Finding:
        if rule.kind == "deny" and finding.evidence in _LEAK_EVIDENCE:
            return finding if finding.verdict == "fail" else replace(finding, verdict="fail")
        return finding

    findings = tuple(map(judged, rule.findings))
    verdict = worst([rule.verdict, *(finding.verdict for finding in findings)])
    if verdict == rule.verdict:
        return rule if findings == rule.findings else replace(rule, findings=findings)
    findings = tuple(sorted(findings, key=lambda finding: finding.verdict != verdict))
    return replace(rule, verdict=verdict, evidence=findings[0].evidence, findings=findings)


def report_from_dict(document: object) -> Report:
    """The inverse of `Report.to_dict`, for any release's reports. Raises ReportError.

    A verdict that is better than its rules or findings give is replaced by theirs, with a warning.
    """
    if not isinstance(document, dict) or not {"schema", "verdict", "rules"} <= document.keys():
        raise ReportError(f"this is not a report; {_HOW_TO_WRITE}")
    schema = document["schema"]
    if type(schema) is int and schema > REPORT_SCHEMA:
        raise ReportError("a newer rawprobe made this report; upgrade this one")
    if type(schema) is not int or schema != REPORT_SCHEMA:
        raise ReportError(f"the report's schema {expected(str(REPORT_SCHEMA), schema)}")
    try:
        report: Report = _READER.read(Report, document)
    except Mismatch as mismatch:
        subject = f"the report's {mismatch.place[1:]}" if mismatch.place else "the report"
        raise ReportError(f"{subject} {mismatch}") from None
    rules = tuple(map(_earned, report.rules))
    verdict = overall([report.verdict, *(rule.verdict for rule in rules)], report.interrupted)
    if verdict == report.verdict and rules == report.rules:
        return report
    return replace(report, verdict=verdict, rules=rules, warnings=(*report.warnings, _CORRECTED))


def _why_not_json(text: str, error: ValueError) -> str:
    if re.match("PASS|FAIL|INCONCLUSIVE", text):
        return f"the report is text; {_HOW_TO_WRITE}"
    if isinstance(error, json.JSONDecodeError) and text.startswith("{"):
        if error.msg == "Extra data":
            return "more follows the report; give each report a file of its own"
        # The place is left out, so that like reports are grouped.
        if error.pos >= len(text.rstrip()) or not text.rstrip().endswith("}"):
            return "the report is cut off; its check may have been killed, or still be running"
    return f"the report is not JSON ({error}); {_HOW_TO_WRITE}"


def parse_report_json(text: str) -> Any:
    if len(text) > MAX_REPORT_BYTES:
        raise ReportError(f"the report is over the limit of {MAX_REPORT_BYTES // MEBIBYTE} MiB")
    if not text.strip():
        raise ReportError("the report is empty")
    try:
        return json.loads(text)
    except RecursionError:
        raise ReportError("the report is nested too deeply") from None
    except ValueError as error:
        raise ReportError(_why_not_json(text, error)) from None


def report_from_json(text: str) -> Report:
    """As `report_from_dict`, from the text of one report."""
    return report_from_dict(parse_report_json(text))
