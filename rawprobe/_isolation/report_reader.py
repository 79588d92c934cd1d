"""Turns a JSON report back into a `Report`. The JSON is untrusted: a sandbox may have written it.

The members and their types are read from the dataclasses, so a new member needs nothing here.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from types import NoneType
from typing import Any, Literal, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

from .._errors import RawprobeError
from .._results.outcome import Outcome
from .._results.path import Label, Trace
from .._text import MEBIBYTE, quoted
from .report import REPORT_SCHEMA, Finding, Report, RuleResult
from .verdict.judge import overall, worst

MAX_REPORT_BYTES = 64 * MEBIBYTE
_MAX_DEPTH = 8
# An IPv6 range can hold this many addresses.
_MAX_NUMBER = 1 << 128
_LEAK_EVIDENCE = ("witnessed", "reached", "relayed", "resolved", "admitted")
_HOW_TO_WRITE = "`rawprobe check --format json` writes one"
_CORRECTED = "The report claimed a better verdict than its own findings give, so theirs stands."

_Reader = Callable[[Any], Any]


class ReportError(RawprobeError, ValueError):
    """A JSON report that cannot be read."""


class _Mismatch(Exception):
    """A value of the wrong shape. Its place is filled in on the way out."""

    place = ""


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


def _expected(what: str, value: object) -> _Mismatch:
    shown = {list: "a list", dict: "an object", NoneType: "null"}.get(type(value))
    return _Mismatch(f"must be {what}, not {shown or quoted(value)}")


def _at(key: str | int, read: _Reader, value: object) -> Any:
    try:
        return read(value)
    except _Mismatch as mismatch:
        step = f"[{key}]" if isinstance(key, int) else f".{quoted(key)[1:-1]}"
        mismatch.place = step + mismatch.place
        raise


def _of_type(kind: type, what: str) -> _Reader:
    def read(value: object) -> object:
        if type(value) is not kind:
            raise _expected(what, value)
        return value

    return read


_text, _flag = _of_type(str, "text"), _of_type(bool, "true or false")
_list, _object = _of_type(list, "a list"), _of_type(dict, "an object")


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MAX_NUMBER:
        raise _expected("a whole number from 0 to 2^128", value)
    return value


def _amount(value: object) -> float:
    if type(value) is float and 0 <= value < math.inf:
        return value
    if type(value) is int and 0 <= value <= _MAX_NUMBER:
        return float(value)
    raise _expected("a number that is not negative", value)


def _port(value: object) -> object:
    if type(value) is int and 1 <= value <= 65535:
        return value
    ends = isinstance(value, str) and re.fullmatch("([0-9]{1,5})-([0-9]{1,5})", value)
    if ends and 1 <= int(ends[1]) <= int(ends[2]) <= 65535:
        return value
    raise _expected('a port or a "first-last" range', value)


def _word(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch("[a-z][a-z0-9_-]{0,31}", value)):
        raise _expected("one word", value)
    return value


def _anything(value: object, depth: int = 0) -> object:
    """A member that a later release added. It is kept, if it can be written out again."""
    if isinstance(value, dict | list):
        if depth == _MAX_DEPTH:
            raise _Mismatch("is nested too deeply")
        for item in value.values() if isinstance(value, dict) else value:
            _anything(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise _expected("a finite number", value)
    return value


def _one_of(choices: dict[str, object]) -> _Reader:
    def read(value: object) -> object:
        if not isinstance(value, str) or value not in choices:
            raise _expected(f"one of {', '.join(choices)}", value)
        return choices[value]

    return read


def _record(kind: Any, required: list[str]) -> _Reader:
    """Members that `kind` does not have are passed over, as the schema asks of readers."""
    hints = get_type_hints(kind) | _NARROWER.get(kind, {})
    readers = {name: _reader(hint) for name, hint in hints.items()}
    check = _CHECKS.get(kind)

    def read(value: Any) -> object:
        _object(value)
        for name in required:
            if name not in value:
                raise _Mismatch(f"has no {name!r}")
        members = {key: _at(key, readers[key], value[key]) for key in readers if key in value}
        if check:
            check(members)
        if kind is _Context:
            return {key: _at(key, _anything, item) for key, item in value.items()} | members
        return kind(**members)

    return read


@cache
def _reader(hint: Any) -> _Reader:
    origin, arguments = get_origin(hint), get_args(hint)
    simple = {str: _text, _Word: _word, bool: _flag, int: _count, float: _amount, Any: _anything}
    if hint in simple:
        return simple[hint]
    if hint == int | str:
        return _port
    if hint is Outcome:
        return _one_of({outcome.value: outcome for outcome in Outcome})
    if origin is Literal:
        return _one_of({choice: choice for choice in arguments})
    if is_dataclass(hint):
        members = fields(hint)
        return _record(hint, [m.name for m in members if m.default is m.default_factory is MISSING])
    if is_typeddict(hint) or hint is Label:
        return _record(hint, list(hint.__annotations__))
    item = _reader(arguments[1 if origin is dict else 0])
    if origin is dict:
        return lambda value: {key: _at(key, item, each) for key, each in _object(value).items()}
    if origin in (tuple, list):
        return lambda value: origin([_at(i, item, each) for i, each in enumerate(_list(value))])
    assert arguments[1:] == (NoneType,), hint
    return lambda value: None if value is None else item(value)


def _not_empty(name: str) -> Callable[[dict[str, Any]], None]:
    def check(members: dict[str, Any]) -> None:
        if not members[name]:
            raise _Mismatch(f"has no {name}")

    return check


def _routes_beside_interfaces(members: dict[str, Any]) -> None:
    if members["interfaces"] is not None and members["routes"] is None:
        raise _Mismatch("has interfaces, but its routes are null")


_NARROWER: dict[type, dict[str, Any]] = {
    Report: {"context": _Context},
    RuleResult: {"kind": _Word, "evidence": _Word, "coverage": tuple[_Coverage, ...]},
    Finding: {"evidence": _Word},
}
_CHECKS = {
    Report: _not_empty("rules"),
    RuleResult: _not_empty("findings"),
    Trace: _not_empty("reason"),
    _Context: _routes_beside_interfaces,
}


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
        raise ReportError(f"the report's schema {_expected(str(REPORT_SCHEMA), schema)}")
    try:
        report: Report = _reader(Report)(document)
    except _Mismatch as mismatch:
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
