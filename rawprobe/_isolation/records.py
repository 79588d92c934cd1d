"""The result of a check. Importing `report` makes dataclasses of these same classes."""

from typing import TYPE_CHECKING, Any, Literal, Self, dataclass_transform

from .._text import plural

if TYPE_CHECKING:
    from .._results.path import Trace

Verdict = Literal["pass", "fail", "inconclusive"]
REPORT_SCHEMA = 1
WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


def _plain(value: Any) -> Any:
    if isinstance(value, _Record):
        value = vars(value)
    elif hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _Record:
    def __init__(self, **values: Any) -> None:
        for name in type(self).__annotations__:
            vars(self)[name] = values[name] if name in values else getattr(self, name)

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)


class Finding(_Record):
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
    traces: "tuple[Trace, ...]" = ()
    """With `explain`: the way that some of these probes take."""
    explanation: str | None = None
    """With `explain`: why there is no way to show."""

    def to_dict(self) -> dict[str, Any]:
        return dict(_plain(self))


class RuleResult(_Record):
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
        return dict(_plain(self))

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<RuleResult {self.kind} {self.name!r}: {self.verdict} ({self.evidence})>"


class Report(_Record):
    """The verdict of a check and its evidence, with rules in policy order. True only on a pass."""

    verdict: Verdict
    rules: tuple[RuleResult, ...]
    context: dict[str, Any]
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    attempts: int = 1
    open_seconds: float | None = None
    """When waiting: the time from the start until the check first passed, or was given up."""
    interrupted: bool = False
    seconds: float = 0.0

    def to_dict(self) -> dict[str, Any]:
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
