"""Pieces of the HTML page. Whatever a report says goes through `escaped`."""

import html
from collections.abc import Iterator, Sequence

from ..._text import printable
from ..model import RuleResult
from ..outline import text_line
from ..rules import finding_rows, remarks

MAX_LISTED = 32
SIGNS = {"leaking": "✕ LEAK", "down": "▼ DOWN", "unproven": "? unproven", "passed": "✓ pass"}
_STATE_OF_MARK = {"LEAK": "leaking", "DOWN": "down", "?": "unproven", "ok": "passed"}
_MAX_FIXES_OPEN = 3


def escaped(text: str) -> str:
    return html.escape(printable(text))


def badge(state: str, words: str = "") -> str:
    return f'<span class="badge {state}">{escaped(words or SIGNS[state])}</span>'


def rule_title(rule: RuleResult) -> str:
    return f"<small>{escaped(rule.kind)}</small> <bdi>{escaped(rule.name)}</bdi>"


def _fixes(rule: RuleResult) -> list[str]:
    """Each piece of advice once, with one command that shows the leak."""
    fixes: dict[str | None, str] = {}
    for leak in (finding for finding in rule.findings if finding.verdict != "pass"):
        advice = f"<p><b>Fix:</b> {escaped(leak.advice)}</p>" if leak.advice else ""
        command = f"<pre>{escaped(leak.command)}</pre>" if leak.command else ""
        fixes[leak.advice] = fixes.get(leak.advice) or advice + command
    return list(filter(None, fixes.values()))


def evidence(rule: RuleResult, with_marks: bool = True) -> str:
    parts = ['<ul class="findings">']
    for mark, probes, reason, *_ in finding_rows(rule, MAX_LISTED):
        sign = f"{badge(_STATE_OF_MARK[mark])} " * with_marks
        parts.append(
            f"<li>{sign}<code>{escaped(probes)}</code> <span>{escaped(reason)}</span></li>"
        )
    parts.append("</ul>")
    parts += folded(_fixes(rule), _MAX_FIXES_OPEN, "div")
    others = (*map(text_line, remarks(rule, MAX_LISTED)), *rule.notes)
    return "".join([*parts, *(f'<p class="quiet">{escaped(line.strip())}</p>' for line in others)])


def folded(items: Sequence[str], most: int, tag: str) -> Iterator[str]:
    """The first few, and the rest behind a click."""
    most += len(items) == most + 1
    if items:
        yield f"<{tag}>{' '.join(items[:most])}</{tag}>"
    if rest := items[most:]:
        yield f"<details><summary>{len(rest):,} more</summary>"
        yield f"<{tag}>{' '.join(rest)}</{tag}></details>"
