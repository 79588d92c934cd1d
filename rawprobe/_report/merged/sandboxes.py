"""A sandbox as the merged report knows it, whether or not its report could be read."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from ..model import NOT_RUN as NOT_RUN
from ..model import Claim, Report, RuleResult, Verdict, is_placeholder
from ..surroundings import context_lines

State = Literal["leaking", "down", "unproven", "passed"]
Status = Literal["read", "unreadable", "missing"]
STATES: dict[State, str] = {
    "leaking": "leaking",
    "down": "allowed but not working",
    "unproven": "not proven",
    "passed": "passed",
}


def state_of(verdict: Verdict, kind: str = "deny") -> State:
    if verdict == "fail":
        return "down" if kind == "allow" else "leaking"
    return "passed" if verdict == "pass" else "unproven"


@dataclass(slots=True, eq=False)
class Sandbox:
    """One row of the merged report."""

    name: str
    file: str
    """Empty if it is known only from an earlier report."""
    short_file: str
    """Below the folder that holds all the reports, so the same from one day to the next."""
    status: Status
    report: Report | None = None
    """Without its context."""
    context_json: str = "{}"
    """The context, which takes far less memory as text."""
    problem: str | None = None
    """What keeps it from a pass, apart from its rules."""
    earlier: "Sandbox | None" = None
    merged_file: str = ""
    """The `short_file` of the merged report that it was read from, if any."""

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.report is None else self.report.verdict

    @property
    def rules(self) -> tuple[RuleResult, ...]:
        rules = () if self.report is None else self.report.rules
        return tuple(rule for rule in rules if not is_placeholder(rule))

    @property
    def state(self) -> State:
        failed = {rule.kind for rule in self.rules if rule.verdict == "fail"}
        return state_of(self.verdict, "allow" if failed == {"allow"} else "deny")

    @property
    def claim(self) -> Claim | None:
        return None if self.report is None else self.report.claim

    @property
    def label(self) -> str:
        return "" if self.report is None else self.report.labels.get("sandbox", "")

    @property
    def own_name(self) -> str:
        """Empty if the report does not say where it was made."""
        return "" if self.report is None else self.label or self.report.hostname or ""

    def facts(self) -> dict[str, str]:
        """Where, when and with what it was checked."""
        names = ("started", "hostname", "version", "policy_digest", "witness")
        facts = {"file": self.file} | {name: getattr(self.report, name, "") for name in names}
        if self.claim:
            facts |= {"claim": self.claim.kind, "accepted": ", ".join(self.claim.accepted)}
        labels = {} if self.report is None else self.report.labels
        facts |= {f"label.{key}": value for key, value in labels.items()}
        return {name: value for name, value in facts.items() if value}

    def remarks(self) -> list[str]:
        """Its interfaces, routes and notes."""
        if self.report is None:
            return []
        context = json.loads(self.context_json)
        lines = context_lines(context, 8) if self.rules else ()
        return [*lines, *self.report.notes]

    def whole_report(self) -> dict[str, Any] | None:
        """As `check` writes it."""
        if self.report is None:
            return None
        return self.report.to_dict() | {"context": json.loads(self.context_json)}
