"""The merged report as text: leaks first, and what is alike said once."""

from collections.abc import Iterable, Iterator, Sequence

from ..._text import abridged, printable
from ..text import finding_rows, rule_lines
from .merge import Group, MergedReport, period
from .sandboxes import Sandbox

MARKS = {"leaking": "LEAK", "down": "DOWN", "unproven": "UNPROVEN", "passed": "PASS"}
CHANGE_WORDS = {
    "opened": "opened",
    "broke": "stopped working",
    "untested": "leaked before, and is not proven shut",
    "closed": "closed",
    "restored": "works again",
}
_MAX_ENTRIES, _MAX_NAMES, _MAX_LINES_AN_ENTRY = 10, 6, 8
_ALL = 1 << 30


def named(sandboxes: Sequence[Sandbox], most: int = _MAX_NAMES) -> str:
    names = abridged([sandbox.name for sandbox in sandboxes], most)
    return names if len(sandboxes) == 1 else f"{len(sandboxes):,} sandboxes: {names}"


def tried(group: Group, most: int) -> list[str]:
    """The probes of a change, without their reasons."""
    return list(dict.fromkeys(probes for _, probes, _ in finding_rows(group.rule, most)))


class _Writer:
    def __init__(self, merged: MergedReport, verbose: bool) -> None:
        self._merged, self._verbose = merged, verbose

    def _most(self, usual: int) -> int:
        return _ALL if self._verbose else usual

    def _named(self, sandboxes: Sequence[Sandbox]) -> str:
        if len(sandboxes) == len(self._merged.sandboxes) > 1 and not self._verbose:
            return f"all {len(sandboxes):,} sandboxes"
        return named(sandboxes, self._most(_MAX_NAMES))

    def _some(self, entries: Iterable[Sequence[str]], what: str) -> Iterator[str]:
        listed, most = list(entries), self._most(_MAX_ENTRIES)
        yield from (line for entry in listed[:most] for line in entry)
        if len(listed) > most:
            yield f"... and {len(listed) - most:,} more {what}; see --verbose."

    def _group(self, group: Group) -> list[str]:
        rule, most = group.rule, self._most(_MAX_LINES_AN_ENTRY)
        lines = rule_lines(rule, self._verbose)[1:]
        if len(lines) > most:
            # What to change is worth more than one more probe.
            advice = [line for line in lines if line.startswith(("  fix ", "  see "))][: most // 2]
            lines = [*lines[: most - len(advice) - 1], *advice, "  ... see --verbose for the rest."]
        title = f"{rule.verdict.upper()}  {rule.kind} {rule.name}: {rule.evidence}"
        return [title, f"  in    {self._named(group.sandboxes)}", *lines]

    def _troubles(self) -> Iterator[str]:
        merged = self._merged
        for state, what in (("leaking", "leaks"), ("down", "failures"), ("unproven", "doubts")):
            yield from self._some((self._group(g) for g in merged.groups if g.what == state), what)
        entries = (
            (f"{sandboxes[0].verdict.upper()}  {problem}", f"  in    {self._named(sandboxes)}")
            for problem, sandboxes in merged.problems.items()
        )
        yield from self._some(entries, "problems with reports")

    def _change(self, group: Group) -> list[str]:
        probes = abridged(tried(group, self._most(4)), self._most(4), "; ")
        return [
            f"  {CHANGE_WORDS[group.what]}: {probes} ({group.rule.kind} {group.rule.name})",
            f"    in {self._named(group.sandboxes)}",
        ]

    def _changes(self) -> Iterator[str]:
        merged, others = self._merged, self._merged.other_changes()
        since = period(sandbox.earlier for sandbox in merged.sandboxes) or "the earlier reports"
        yield f"Since {since}:{'' if merged.changes or others else ' no change.'}"
        for kind in CHANGE_WORDS:
            entries = (self._change(group) for group in merged.changes if group.what == kind)
            yield from self._some(entries, "like it")
        for words, sandboxes in others.items():
            yield f"  {words}: {abridged([s.name for s in sandboxes], self._most(_MAX_NAMES))}"

    def _closing(self) -> Iterator[str]:
        merged = self._merged
        if passed := [sandbox for sandbox in merged.sandboxes if sandbox.state == "passed"]:
            yield f"PASS  {named(passed, self._most(_MAX_NAMES))}"
        if checked := period(merged.sandboxes):
            yield f"Checked {checked}."
        warnings = ([f"Warning: {w} In {self._named(s)}."] for w, s in merged.warnings.items())
        yield from self._some(warnings, "warnings")
        if merged.gaps:
            yield "Not covered:"
        gaps = ([f"  {g.what} {g.remedy} In {self._named(s)}."] for g, s in merged.gaps.items())
        yield from self._some(gaps, "gaps")

    def lines(self) -> Iterator[str]:
        yield self._merged.headline()
        changes = self._changes() if self._merged.is_compared else ()
        for section in (self._troubles(), changes, self._closing()):
            if lines := list(section):
                yield from ("", *lines)


def as_text(merged: MergedReport, verbose: bool = False) -> Iterator[str]:
    return (f"{printable(line)}\n" for line in _Writer(merged, verbose).lines())
