"""Many sandboxes as one report: worst first, with like findings grouped. No I/O."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar, get_args

from ..headlines import passed_words
from ..model import Finding, Gap, Report, RuleResult, Verdict, worst
from .changes import ChangeKind, changes_between, is_name
from .pairing import tell_apart
from .sandboxes import STATES, Sandbox, State, state_of

_Key = TypeVar("_Key", bound=Hashable)
_ORDER = [*STATES, *get_args(ChangeKind)]
_CLAIMS = {
    "sandbox": "as a whole",
    "targets": "for the denied targets only",
    "none": "with no isolation tested",
}


class Group(NamedTuple):
    """Findings of one rule, which each of some sandboxes has."""

    what: str
    """A `State`, or a `ChangeKind`."""
    rule: RuleResult
    sandboxes: list[Sandbox]


def _group_by(
    sandboxes: Iterable[Sandbox], keys: Callable[[Sandbox], Iterable[_Key]]
) -> dict[_Key, list[Sandbox]]:
    """The commonest first."""
    gathered = defaultdict[_Key, list[Sandbox]](list)
    for sandbox in sandboxes:
        for key in dict.fromkeys(keys(sandbox)):
            gathered[key].append(sandbox)
    return dict(sorted(gathered.items(), key=lambda item: -len(item[1])))


def _key(what: str, rule: RuleResult, finding: Finding) -> tuple[str, str, str, Finding]:
    """Without what differs between sandboxes that have the same fault."""
    addresses = () if is_name(finding.target) else finding.addresses
    common = replace(finding, addresses=addresses, responder=None, traces=(), explanation=None)
    return what, rule.kind, rule.name, common


def _troubles(sandbox: Sandbox) -> Iterator[tuple[str, str, str, Finding]]:
    for rule in sandbox.rules:
        for finding in () if rule else rule.findings:
            # Doubts about a rule that fails are left to its own report.
            if finding.verdict == rule.verdict:
                yield _key(state_of(finding.verdict, rule.kind), rule, finding)


def _changes(sandbox: Sandbox) -> Iterator[tuple[str, str, str, Finding]]:
    before = None if sandbox.earlier is None else sandbox.earlier.report
    if before is not None and sandbox.report is not None and sandbox.rules:
        yield from (_key(*change) for change in changes_between(before, sandbox.report))


def _groups(found: dict[tuple[str, str, str, Finding], list[Sandbox]]) -> list[Group]:
    alike = defaultdict[tuple[str, str, str, tuple[Sandbox, ...]], list[Finding]](list)
    for (what, kind, name, finding), sandboxes in found.items():
        alike[what, kind, name, tuple(sandboxes)].append(finding)
    groups = []
    for (what, kind, name, members), findings in alike.items():
        verdict, evidence = findings[0].verdict, findings[0].evidence
        rule = RuleResult(
            name=name, kind=kind, verdict=verdict, evidence=evidence, findings=tuple(findings)
        )
        groups.append(Group(what, rule, list(members)))
    return sorted(groups, key=lambda group: _ORDER.index(group.what))


def _warnings(sandbox: Sandbox) -> Iterator[str]:
    now, earlier = sandbox.report, sandbox.earlier
    if now is None:
        return
    yield from now.warnings
    if earlier is None or not sandbox.rules:
        return
    if (before := earlier.report) is None or not earlier.rules:
        yield "There is no earlier check to compare with, as its report is unreadable or empty."
        return
    if len({before.policy_digest, now.policy_digest} - {None}) > 1:
        yield "The policy has changed, so what opened may only be newly tested."
    if before.started and now.started and before.started > now.started:
        yield "The report given with --since is the later one."
    elif before.started and before == now:
        yield "This is the earlier report again; the sandbox was not checked anew."


def _passed(sandbox: Sandbox) -> Iterator[str]:
    """What its pass says, if it says."""
    if sandbox.report:
        yield passed_words(sandbox.report) if sandbox.claim else ""


def counted(sandboxes: Sequence[Sandbox]) -> str:
    return f"{len(sandboxes):,} sandbox{'es' * (len(sandboxes) != 1)}"


def _times(sandboxes: Iterable[Sandbox | None]) -> list[str]:
    reports = (each.report for each in sandboxes if each)
    return [report.started for report in reports if report is not None and report.started]


def _natural(name: str) -> list[tuple[int, str]]:
    """Puts box9 before box10."""
    parts = enumerate(re.split("([0-9]+)", name))
    return [(len(part) * (position % 2), part) for position, part in parts]


class MergedReport:
    """`is_compared` says that each sandbox has its `earlier` one, unless it is new."""

    def __init__(self, sandboxes: Sequence[Sandbox], is_compared: bool = False) -> None:
        tell_apart(sandboxes)
        rows = sorted(sandboxes, key=lambda each: (_ORDER.index(each.state), _natural(each.name)))
        self.sandboxes, self.is_compared = rows, is_compared
        self.verdict: Verdict = worst(sandbox.verdict for sandbox in rows)
        self.counts: Counter[State] = Counter(sandbox.state for sandbox in rows)
        self.groups = _groups(_group_by(rows, _troubles))
        self.problems = _group_by(rows, lambda each: [each.problem] if each.problem else [])
        self.warnings = _group_by(rows, _warnings)
        self.gaps: dict[Gap, list[Sandbox]] = _group_by(
            rows, lambda each: () if each.report is None else each.report.gaps
        )
        self.passes = _group_by(rows, _passed)
        self.accepted = _group_by(rows, lambda each: each.claim.accepted if each.claim else ())
        self.witnesses = _group_by(
            rows, lambda each: [place] if (place := each.facts().get("witness")) else []
        )
        self.changes = _groups(_group_by(rows, _changes))
        self.new = [e for e in rows if is_compared and not e.earlier and e.status != "missing"]
        self.missing = [each for each in rows if each.earlier and each.status == "missing"]

    def headline(self) -> str:
        tally = [f"{self.counts[s]:,} {words}" for s, words in STATES.items() if self.counts[s]]
        claims = Counter(each.claim.kind for each in self.sandboxes if each.report and each.claim)
        if list(claims.values()) == [self.counts["passed"]]:
            tally[-1] += f" {_CLAIMS[next(iter(claims))]}"
        elif claims:
            tally[-1] += f" ({', '.join(f'{n:,} {_CLAIMS[k]}' for k, n in claims.items())})"
        return f"{self.verdict.upper()}: of {counted(self.sandboxes)}, {', '.join(tally)}"

    def only_report(self) -> Report | None:
        """The one that there is, if there is nothing to merge or to compare."""
        first, *others = self.sandboxes
        if others or self.is_compared or first.report is None:
            return None
        return replace(first.report, context=json.loads(first.context_json))

    def other_changes(self) -> dict[str, list[Sandbox]]:
        """The sandboxes that came, went, or changed in a way that no probe shows."""
        shown = {sandbox for group in self.changes for sandbox in group.sandboxes}
        shown.update(self.missing)

        def turn(sandbox: Sandbox) -> Iterator[str]:
            earlier = sandbox.earlier
            if earlier and sandbox not in shown and earlier.state != sandbox.state:
                yield f"changed from {STATES[earlier.state]} to {STATES[sandbox.state]}"

        new = _group_by(self.new, lambda each: [f"new and {STATES[each.state]}"])
        missing = {"missing": self.missing} if self.missing else {}
        return missing | _group_by(self.sandboxes, turn) | new

    def period(self) -> str:
        """When the checks began, as far as their reports say."""
        times = _times(self.sandboxes)
        return " to ".join(dict.fromkeys((min(times), max(times)))) if times else ""

    def since(self) -> str:
        times = _times(sandbox.earlier for sandbox in self.sandboxes)
        return f"Since {min(times, default='the earlier reports')}"

    def change_tally(self) -> str:
        """Such as "opened in 2, closed in 1, 1 missing"."""
        changed = defaultdict[str, set[Sandbox]](set)
        for group in self.changes:
            changed[group.what].update(group.sandboxes)
        parts = [f"{kind} in {len(sandboxes):,}" for kind, sandboxes in changed.items()]
        others = Counter[str]()
        for words, sandboxes in self.other_changes().items():
            others[words.split()[0].replace("changed", "with another verdict")] += len(sandboxes)
        return ", ".join([*parts, *(f"{n:,} {word}" for word, n in others.items())]) or "no change"
