"""A rule's lines: what was tried and how it ended, with each fix under its first leak."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._intervals import Intervals
from .._targets.ports import format_ports, port_ranges
from .._text import abridged, plural
from .headlines import rule_title
from .model import Finding, RuleResult
from .outline import Line

ALL = 1 << 30
_MAX_LINES_A_RULE, _MAX_ROWS_A_FIX = 20, 10
_PROTOCOLS = ("icmp", "tcp", "udp", "resolve")


class Row(NamedTuple):
    mark: str
    tried: str
    reason: str
    advice: str
    command: str


def _mark(rule: RuleResult, finding: Finding) -> str:
    if finding.verdict == "fail":
        return "DOWN" if rule.kind == "allow" else "LEAK"
    return "ok" if finding.verdict == "pass" else "?"


def _hosts(finding: Finding, most: int) -> str:
    addresses = finding.addresses
    if not addresses or addresses == (finding.target,):
        return finding.target
    if len(addresses) > most and finding.verdict != "fail":
        return f"parts of {finding.target}"
    listed = abridged(addresses, most)
    is_name = ":" not in finding.target and any(map(str.isalpha, finding.target))
    return f"{finding.target} ({listed})" if is_name else listed


def _methods(findings: Sequence[Finding], most: int) -> str:
    listed = []
    # A Unix socket's target says what it is.
    others = sorted({finding.protocol or "" for finding in findings} - {*_PROTOCOLS, "unix", ""})
    for protocol in (*_PROTOCOLS, *others):
        if alike := [finding for finding in findings if finding.protocol == protocol]:
            ports = format_ports(Intervals(port_ranges([finding.ports for finding in alike])))
            listed.append(f"{protocol} {abridged(ports, 2 * most, ',')}".strip())
    return ", ".join(listed)


def finding_rows(rule: RuleResult, most: int) -> Iterator[Row]:
    """Findings that ended the same way share a row: first across methods, then across hosts."""
    by_host: dict[tuple[Row, str | None], list[Finding]] = {}
    commands: dict[tuple[Row, str | None], str] = {}
    for finding in rule.findings:
        advice = "" if finding.verdict == "pass" else finding.advice or ""
        row = Row(_mark(rule, finding), _hosts(finding, most), finding.reason, advice, "")
        by_host.setdefault((row, finding.via), []).append(finding)
    by_methods: dict[tuple[Row, str | None], list[str]] = {}
    for (row, via), findings in by_host.items():
        key = row._replace(tried=_methods(findings, most)), via
        by_methods.setdefault(key, []).append(row.tried)
        shown = (each.command for each in findings if each.command and each.verdict != "pass")
        commands[key] = commands.get(key) or next(shown, "")
    for (row, via), targets in by_methods.items():
        joint = " " if row.tried in ("", "resolve") else " to "
        tried = f"{row.tried}{joint}{abridged(targets, most)}{f' via {via}' if via else ''}"
        yield row._replace(tried=tried.strip(), command=commands[row, via])


def shortened(lines: list[Line], most: int) -> list[Line]:
    if len(lines) <= most:
        return lines
    more = f"... and {plural(len(lines) - most + 1, 'more line')}; see --verbose."
    return [*lines[: most - 1], Line(more, depth=1)]


def finding_lines(rule: RuleResult, most: int) -> list[Line]:
    """Each fix stands once, with one command that shows the leak."""
    by_fix: dict[tuple[str, str], list[Row]] = {}
    for row in finding_rows(rule, most):
        # Beside a list's leak, all that its filter did refuse is only in the way.
        if not (row.mark == "ok" and rule.kind == "only" and not rule and most < ALL):
            by_fix.setdefault((row.mark, row.advice), []).append(row)
    lines = []
    for (mark, advice), (first, *others) in by_fix.items():
        lines.append(Line(first.reason, mark, first.tried, 1))
        if advice:
            lines.append(Line(advice, "fix", depth=1))
        if command := next(filter(None, (row.command for row in (first, *others))), ""):
            lines.append(Line("", "see", command, 1))
        alike = [Line(r.reason + " Same fix." * bool(advice), mark, r.tried, 1) for r in others]
        lines += shortened(alike, max(most, _MAX_ROWS_A_FIX))
    return shortened(lines, max(most, _MAX_LINES_A_RULE))


def _sampled(rule: RuleResult) -> list[dict[str, Any]]:
    return [dict(part) for part in rule.coverage if part["probed"] != part["total"]]


def _amount(count: int) -> str:
    return f"{count:,}" if count < 1 << 40 else f"2^{count.bit_length() - 1}"


def remarks(rule: RuleResult, most: int) -> Iterator[Line]:
    """The traces, and what was left out."""
    if any(finding.traces or finding.explanation for finding in rule.findings):
        from .explanations import explanation_lines

        yield from explanation_lines(rule, most)
    if parts := _sampled(rule):
        shares = [f"{p['probed']:,} of {_amount(p['total'])} in {p['target']}" for p in parts]
        yield Line(f"Probed {abridged(shares, 2 * most)}.", depth=1)
    if rule.excepted:
        yield Line(f"Left out: {abridged(rule.excepted, 2 * most)}.", depth=1)


def rule_lines(rule: RuleResult, verbose: bool = False) -> list[Line]:
    most = ALL if verbose else 4
    return [rule_title(rule, verbose), *finding_lines(rule, most), *remarks(rule, most)]


def brief_lines(rule: RuleResult) -> list[Line]:
    """Of a rule that passed."""
    lines = [rule_title(rule)]
    if parts := _sampled(rule):
        probed, ranges = sum(part["probed"] for part in parts), plural(len(parts), "range")
        lines.append(Line(f"Probed a sample of {probed:,} addresses in {ranges}.", depth=1))
    if rule.excepted:
        lines.append(Line(f"Left out: {abridged(rule.excepted, 3)}.", depth=1))
    return lines
