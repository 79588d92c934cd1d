"""The result of a check."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from .._evidence.verdicts import WORST_FIRST as WORST_FIRST
from .._evidence.verdicts import Verdict as Verdict
from .._public import public
from .._results.path import Trace
from .._text import plural

ClaimKind = Literal["targets", "sandbox", "none"]
REPORT_SCHEMA = 1
NONCE = "NONCE"
"""Stands for the random label of made-up names, in a dry run and in comparisons."""
WITNESS_RULE = "the witness"
OTHER_WAYS_RULE = "other ways out"
NOT_RUN = "the check did not run"
"""The name of the one rule in a report that stands in for a check."""
ROUTINE_GAPS = frozenset({"vsock"})
"""Nearly every report has these kinds, so they are shown only on request."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="inconclusive")


def overall(verdicts: Iterable[Verdict], interrupted: bool = False) -> Verdict:
    """A check that did not run to its end never passes."""
    return worst([*verdicts, "inconclusive"] if interrupted else verdicts)


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _plain(value: Any) -> Any:
    if isinstance(value, Trace):
        return value.to_dict()
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


@public()
@dataclass(frozen=True, kw_only=True)
class Finding:
    """Probes of one target that ended the same way: each of `ports` on each of `addresses`."""

    target: str
    addresses: tuple[str, ...]
    """Single addresses and `first-last` ranges."""
    protocol: str | None
    ports: tuple[int | str, ...]
    """Numbers and "first-last" ranges, as in a policy."""
    via: str | None
    outcome: str | None
    verdict: Verdict
    evidence: str
    responder: str | None
    reason: str
    traces: tuple[Trace, ...] = field(default=(), hash=False)
    """With `explain`: the way that some of these probes take."""
    explanation: str | None = None
    """With `explain`: why there is no way to show."""
    advice: str | None = None
    """For some leaks: what the filter lets through, and what to change."""
    command: str | None = None
    """For some leaks: a shell command that shows it."""
    route: str = ""
    """Stays the same for one way out, however `via` words it. Empty for a direct probe."""

    def to_dict(self) -> dict[str, Any]:
        """As in a JSON report."""
        return dict(_plain(self))


@public()
@dataclass(frozen=True, kw_only=True, repr=False)
class RuleResult:
    """One rule's verdict, with its findings worst first. True only on a pass."""

    name: str
    kind: str
    verdict: Verdict
    evidence: str
    findings: tuple[Finding, ...]
    coverage: tuple[dict[str, str | int], ...] = ()
    excepted: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """As in a JSON report."""
        return dict(_plain(self))

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<RuleResult {self.kind} {self.name!r}: {self.verdict} ({self.evidence})>"


def is_placeholder(rule: RuleResult) -> bool:
    return rule.name == NOT_RUN and rule.verdict == "inconclusive"


@public()
@dataclass(frozen=True)
class Gap:
    """Something that a check did not cover where it ran, and the way to cover it."""

    kind: str
    """A short name that stays the same, for programs."""
    what: str
    remedy: str


@public()
@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a pass says, and how far that reaches."""

    kind: ClaimKind
    """The denied targets were not reached; no way out was left unproven either; or nothing."""
    targets: int = 0
    """How many denied targets were tried. A range is one."""
    fewest_ports: int = 0
    most_ports: int = 0
    """The TCP and UDP ports tried on one target."""
    sampled: bool = False
    """Whether only some addresses of a range were tried."""
    listed: int | None = None
    """How many entries the allow list has, if there is one."""
    accepted: tuple[str, ...] = ()
    """The kinds of way out that the user waived."""


@public()
@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """The verdict of a check and its evidence, with rules in policy order. True only on a pass."""

    verdict: Verdict
    rules: tuple[RuleResult, ...]
    context: dict[str, Any] = field(hash=False)
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    attempts: int = 1
    open_seconds: float | None = None
    """When waiting: the time from the start until the check first passed, or was given up."""
    interrupted: bool = False
    seconds: float = 0.0
    gaps: tuple[Gap, ...] = ()
    """What the check did not cover here."""
    started: str | None = None
    """When the check began, in UTC, as in 2026-01-31T09:30:00Z."""
    version: str | None = None
    """Of the rawprobe that made it."""
    hostname: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    policy_digest: str | None = None
    """The same for any two checks of the same rules."""
    claim: Claim | None = None
    """None if the check did not run, or its release made no claim."""
    witness: str | None = None
    """With `verify`: where its witness stood."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from before there were labels has none.
        vars(self).update({"labels": {}, **state})

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        return {"schema": REPORT_SCHEMA, **_plain(self)}

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        troubled = [f"{rule.name!r} {rule.evidence}" for rule in self.rules if not rule]
        summary = ", ".join(troubled[:5]) or plural(len(self.rules), "rule")
        return f"<Report {self.verdict}: {summary}{', ...' * (len(troubled) > 5)}>"


class Interrupted(KeyboardInterrupt):
    """Carries what was known when the check was interrupted."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report
