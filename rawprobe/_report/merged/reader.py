"""Turns the text of a report, or of a merged report, into sandboxes."""

import json
import os
import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypeVar

from ..._text_file import read_text
from ..model import NONCE, NOT_RUN, Report, RuleResult, is_placeholder
from ..reader import MAX_REPORT_BYTES, ReportError, parse_report_json, report_from_dict
from .as_json import MERGED_SCHEMA
from .sandboxes import Sandbox, Status

_Shared = TypeVar("_Shared", bound=Hashable)


def _normalized(text: str) -> str:
    """What is picked anew for each check would keep like findings apart, and look like a change:
    the made-up name, and the port of a proxy that the sandbox starts for itself, as Codex does."""
    text = re.sub("rp--[0-9a-f]{16}", NONCE, text)
    return re.sub(r"(://(?:127\.0\.0\.1|localhost|\[::1\]):)[3-6][0-9]{4}\b", r"\1PORT", text)


def _sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def _problem(report: Report) -> str | None:
    for rule in report.rules:
        if is_placeholder(rule):
            return f"{_sentence(NOT_RUN)} {rule.findings[0].reason}"
    if report.interrupted:
        return "The check was interrupted."
    if not any(f.verdict == report.verdict for rule in report.rules for f in rule.findings):
        return f"The report's verdict is {report.verdict}, though none of its findings says why."
    return None


def _rows(merged: dict[str, Any]) -> list[dict[str, Any]]:
    if merged.get("schema") != MERGED_SCHEMA:
        raise ReportError("another release of rawprobe made this merged report")
    rows = merged["sandboxes"]
    if not (rows and isinstance(rows, list) and all(map(_is_row, rows))):
        raise ReportError("the merged report's sandboxes are not as rawprobe writes them")
    return rows


def _is_row(row: object) -> bool:
    kinds = {"name": str, "path": str, "file": str | None, "problem": str | None, "report": object}
    return isinstance(row, dict) and all(
        key in row and isinstance(row[key], kind) for key, kind in kinds.items()
    )


class Reader:
    """Most sandboxes say the same, so what is alike is kept once."""

    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}
        self._rules: dict[Hashable, RuleResult] = {}

    def _shared(self, value: _Shared) -> _Shared:
        shared: _Shared = self._values.setdefault(value, value)
        return shared

    def _shared_rule(self, rule: RuleResult) -> RuleResult:
        # Traces differ, but are left out of a finding's hash.
        if any(finding.traces for finding in rule.findings):
            return rule
        return self._rules.setdefault((replace(rule, coverage=()), repr(rule.coverage)), rule)

    def sandbox(self, document: object, file: str, short_file: str) -> Sandbox:
        try:
            report = report_from_dict(document)
        except ReportError as error:
            return Sandbox(
                short_file, file, short_file, "unreadable", problem=_sentence(str(error))
            )
        kept = replace(
            report,
            rules=tuple(map(self._shared_rule, report.rules)),
            context={},
            notes=self._shared(report.notes),
            warnings=self._shared(report.warnings),
            gaps=self._shared(report.gaps),
            claim=self._shared(report.claim),
        )
        context = self._shared(json.dumps(report.context))
        sandbox = Sandbox("", file, short_file, "read", kept, context, _problem(report))
        sandbox.name = sandbox.own_name or short_file
        return sandbox

    def _from_row(self, row: dict[str, Any], merged_file: str) -> Sandbox:
        """Only its report can earn it a pass, whatever else the row says."""
        file, short_file = row["file"] or "", row["path"]
        if row["report"] is not None:
            sandbox = self.sandbox(row["report"], file, short_file)
        else:
            status: Status = "missing" if row.get("status") == "missing" else "unreadable"
            problem = row["problem"] or "The merged report holds no report of it."
            sandbox = Sandbox(row["name"], file, short_file, status, problem=problem)
        sandbox.merged_file = merged_file
        return sandbox

    def read(self, file: str, short_file: str) -> list[Sandbox]:
        """At least one."""
        try:
            text = read_text(file, "report", MAX_REPORT_BYTES, ReportError)
            document = parse_report_json(_normalized(text))
            if isinstance(document, dict) and "sandboxes" in document and "rules" not in document:
                return [self._from_row(row, short_file) for row in _rows(document)]
        except ReportError as error:
            cause = str(error).replace(f" report {file}", " report", 1)
            status: Status = "unreadable" if file == "-" or os.path.exists(file) else "missing"
            return [Sandbox(short_file, file, short_file, status, problem=_sentence(cause))]
        return [self.sandbox(document, file, short_file)]


def sandbox_of(report: Report) -> Sandbox:
    """As if it had been saved and read."""
    return Reader().sandbox(json.loads(_normalized(json.dumps(report.to_dict()))), "", "sandbox")
