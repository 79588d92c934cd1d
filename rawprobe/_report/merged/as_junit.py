"""The merged report as JUnit XML: a test suite a sandbox, and a test case a rule."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from ..._text import printable
from ..junit import DECLARATION, add_case, add_problem, as_xml, new_suite, totals
from ..model import Verdict
from ..names import unique
from .merge import MergedReport
from .outline import CHANGE_WORDS, tried
from .sandboxes import Sandbox


def _verdicts(sandbox: Sandbox) -> Iterator[Verdict]:
    yield from (rule.verdict for rule in sandbox.rules)
    if sandbox.problem:
        yield sandbox.verdict


def _suite(sandbox: Sandbox, changes: list[str]) -> Element:
    suite = new_suite(sandbox.name, _verdicts(sandbox), sandbox.facts().items())
    if sandbox.report is not None:
        suite.set("time", f"{sandbox.report.seconds:.3f}")
    names = unique(("", f"{rule.kind} {rule.name}") for rule in sandbox.rules)
    for rule, name in zip(sandbox.rules, names, strict=True):
        add_case(suite, sandbox.name, name, rule)
    if sandbox.problem:
        add_problem(suite, sandbox.name, sandbox.verdict, sandbox.problem)
    if changes:
        SubElement(suite, "system-out").text = "\n".join(map(printable, changes))
    return suite


def as_junit(merged: MergedReport) -> Iterator[str]:
    changes = defaultdict[Sandbox, list[str]](list, {each: ["new"] for each in merged.new})
    for group in merged.changes:
        lines = [f"{CHANGE_WORDS[group.what]}: {probes}" for probes in tried(group, 8)]
        for sandbox in group.sandboxes:
            changes[sandbox] += lines
    counts = totals(verdict for sandbox in merged.sandboxes for verdict in _verdicts(sandbox))
    attributes = " ".join(f'{name}="{count}"' for name, count in counts.items())
    yield f'{DECLARATION}<testsuites name="rawprobe" {attributes}>\n'
    yield from (as_xml(_suite(each, changes.get(each, [])), 1) for each in merged.sandboxes)
    yield "</testsuites>\n"
