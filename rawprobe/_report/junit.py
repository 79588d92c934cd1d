"""JUnit XML: a test case a rule. Inconclusive is an error, since CI treats a skip as success."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._text import printable
from .model import Report, RuleResult, Verdict
from .names import unique
from .outline import text_of
from .rules import rule_lines
from .text import render_text

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {key: printable(text) for key, text in attributes.items()})


def totals(verdicts: Iterable[Verdict]) -> dict[str, str]:
    tally = Counter(verdicts)
    counts = tally.total(), tally["fail"], tally["inconclusive"], 0
    return dict(zip(("tests", "failures", "errors", "skipped"), map(str, counts), strict=True))


def new_suite(name: str, verdicts: Iterable[Verdict], facts: Iterable[tuple[str, str]]) -> Element:
    suite = Element("testsuite", {"name": printable(name), **totals(verdicts)})
    properties = _add(suite, "properties")
    for key, value in facts:
        _add(properties, "property", name=key, value=value)
    return suite


def add_case(suite: Element, classname: str, name: str, rule: RuleResult) -> Element:
    """GitLab keeps only the first of the cases that share both names."""
    case = _add(suite, "testcase", classname=classname, name=name)
    if not rule:
        message = f"{rule.verdict}: {rule.findings[0].reason}"
        detail = _add(case, _ELEMENTS[rule.verdict], type=rule.evidence, message=message)
        detail.text = text_of(rule_lines(rule))
    return case


def add_problem(suite: Element, classname: str, verdict: Verdict, problem: str) -> None:
    case = _add(suite, "testcase", classname=classname, name="completed")
    _add(case, _ELEMENTS[verdict], type="untested", message=problem)


def as_xml(element: Element, level: int = 0) -> str:
    indent(element, level=level)
    return f"{'  ' * level}{tostring(element, encoding='us-ascii').decode()}\n"


def _facts(report: Report) -> Iterator[tuple[str, object]]:
    yield from {"verdict": report.verdict, **report.context}.items()
    for name in ("started", "version", "hostname", "policy_digest", "witness"):
        yield name, getattr(report, name)
    if report.claim:
        yield from (("claim", report.claim.kind), ("accepted", report.claim.accepted))
    yield from ((f"label.{key}", value) for key, value in report.labels.items())
    yield from ((f"gap.{gap.kind}", f"{gap.what} {gap.remedy}") for gap in report.gaps)


def render_junit(report: Report) -> str:
    verdicts = [rule.verdict for rule in report.rules]
    if report.interrupted:
        verdicts.append("inconclusive")
    facts = ((k, v if isinstance(v, str) else json.dumps(v)) for k, v in _facts(report))
    suite = new_suite("rawprobe", verdicts, facts)
    names = unique((rule.kind, rule.name) for rule in report.rules)
    for rule, name in zip(report.rules, names, strict=True):
        case = add_case(suite, f"rawprobe.{rule.kind}", name, rule)
        if rule:
            _add(case, "system-out").text = text_of(rule_lines(rule))
    if report.interrupted:
        add_problem(suite, "rawprobe", "inconclusive", "The check was interrupted.")
    _add(suite, "system-out").text = render_text(report)
    suites = Element("testsuites", {"name": "rawprobe", **totals(verdicts)})
    suites.append(suite)
    for element in (suites, suite):
        element.set("time", f"{report.seconds:.3f}")
    return DECLARATION + as_xml(suites)
