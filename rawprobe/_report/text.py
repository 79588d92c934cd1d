"""One check's outline: the verdict, the leaks and their fixes, then the rest."""

from collections.abc import Callable, Iterable, Sequence

from .._text import plural
from .headlines import accepted_words, headline
from .model import ROUTINE_GAPS, WORST_FIRST, Report, RuleResult
from .outline import Line, Outline, Section, as_text, text_line
from .rules import ALL, brief_lines, rule_lines
from .surroundings import context_lines

_SCREEN_ROWS, _SCREEN_COLUMNS = 23, 80
_MAX_RULES_IN_FULL = 8


def _rows(lines: Iterable[str]) -> int:
    return sum(max(1, -(-len(line) // _SCREEN_COLUMNS)) for line in lines)


def _height(lines: Iterable[Line]) -> int:
    return _rows(map(text_line, lines))


def _as_many_as_fit(
    rules: Sequence[RuleResult], lines_of: Callable[[RuleResult], list[Line]], room: int
) -> list[Line]:
    lines: list[Line] = []
    for shown, rule in enumerate(rules):
        if lines and _height(lines + lines_of(rule)) >= room:
            more = plural(len(rules) - shown, "more rule")
            return [*lines, Line(f"... and {more}{' passed' * bool(rule)}; see --verbose.")]
        lines += lines_of(rule)
    return lines


def _first_leak(rule: RuleResult) -> list[Line]:
    title, first, *rest = rule_lines(rule)
    return [title, first, *(line for line in rest[:1] if line.mark == "fix")]


def _in_full(rules: Iterable[RuleResult], verbose: bool) -> list[Line]:
    return [line for rule in rules for line in rule_lines(rule, verbose)]


def _on_a_screen(
    troubled: Sequence[RuleResult], passed: Sequence[RuleResult], room: int
) -> tuple[list[Line], list[Line]]:
    """A few troubled rules are shown whole, whatever the room."""
    if len(troubled) > _MAX_RULES_IN_FULL:
        tally = [Line(f"{plural(len(passed), 'rule')} passed.")] if passed else []
        return _as_many_as_fit(troubled, _first_leak, room - 2 * len(tally)), tally
    passes = _in_full(passed, False)
    is_explained = any(line.mark in ("path", "why") for line in passes)
    if not is_explained and (troubled or _height(passes) > room):
        passes = _as_many_as_fit(passed, brief_lines, room)
    return _in_full(troubled, False), passes


def _lead(report: Report) -> list[str]:
    """On one line, so that the first fix stays near the top."""
    accepted = report.claim.accepted if report.claim else ()
    parts = [f"{accepted_words(accepted)}."] if accepted else []
    parts += [f"Witness: {report.witness}."] if report.witness else []
    return [" ".join(parts)] if parts else []


def _closing(report: Report, verbose: bool) -> list[Section]:
    notes = dict.fromkeys([*report.notes, *(note for rule in report.rules for note in rule.notes)])
    gaps = (gap for gap in report.gaps if verbose or gap.kind not in ROUTINE_GAPS)
    place = context_lines(report.context, ALL) if verbose else ()
    return [
        Section("Warnings", [Line(f"Warning: {warning}") for warning in report.warnings]),
        Section("Notes", [Line(f"Note: {note}") for note in notes], True),
        Section("Not covered", [Line(f"{g.what} {g.remedy}", depth=1) for g in gaps], True),
        Section("Where it ran", [Line(line) for line in place], True),
    ]


def outline_of(report: Report, verbose: bool = False, fits_screen: bool = False) -> Outline:
    ordered = sorted(report.rules, key=lambda r: (WORST_FIRST.index(r.verdict), r.kind == "allow"))
    troubled, passed = [rule for rule in ordered if not rule], [rule for rule in ordered if rule]
    frame = Outline(headline(report), _lead(report), _closing(report, verbose))
    if fits_screen and not verbose:
        room = _SCREEN_ROWS - 1 - _rows("".join(as_text(frame)).splitlines())
        troubles, passes = _on_a_screen(troubled, passed, max(4, room))
    else:
        troubles, passes = _in_full(troubled, verbose), _in_full(passed, verbose)
    rules = (
        Section("What to look at", troubles),
        Section(f"{plural(len(passed), 'rule')} passed", passes, True),
    )
    return frame._replace(sections=[*rules, *frame.sections])


def render_text(report: Report, verbose: bool = False) -> str:
    return "".join(as_text(outline_of(report, verbose, fits_screen=True)))
