"""JUnit XML: a test case a rule. Inconclusive is an error, since CI treats a skip as success."""

import json
from collections.abc import Iterator
from xml.etree import ElementTree

from .._text import printable
from .model import Report
from .text import render_text, rule_lines

_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


def _properties(report: Report) -> Iterator[tuple[str, object]]:
    yield from {"verdict": report.verdict, **report.context}.items()
    for name in ("started", "version", "hostname", "policy_digest"):
        yield name, getattr(report, name)
    yield from ((printable(f"label.{key}"), value) for key, value in report.labels.items())
    yield from ((f"gap.{gap.kind}", f"{gap.what} {gap.remedy}") for gap in report.gaps)


def render_junit(report: Report) -> str:
    suites = ElementTree.Element("testsuites", name="rawprobe")
    suite = ElementTree.SubElement(suites, "testsuite", name="rawprobe")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in _properties(report):
        text = value if isinstance(value, str) else json.dumps(value)
        ElementTree.SubElement(properties, "property", name=name, value=printable(text))
    for rule in report.rules:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"rawprobe.{rule.kind}", name=printable(rule.name)
        )
        if rule:
            detail = ElementTree.SubElement(case, "system-out")
        else:
            message = printable(f"{rule.verdict}: {rule.findings[0].reason}")
            detail = ElementTree.SubElement(
                case, _ELEMENTS[rule.verdict], type=rule.evidence, message=message
            )
        detail.text = "\n".join(rule_lines(rule))
    if report.interrupted:
        case = ElementTree.SubElement(suite, "testcase", classname="rawprobe", name="completed")
        ElementTree.SubElement(case, "error", type="untested", message="The check was interrupted.")
    ElementTree.SubElement(suite, "system-out").text = render_text(report)
    for element in (suites, suite):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(suite.findall(f".//{tag}"))))
        element.set("time", f"{report.seconds:.3f}")
    suite.set("skipped", "0")
    ElementTree.indent(suites)
    body = ElementTree.tostring(suites, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
