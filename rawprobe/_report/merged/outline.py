"""The merged report's outline: leaks first, and what is alike said once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from ..._text import abridged
from ..headlines import accepted_words, rule_label
from ..model import ROUTINE_GAPS
from ..outline import Line, Outline, Section
from ..rules import ALL, finding_rows, rule_lines, shortened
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


def tried(group: Group, most: int) -> list[str]:
    """The probes of a change, without their reasons."""
    return list(dict.fromkeys(row.tried for row in finding_rows(group.rule, most)))


def change_line(group: Group, most: int) -> Line:
    probes = abridged(tried(group, most), most, "; ")
    return Line(f"{CHANGE_WORDS[group.what]}: {probes} ({rule_label(group.rule)})", depth=1)


class _Writer:
    def __init__(self, merged: MergedReport, verbose: bool) -> None:
        self._merged, self._verbose = merged, verbose

    def _most(self, usual: int) -> int:
        return ALL if self._verbose else usual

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

    def _some(self, entries: Iterable[Sequence[Line]], what: str) -> Iterator[Line]:
        listed, most = list(entries), self._most(_MAX_ENTRIES)
        yield from (line for entry in listed[:most] for line in entry)
        if len(listed) > most:
            more = f"... and {len(listed) - most:,} more {what}; see --verbose."
            yield Line(more, depth=listed[0][0].depth)

    def _in(self, sandboxes: Sequence[Sandbox]) -> Line:
        return Line(self._named(sandboxes), "in", depth=1)

    def _group(self, group: Group) -> list[Line]:
        title, *lines = rule_lines(group.rule, self._verbose)
        most = self._most(_MAX_LINES_AN_ENTRY)
        return [title, self._in(group.sandboxes), *shortened(lines, most)]

    def _troubles(self) -> Iterator[Line]:
        merged = self._merged
        for state, what in (("leaking", "leaks"), ("down", "failures"), ("unproven", "doubts")):
            yield from self._some((self._group(g) for g in merged.groups if g.what == state), what)
        entries = (
            (Line(problem, sandboxes[0].verdict.upper()), self._in(sandboxes))
            for problem, sandboxes in merged.problems.items()
        )
        yield from self._some(entries, "problems with reports")

    def _change(self, group: Group) -> list[Line]:
        where = Line(f"in {self._named(group.sandboxes)}", depth=2)
        return [change_line(group, self._most(4)), where]

    def _changes(self) -> Iterator[Line]:
        merged = self._merged
        for kind in CHANGE_WORDS:
            entries = (self._change(group) for group in merged.changes if group.what == kind)
            yield from self._some(entries, "like it")
        for words, sandboxes in merged.other_changes().items():
            yield Line(f"{words}: {self._names(sandboxes)}", depth=1)

    def _passes(self) -> Iterator[Line]:
        entries = (
            [Line(self._named(sandboxes), "PASS"), *[Line(words, depth=1)] * bool(words)]
            for words, sandboxes in self._merged.passes.items()
        )
        return self._some(entries, "kinds of pass")

    def _lead(self) -> Iterator[str]:
        merged = self._merged
        if merged.is_compared:
            yield f"{merged.since()}: {merged.change_tally()}"
        if merged.witnesses:
            places = [f"{place}{self._where(each)}" for place, each in merged.witnesses.items()]
            yield f"Witness: {abridged(places, self._most(3))}."
        if merged.accepted:
            kinds = [f"{kind}{self._where(each)}" for kind, each in merged.accepted.items()]
            yield f"{accepted_words(kinds, self._most(8))}."

    def outline(self) -> Outline:
        merged = self._merged
        warnings = ([Line(f"Warning: {w}{self._where(s)}")] for w, s in merged.warnings.items())
        gaps = (
            [Line(f"{gap.what} {gap.remedy}{self._where(sandboxes)}", depth=1)]
            for gap, sandboxes in merged.gaps.items()
            if self._verbose or gap.kind not in ROUTINE_GAPS
        )
        checked = [Line(f"Checked {period}.")] if (period := merged.period()) else []
        sections = [
            Section("What to look at", list(self._troubles())),
            Section("Changes", list(self._changes())),
            Section("Warnings", list(self._some(warnings, "warnings"))),
            Section(f"{merged.counts['passed']:,} passed", list(self._passes()), True),
            Section("When", checked, True),
            Section("Not covered", list(self._some(gaps, "gaps")), True),
        ]
        return Outline(merged.headline(), list(self._lead()), sections)


def merged_outline(merged: MergedReport, verbose: bool = False) -> Outline:
    return _Writer(merged, verbose).outline()
