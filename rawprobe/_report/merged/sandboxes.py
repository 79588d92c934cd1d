"""Finds and reads report files. Each gives a `Sandbox`, whether or not it can be read."""

import os
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from ..._isolation.report import Report, RuleResult, Verdict
from ..._isolation.report_reader import MAX_REPORT_BYTES, ReportError, report_from_json
from ..._isolation.scope.near_misses import NONCE
from ..._text import read_text
from ..text import context_lines

NOT_RUN = "the check did not run"
"""The name of the one rule in a report that stands in for a check."""

State = Literal["leaking", "down", "unproven", "passed"]
Status = Literal["read", "unreadable", "missing"]
STATES: dict[State, str] = {
    "leaking": "leaking",
    "down": "allowed but not working",
    "unproven": "not proven",
    "passed": "passed",
}
_Shared = TypeVar("_Shared", bound=Hashable)


def state_of(verdict: Verdict, kind: str = "deny") -> State:
    if verdict == "fail":
        return "down" if kind == "allow" else "leaking"
    return "passed" if verdict == "pass" else "unproven"


@dataclass(slots=True, eq=False)
class Sandbox:
    """One row of the merged report."""

    name: str
    file: str
    short_file: str
    """Below the folder that holds all the reports, so the same from one day to the next."""
    status: Status
    report: Report | None = None
    """Without its context."""
    context: tuple[str, ...] = ()
    problem: str | None = None
    """What keeps it from a pass, apart from its rules."""
    earlier: "Sandbox | None" = None

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.report is None else self.report.verdict

    @property
    def rules(self) -> tuple[RuleResult, ...]:
        return () if self.report is None else self.report.rules

    @property
    def state(self) -> State:
        failed = {rule.kind for rule in self.rules if rule.verdict == "fail"}
        return state_of(self.verdict, "allow" if failed == {"allow"} else "deny")

    @property
    def label(self) -> str:
        return "" if self.report is None else self.report.labels.get("sandbox", "")

    @property
    def own_name(self) -> str:
        """Empty if the report does not say where it was made."""
        return "" if self.report is None else self.label or self.report.hostname or ""

    def facts(self) -> dict[str, str]:
        """Where, when and with what it was checked."""
        names = ("started", "hostname", "version", "policy_digest")
        facts = {"file": self.file} | {name: getattr(self.report, name, "") for name in names}
        labels = {} if self.report is None else self.report.labels
        facts |= {f"label.{key}": value for key, value in labels.items()}
        return {name: value for name, value in facts.items() if value}


def _without_chance(text: str) -> str:
    """What is picked anew for each check would keep like findings apart, and look like a change:
    the made-up name, and the port of a proxy that the sandbox starts for itself, as Codex does."""
    text = re.sub("rp--[0-9a-f]{16}", NONCE, text)
    return re.sub(r"(://(?:127\.0\.0\.1|localhost|\[::1\]):)[3-6][0-9]{4}\b", r"\1PORT", text)


class _Reader:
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

    def read(self, file: str, short_file: str) -> Sandbox:
        try:
            text = read_text(file, "report", MAX_REPORT_BYTES, ReportError)
            report = report_from_json(_without_chance(text))
        except ReportError as error:
            cause = str(error).replace(f" report {file}", " report", 1)
            is_there = file == "-" or os.path.exists(file)
            status: Status = "unreadable" if is_there else "missing"
            return Sandbox(short_file, file, short_file, status, problem=_sentence(cause))
        rules = tuple(self._shared_rule(rule) for rule in report.rules if not _stands_in(rule))
        kept = replace(
            report,
            rules=rules,
            context={},
            notes=self._shared((*report.notes, *report.context["notes"])),
            warnings=self._shared(report.warnings),
            gaps=self._shared(report.gaps),
        )
        context = tuple(map(self._shared, context_lines(report.context, 8))) if rules else ()
        sandbox = Sandbox("", file, short_file, "read", kept, context, _problem(report))
        sandbox.name = sandbox.own_name or short_file
        return sandbox


def _sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def _stands_in(rule: RuleResult) -> bool:
    return (rule.name, rule.verdict) == (NOT_RUN, "inconclusive")


def _problem(report: Report) -> str | None:
    for rule in report.rules:
        if _stands_in(rule):
            return f"{_sentence(NOT_RUN)} {rule.findings[0].reason}"
    if report.interrupted:
        return "The check was interrupted."
    if not any(f.verdict == report.verdict for rule in report.rules for f in rule.findings):
        return f"The report's verdict is {report.verdict}, though none of its findings says why."
    return None


def is_report_name(name: str) -> bool:
    return name.lower().endswith(".json") and not name.startswith(".")


def _below(top: str, left_out: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """Each report file below a folder, or a path with what is wrong with it."""
    errors: list[OSError] = []
    visited = {*left_out, os.path.realpath(top)}
    for folder, folders, names in os.walk(top, onerror=errors.append, followlinks=True):
        listed, folders[:] = sorted(name for name in folders if not name.startswith(".")), []
        for name in listed:
            if (real := os.path.realpath(os.path.join(folder, name))) not in visited:
                visited.add(real)
                folders.append(name)
        real_folder = os.path.realpath(folder)
        for name in sorted(filter(is_report_name, names)):
            if os.path.join(real_folder, name) in left_out:
                continue
            path = os.path.join(folder, name)
            # A pipe may never be written to.
            is_special = not os.path.isfile(path) and os.path.exists(path)
            yield path, "This is not a regular file." if is_special else None
    yield from ((error.filename, f"Cannot list the folder: {error.strerror}.") for error in errors)


def _identity(path: str) -> Hashable:
    """The same for two names of one file."""
    folder, name = os.path.split(path)
    try:
        found = os.stat(folder or os.curdir)
    except OSError:
        return path
    return found.st_dev, found.st_ino, name


def read_sandboxes(paths: Sequence[str], left_out: Sequence[str] = ()) -> list[Sandbox]:
    """From files and folders. The search of a folder passes over what is `left_out`."""
    reader, sandboxes, seen = _Reader(), list[Sandbox](), set[Hashable]()
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders] or [os.sep])
    skipped = set(map(os.path.realpath, left_out))
    for path in paths:
        found = list(_below(path, skipped)) if os.path.isdir(path) else [(path, None)]
        for file, problem in found or [(path, "The folder holds no report (*.json).")]:
            if (identity := _identity(file)) in seen:
                continue
            seen.add(identity)
            short_file = os.path.abspath(file)[len(root) :].lstrip(os.sep) or file
            if problem:
                status: Status = "unreadable" if found else "missing"
                sandboxes.append(Sandbox(short_file, file, short_file, status, problem=problem))
            else:
                sandboxes.append(reader.read(file, "standard input" if file == "-" else short_file))
    return sandboxes
