"""The merged report as JUnit XML: a test suite a sandbox, and a test case a rule."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

from ..._text import printable
from ..text import rule_lines
from .as_text import CHANGE_WORDS, tried
from .merge import MergedReport
from .sandboxes import Sandbox

_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


def _verdicts(sandbox: Sandbox) -> Iterator[str]:
    yield from (rule.verdict for rule in sandbox.rules)
    if sandbox.problem:
        yield sandbox.verdict


def _totals(verdicts: Counter[str]) -> dict[str, str]:
    counts = verdicts.total(), verdicts["fail"], verdicts["inconclusive"], 0
    return dict(zip(("tests", "failures", "errors", "skipped"), map(str, counts), strict=True))


def _suite(sandbox: Sandbox, changes: list[str]) -> ElementTree.Element:
    def add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})

    totals = _totals(Counter(_verdicts(sandbox)))
    suite = ElementTree.Element("testsuite", {"name": printable(sandbox.name), **totals})
    properties = add(suite, "properties")
    for name, value in sandbox.facts().items():
        add(properties, "property", name=name, value=value)
    if sandbox.report is not None:
        suite.set("time", f"{sandbox.report.seconds:.3f}")
    for rule in sandbox.rules:
        case = add(suite, "testcase", classname=sandbox.name, name=f"{rule.kind} {rule.name}")
        if not rule:
            message = f"{rule.verdict}: {rule.findings[0].reason}"
            detail = add(case, _ELEMENTS[rule.verdict], type=rule.evidence, message=message)
            detail.text = "\n".join(rule_lines(rule))
    if sandbox.problem:
        case = add(suite, "testcase", classname=sandbox.name, name="completed")
        add(case, _ELEMENTS[sandbox.verdict], type="untested", message=sandbox.problem)
    if changes:
        add(suite, "system-out").text = "\n".join(map(printable, changes))
    return suite


def as_junit(merged: MergedReport) -> Iterator[str]:
    changes = defaultdict[Sandbox, list[str]](list, {each: ["new"] for each in merged.new})
    for group in merged.changes:
        lines = [f"{CHANGE_WORDS[group.what]}: {probes}" for probes in tried(group, 8)]
        for sandbox in group.sandboxes:
            changes[sandbox] += lines
    totals = _totals(Counter(v for sandbox in merged.sandboxes for v in _verdicts(sandbox)))
    attributes = " ".join(f'{name}="{count}"' for name, count in totals.items())
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="rawprobe" {attributes}>\n'
    for sandbox in merged.sandboxes:
        suite = _suite(sandbox, changes.get(sandbox, []))
        ElementTree.indent(suite, level=1)
        yield f"  {ElementTree.tostring(suite, encoding='us-ascii').decode()}\n"
    yield "</testsuites>\n"
