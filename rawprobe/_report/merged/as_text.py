"""The merged report as text: leaks first, and what is alike said once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from ..._text import abridged, printable
from ..text import finding_rows, rule_lines
from .merge import Group, MergedReport, counted
from .sandboxes import Sandbox

CHANGE_WORDS = {
    "opened": "opened",
    "broke": "stopped working",
    "untested": "leaked before, and is not proven shut",
    "closed": "closed",
    "restored": "works again",
}
_MAX_ENTRIES, _MAX_LINES_AN_ENTRY, _NAME_COLUMNS = 10, 8, 64
_ALL = 1 << 30


def tried(group: Group, most: int) -> list[str]:
    """The probes of a change, without their reasons."""
    return list(dict.fromkeys(probes for _, probes, _ in finding_rows(group.rule, most)))


class _Writer:
    def __init__(self, merged: MergedReport, verbose: bool) -> None:
        self._merged, self._verbose = merged, verbose

    def _most(self, usual: int) -> int:
        return _ALL if self._verbose else usual

    def _names(self, sandboxes: Sequence[Sandbox]) -> str:
        """As many as fit on a line."""
        names = [sandbox.name for sandbox in sandboxes]
        fitting = sum(width <= _NAME_COLUMNS for width in accumulate(len(n) + 2 for n in names))
        return abridged(names, self._most(max(2, fitting) + 1))

    def _named(self, sandboxes: Sequence[Sandbox]) -> str:
        names = self._names(sandboxes)
        return names if len(sandboxes) == 1 else f"{counted(sandboxes)}: {names}"

    def _where(self, sandboxes: Sequence[Sandbox]) -> str:
        """For a remark, which is often true of nearly all."""
        if len(self._merged.sandboxes) == 1:
            return ""
        is_short = self._verbose or len(sandboxes) <= 3
        return f" (in {self._names(sandboxes) if is_short else counted(sandboxes)})"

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
        merged = self._merged
        for kind in CHANGE_WORDS:
            entries = (self._change(group) for group in merged.changes if group.what == kind)
            yield from self._some(entries, "like it")
        for words, sandboxes in merged.other_changes().items():
            yield f"  {words}: {self._names(sandboxes)}"

    def _closing(self) -> Iterator[str]:
        merged = self._merged
        if passed := [sandbox for sandbox in merged.sandboxes if sandbox.state == "passed"]:
            yield f"PASS  {self._named(passed)}"
        if checked := merged.period():
            yield f"Checked {checked}."
        warnings = ([f"Warning: {w}{self._where(s)}"] for w, s in merged.warnings.items())
        yield from self._some(warnings, "warnings")
        if merged.gaps:
            yield "Not covered:"
        gaps = ([f"  {g.what} {g.remedy}{self._where(s)}"] for g, s in merged.gaps.items())
        yield from self._some(gaps, "gaps")

    def lines(self) -> Iterator[str]:
        merged = self._merged
        yield merged.headline()
        if merged.is_compared:
            yield f"{merged.since()}: {merged.change_tally()}"
        changes = ["Changes:", *lines] if (lines := list(self._changes())) else []
        for section in (self._troubles(), changes, self._closing()):
            if lines := list(section):
                yield from ("", *lines)


def as_text(merged: MergedReport, verbose: bool = False) -> Iterator[str]:
    return (f"{printable(line)}\n" for line in _Writer(merged, verbose).lines())
