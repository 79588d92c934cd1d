"""The merged report as JSON, which schemas/merged-report.schema.json describes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from .merge import Group, MergedReport
from .sandboxes import STATES, Sandbox

MERGED_SCHEMA = 1


def is_merged_json(start: bytes) -> bool:
    return b'\n  "counts": {\n' in start


def _names(sandboxes: Iterable[Sandbox]) -> list[str]:
    return [sandbox.name for sandbox in sandboxes]


def _sandbox(sandbox: Sandbox) -> dict[str, Any]:
    report = sandbox.report
    facts = ("started", "version", "hostname", "policy_digest")
    return {
        "name": sandbox.name,
        "verdict": sandbox.verdict,
        "state": sandbox.state,
        "status": sandbox.status,
        "problem": sandbox.problem,
        "file": sandbox.file or None,
        **{fact: getattr(report, fact, None) for fact in facts},
        "labels": {} if report is None else report.labels,
        "earlier_verdict": sandbox.earlier and sandbox.earlier.verdict,
        "rules": [
            {"name": r.name, "kind": r.kind, "verdict": r.verdict, "evidence": r.evidence}
            for r in sandbox.rules
        ],
        "path": sandbox.short_file,
        "report": sandbox.whole_report(),
    }


def _group(group: Group, member: str) -> dict[str, Any]:
    return {
        member: group.what,
        "rule": group.rule.name,
        "kind": group.rule.kind,
        "sandboxes": _names(group.sandboxes),
        "findings": [finding.to_dict() for finding in group.rule.findings],
    }


def _list(key: str, items: Iterable[object]) -> Iterator[str]:
    """An item a line, so that the whole is never held in memory, and grep finds a sandbox."""
    yield f',\n  "{key}": ['
    for position, item in enumerate(items):
        yield f"{',' * bool(position)}\n    {json.dumps(item)}"
    yield "\n  ]"


def as_json(merged: MergedReport) -> Iterator[str]:
    head = {
        "schema": MERGED_SCHEMA,
        "verdict": merged.verdict,
        "counts": {state: merged.counts[state] for state in STATES},
        "compared": merged.is_compared,
    }
    yield json.dumps(head, indent=2).removesuffix("\n}")
    yield from _list("groups", (_group(group, "state") for group in merged.groups))
    yield from _list("changes", (_group(group, "change") for group in merged.changes))
    yield from _list("new", _names(merged.new))
    yield from _list("missing", _names(merged.missing))
    warnings = merged.warnings.items()
    yield from _list("warnings", ({"warning": w, "sandboxes": _names(s)} for w, s in warnings))
    yield from _list("gaps", (asdict(g) | {"sandboxes": _names(s)} for g, s in merged.gaps.items()))
    yield from _list("sandboxes", map(_sandbox, merged.sandboxes))
    yield "\n}\n"
