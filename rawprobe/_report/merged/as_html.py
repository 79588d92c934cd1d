"""The merged report as one HTML page that needs no other file, and no script to be read.

Its content security policy permits only its own style and script, in case some text is ever left
unescaped.
"""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from ..._text import abridged
from ..headlines import accepted_words, headline, result_words
from ..model import ROUTINE_GAPS, RuleResult
from .html_parts import MAX_LISTED, SIGNS, badge, escaped, evidence, folded, rule_title
from .merge import Group, MergedReport, counted
from .outline import CHANGE_WORDS, tried
from .sandboxes import STATES, Sandbox, State, state_of

MAX_COLUMNS = 16
_MAX_ENTRIES_OPEN, _MAX_NAMES_OPEN = 6, 8
_CHANGE_STYLES = {"opened": "leaking", "broke": "down", "untested": "unproven"}
_CLOSE = '<a class="close" href="#close">Close</a>'

_Column = tuple[str, str]


def _state(rules: Iterable[RuleResult]) -> State:
    return min((state_of(rule.verdict, rule.kind) for rule in rules), key=list(STATES).index)


def _anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")


def _column(rule: RuleResult) -> _Column:
    """An allow list is named after its entries, which differ from one sandbox to the next."""
    return rule.kind, "the allow list" if rule.kind == "only" else rule.name


class _Page:
    def __init__(self, merged: MergedReport) -> None:
        self._merged = merged
        self._numbers = {sandbox: number for number, sandbox in enumerate(merged.sandboxes)}
        self._headings: list[str] = []
        self._panels: dict[str, int] = {}
        self._panel_of: dict[tuple[int, ...], int] = {}
        self._tags = defaultdict[Sandbox, dict[str, str]](dict)
        for group in merged.changes:
            for sandbox in group.sandboxes:
                self._tags[sandbox][group.what] = _CHANGE_STYLES.get(group.what, "passed")
        for words, sandboxes in merged.other_changes().items():
            for sandbox in sandboxes:
                self._tags[sandbox][words.split()[0]] = "neutral"

    def _link(self, sandbox: Sandbox) -> str:
        return f'<a href="#s{self._numbers[sandbox]}"><bdi>{escaped(sandbox.name)}</bdi></a>'

    def _entry(self, sign: str, title: str, body: str, sandboxes: Sequence[Sandbox]) -> str:
        names = "".join(folded([self._link(each) for each in sandboxes], _MAX_NAMES_OPEN, "p"))
        return (
            f'<article><div>{sign}<span class="quiet">{counted(sandboxes)}</span></div>'
            f'<div>{f"<h3>{title}</h3>" * bool(title)}{body}<div class="names">{names}</div></div>'
            "</article>\n"
        )

    def _section(self, heading: str, entries: Sequence[str], most: int = 0) -> Iterator[str]:
        if entries:
            self._headings.append(heading)
            yield f'<section id="{_anchor(heading)}"><h2>{heading}</h2>'
            yield from folded(entries, most or _MAX_ENTRIES_OPEN, "div")
            yield "</section>\n"

    def _trouble(self, group: Group) -> str:
        body = evidence(group.rule, with_marks=False)
        return self._entry(badge(group.what), rule_title(group.rule), body, group.sandboxes)

    def _change(self, group: Group) -> str:
        sign = badge(_CHANGE_STYLES.get(group.what, "passed"), group.what)
        items = "".join(f"<li><code>{escaped(p)}</code></li>" for p in tried(group, MAX_LISTED))
        words = CHANGE_WORDS[group.what]
        title = rule_title(group.rule) + f" <small>{words}</small>" * (words != group.what)
        return self._entry(sign, title, f'<ul class="findings">{items}</ul>', group.sandboxes)

    def _remark(self, state: str, word: str, words: str, sandboxes: Sequence[Sandbox]) -> str:
        return self._entry(badge(state, word), "", f"<p>{escaped(words)}</p>", sandboxes)

    def _summary(self) -> Iterator[str]:
        merged = self._merged
        troubles = {s: [self._trouble(g) for g in merged.groups if g.what == s] for s in STATES}
        troubles["unproven"] += [
            self._remark(sandboxes[0].state, "", problem, sandboxes)
            for problem, sandboxes in merged.problems.items()
        ]
        yield from self._section("Leaks", troubles["leaking"])
        yield from self._section("Allowed but not working", troubles["down"])
        yield from self._section("Not proven", troubles["unproven"])
        if merged.is_compared:
            entries = [self._change(group) for group in merged.changes]
            for words, sandboxes in merged.other_changes().items():
                word = words.split()[0]
                sentence = "No report now." if words == word else f"{words.capitalize()}."
                entries.append(self._remark("neutral", word, sentence, sandboxes))
            yield from self._section("Changes", entries, 10)

    def _panel(self, rules: Sequence[RuleResult]) -> int:
        """Cells with the same evidence share one panel."""
        key = tuple(map(id, rules))
        if key not in self._panel_of:
            body = "".join(f"<h3>{rule_title(rule)}</h3>{evidence(rule)}" for rule in rules)
            self._panel_of[key] = self._panels.setdefault(body, len(self._panels))
        return self._panel_of[key]

    def _cell(self, rules: Sequence[RuleResult]) -> str:
        if not rules:
            return "<td></td>"
        state = _state(rules)
        # How a deny rule passed matters: silence is weaker evidence than a rejection.
        is_block = state == "passed" and [rule.kind for rule in rules] == ["deny"]
        words = f"✓ {result_words(rules[0])}" if is_block else SIGNS[state]
        return f'<td><a class="{state}" href="#e{self._panel(rules)}">{escaped(words)}</a></td>'

    def _columns(self) -> tuple[list[_Column], int]:
        """Those with trouble first, and how many do not fit. The page must grow linearly."""
        counts = defaultdict[_Column, Counter[State]](Counter)
        for sandbox in self._merged.sandboxes:
            for rule in sandbox.rules:
                counts[_column(rule)][state_of(rule.verdict, rule.kind)] += 1
        ranked = sorted(counts, key=lambda column: [-counts[column][state] for state in STATES])
        shown = ranked if len(ranked) <= MAX_COLUMNS else ranked[: MAX_COLUMNS - 1]
        return shown, len(ranked) - len(shown)

    def _row(self, sandbox: Sandbox, columns: Sequence[_Column], has_others: bool) -> str:
        cells: dict[_Column | None, list[RuleResult]] = {column: [] for column in columns}
        cells |= {None: []} if has_others else {}
        for rule in sandbox.rules:
            cells[_column(rule) if _column(rule) in cells else None].append(rule)
        body = "".join(map(self._cell, cells.values()))
        if not sandbox.rules:
            span = max(1, len(cells))
            body = f'<td class="problem" colspan="{span}">{escaped(sandbox.problem or "")}</td>'
        tags = self._tags.get(sandbox, {})
        marks = "".join(f" {badge(style, word)}" for word, style in tags.items())
        labels = {} if sandbox.report is None else sandbox.report.labels
        hostname = sandbox.facts().get("hostname", "")
        words = [sandbox.name, hostname, *(f"{key}={value}" for key, value in labels.items())]
        return (
            f'<tr class="is-{sandbox.state}{" is-changed" * bool(tags)}"'
            f' data-words="{escaped(" ".join(words))}"><th scope="row">{self._link(sandbox)}</th>'
            f"<td>{badge(sandbox.state)}{marks}</td>{body}</tr>\n"
        )

    def _filter(self) -> Iterator[str]:
        merged = self._merged
        choices = {"all": ("all", len(merged.sandboxes))}
        choices |= {state: (words, merged.counts[state]) for state, words in STATES.items()}
        choices["changed"] = "changed", len(self._tags)
        for key, (words, count) in choices.items():
            if count:
                checked = " checked" * (key == "all")
                yield f'<input type="radio" name="show" id="show-{key}"{checked}>'
                yield f'<label for="show-{key}">{words} <b>{count:,}</b></label>'
        yield '<input type="search" id="filter" placeholder="Filter by name or label"'
        yield ' aria-label="Filter by name or label" hidden> <output id="shown"></output>'

    def _matrix(self) -> Iterator[str]:
        columns, hidden = self._columns()
        yield '<section id="matrix"><h2>Matrix</h2>'
        yield '<p class="quiet">Choose a cell for its evidence, or a name for its sandbox.</p>'
        yield from self._filter()
        yield '<div class="scroll"><table><thead><tr>'
        yield '<th scope="col">Sandbox</th><th scope="col">Verdict</th>'
        for kind, name in columns:
            yield f'<th scope="col" title="{escaped(name)}"><small>{escaped(kind)}</small>'
            yield f"<bdi>{escaped(name)}</bdi></th>"
        if hidden or not columns:
            yield f'<th scope="col">{f"{hidden:,} other rules" if hidden else "Problem"}</th>'
        yield "</tr></thead><tbody>\n"
        yield from (self._row(each, columns, bool(hidden)) for each in self._merged.sandboxes)
        yield "</tbody></table></div></section>\n"

    def _closing(self) -> Iterator[str]:
        warnings, gaps = self._merged.warnings.items(), self._merged.gaps.items()
        entries = [self._remark("unproven", "warning", words, each) for words, each in warnings]
        yield from self._section("Warnings", entries)
        entries = [
            self._remark("neutral", gap.kind, f"{gap.what} {gap.remedy}", sandboxes)
            for gap, sandboxes in gaps
            if gap.kind not in ROUTINE_GAPS
        ]
        yield from self._section("Not covered", entries)

    def _about(self, sandbox: Sandbox) -> Iterator[str]:
        yield f'<aside id="s{self._numbers[sandbox]}">{_CLOSE}'
        yield f"<h3><bdi>{escaped(sandbox.name)}</bdi> <small>{STATES[sandbox.state]}</small></h3>"
        yield f"<p>{escaped(sandbox.problem)}</p>" if sandbox.problem else ""
        if sandbox.report is not None and sandbox.rules:
            yield f"<p>{escaped(headline(sandbox.report))}</p>"
        for rule in sandbox.rules:
            if not rule:
                link = f'<a href="#e{self._panel([rule])}">{rule_title(rule)}</a>'
                yield f"<p>{badge(_state([rule]))} {link}</p>"
        facts = sandbox.facts() | ({"before": STATES[e.state]} if (e := sandbox.earlier) else {})
        rows = "".join(f"<dt>{escaped(k)}</dt><dd>{escaped(v)}</dd>" for k, v in facts.items())
        yield f"<dl>{rows}</dl>"
        yield "".join(f'<p class="quiet">{escaped(line)}</p>' for line in sandbox.remarks())
        yield "</aside>\n"

    def _header(self) -> Iterator[str]:
        merged = self._merged
        verdict, _, tally = merged.headline().partition(": ")
        yield f"<header><h1>{badge(state_of(merged.verdict), verdict)} {tally.capitalize()}</h1>"
        if merged.is_compared:
            yield f"<p>{escaped(merged.since())}: {merged.change_tally()}.</p>"
        if merged.witnesses:
            yield f"<p>Witness: {escaped(abridged(list(merged.witnesses), 3))}.</p>"
        if merged.accepted:
            kinds = [f"{kind} (in {counted(each)})" for kind, each in merged.accepted.items()]
            yield f"<p>{escaped(accepted_words(kinds))}.</p>"
        checked = f"Network isolation, as rawprobe found it, {merged.period()}".rstrip(", ")
        links = " ".join(f'<a href="#{_anchor(each)}">{each}</a>' for each in self._headings)
        yield f'<p class="quiet">{escaped(checked)}.</p><nav>{links}</nav></header>\n'

    def body(self) -> Iterator[str]:
        merged = self._merged
        # The header links to the sections, so they are made first.
        summary = list(self._summary())
        self._headings.append("Matrix")
        closing = list(self._closing())
        for part in (self._header(), ["<main>"], summary, self._matrix(), closing):
            yield from part
        yield "</main>\n"
        for sandbox in merged.sandboxes:
            yield from self._about(sandbox)
        for body, number in self._panels.items():
            yield f'<aside id="e{number}">{_CLOSE}{body}</aside>\n'


def _source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _pieces(merged: MergedReport) -> Iterator[str]:
    style, script = (files(__package__).joinpath(f"page.{e}").read_text() for e in ("css", "js"))
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>rawprobe: {merged.headline()}</title>\n<style>{style}</style></head><body>\n"
    )
    yield from _Page(merged).body()
    yield f"<script>{script}</script></body></html>\n"


def as_html(merged: MergedReport) -> Iterator[str]:
    """In ASCII, so that it is right whatever encoding standard output has."""
    return (piece.encode("ascii", "xmlcharrefreplace").decode() for piece in _pieces(merged))
